"""ONNX Runtime, in float32 or with its dynamic int8 quantisation."""

import functools
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor

from flash_elmo.backends import cpu
from flash_elmo.weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights

from .library_backend import Kernel, LibraryBackend, Step


@functools.cache
def _session_options() -> onnxruntime.SessionOptions:
    """One pool for all sessions: a pool each would have their spinning threads fight for cores."""
    onnxruntime.set_global_thread_pool_sizes(torch.get_num_threads(), 1)
    options = onnxruntime.SessionOptions()
    options.use_per_session_threads = False
    options.log_severity_level = 3
    return options


def model_of(text: str, constants: dict[str, Tensor]) -> onnx.ModelProto:
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> graph ' + text)
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.numpy(), name))
    return model


def session_of(text: str, constants: dict[str, Tensor], int8: bool) -> onnxruntime.InferenceSession:
    model = model_of(text, constants)
    if not int8:
        return onnxruntime.InferenceSession(model.SerializeToString(), _session_options())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        # Without VNNI its byte products saturate unless the weights are held to 7 bits.
        saturates = cpu.targets()[0] in ("avx2", "avx512")
        logging.disable(logging.WARNING)  # advice to fold constants, of which these have none
        quantize_dynamic(model, path, ["MatMul", "LSTM"], per_channel=True, reduce_range=saturates)
        logging.disable(logging.NOTSET)
        return onnxruntime.InferenceSession(path, _session_options())


def _one_output(session: onnxruntime.InferenceSession) -> Kernel:
    return lambda x: torch.from_numpy(session.run(None, {"x": np.ascontiguousarray(x)})[0])


class OnnxBackend(LibraryBackend):
    def __init__(self, precision: str) -> None:
        super().__init__("onnxruntime", precision)
        self._int8 = precision == "int8"

    def make_char_conv(self, conv: CharConvWeights) -> Kernel:
        constants, lines = {"table": conv.embedding}, []
        for i, (weight, bias) in enumerate(conv.filters):
            constants |= {f"w{i}": weight.permute(2, 1, 0), f"b{i}": bias}
            lines.append(f"c{i} = Conv(t, w{i}, b{i})  m{i} = GlobalMaxPool(c{i})")
        text = f"""(int32[n, k] x) => (float[n, channels] y) {{
            e = Gather(table, x)  t = Transpose <perm = [0, 2, 1]> (e)
            {" ".join(lines)}
            all = Concat <axis = 1> ({", ".join(f"m{i}" for i in range(len(lines)))})
            flat = Flatten(all)  y = {conv.activation.capitalize()}(flat)
        }}"""
        return _one_output(session_of(text, constants, int8=False))

    def make_highway(self, layer: HighwayWeights) -> Kernel:
        size = len(layer.carry)
        text = f"""(float[n, {size}] x) => (float[n, {size}] y) {{
            t0 = MatMul(x, transform)  t1 = Add(t0, transform_bias)  t = Relu(t1)
            c0 = MatMul(x, carry)  c1 = Add(c0, carry_bias)  c = Sigmoid(c1)
            difference = Sub(x, t)  carried = Mul(c, difference)  y = Add(t, carried)
        }}"""
        return _one_output(session_of(text, layer._asdict(), self._int8))

    def make_linear(self, layer: LinearWeights) -> Callable[[Tensor, Tensor], object]:
        text = "(float[n, {}] x) => (float[n, {}] y) {{ p = MatMul(x, weight)  y = Add(p, bias) }}"
        session = session_of(text.format(*layer.weight.shape), layer._asdict(), self._int8)

        def linear(x: Tensor, out: Tensor) -> None:
            binding = session.io_binding()
            binding.bind_cpu_input("x", x.numpy())
            binding.bind_output("y", "cpu", 0, np.float32, list(out.shape), out.data_ptr())
            session.run_with_iobinding(binding)

        return linear

    def make_step(self, cell: LstmWeights) -> Step:
        cells, width = cell.projection.shape
        text = f"""(float[n, {4 * cells}] x, float[n, {width}] h, float[n, {cells}] c)
            => (float[n, {width}] next_h, float[n, {cells}] next_c) {{
            from_h = MatMul(h, recurrent)  sums = Add(from_h, x)
            i0, f0, g0, o0 = Split <axis = 1> (sums)
            i = Sigmoid(i0)  f = Sigmoid(f0)  g = Tanh(g0)  o = Sigmoid(o0)
            kept = Mul(f, c)  added = Mul(i, g)  both = Add(kept, added)
            next_c = Clip(both, c_low, c_high)  squashed = Tanh(next_c)  output = Mul(o, squashed)
            projected = MatMul(output, projection)  next_h = Clip(projected, h_low, h_high)
        }}"""
        constants = {"recurrent": cell.recurrent, "projection": cell.projection}
        for name, clip in (("c", cell.cell_clip), ("h", cell.proj_clip)):
            constants |= {f"{name}_low": torch.tensor(-clip), f"{name}_high": torch.tensor(clip)}
        session = session_of(text, constants, self._int8)

        def step(x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
            next_h, next_c = session.run(None, {"x": x.numpy(), "h": h.numpy(), "c": c.numpy()})
            return torch.from_numpy(next_h), torch.from_numpy(next_c)

        return step
