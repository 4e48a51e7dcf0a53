"""Each contender turns a model and its calls into a function that only runs them.

That function returns the last call's outputs. With `carries`, each call starts from the last one's
state. Inputs are put into each library's own form beforehand.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

import flash_elmo

from ..peers import onnx_runtime
from .shapes import Call

Work = Callable[[], Any]
OURS, OURS_INT8, TORCH = "flash-elmo", "flash-elmo int8", "torch"
PRECISIONS = {OURS: "fp32", OURS_INT8: "int8"}
PLAIN = "torch, oneDNN off"
FP32_PEERS, INT8_PEERS = (
    (TORCH, PLAIN, "ONNX Runtime", "OpenVINO"),
    ("torch int8", "ONNX Runtime int8"),
)


def prepare(name: str, modules: nn.ModuleList, calls: list[Call], carries: bool) -> Work | None:
    """None for a contender that has no projection, where one is needed."""
    if modules[0].proj_size and name not in (OURS, OURS_INT8, TORCH, PLAIN):
        return None
    if name.startswith(("ONNX", "OpenVINO")):
        return _on_graph(name, modules, calls, carries)
    own, inputs = list(converted(name, modules)), list(map(for_torch, calls))

    def work() -> Any:
        states = [None] * len(own)
        for x in inputs:
            for i, module in enumerate(own):
                x, states[i] = module(x, states[i] if carries else None)
        return x

    without_onednn = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    return without_onednn(work) if name == PLAIN else work


def converted(name: str, modules: nn.ModuleList) -> nn.ModuleList:
    if name == "torch int8":
        return torch.ao.quantization.quantize_dynamic(modules, {nn.LSTM})
    modules = copy.deepcopy(modules)
    if name in PRECISIONS:
        flash_elmo.accelerate(modules, PRECISIONS[name])
    return modules


def for_torch(call: Call) -> Any:
    return pack_padded_sequence(call.x, call.lengths) if call.lengths else call.x


def _on_graph(name: str, modules: nn.ModuleList, calls: list[Call], carries: bool) -> Work:
    text, constants, sizes = _graph(modules, packed=bool(calls[0].lengths))
    rows = calls[0].x.shape[1]
    zeros = {key: np.zeros((ways, rows, n), np.float32) for key, (ways, n) in sizes.items()}
    inputs = [
        {"x": x.numpy(), **({"lengths": np.int32(lengths)} if lengths else {})}
        for x, lengths in calls
    ]
    if name == "OpenVINO":
        compiled = _openvino(onnx_runtime.model_of(text, constants).SerializeToString())
        runs = [compiled(*((k, v.shape) for k, v in (x | zeros).items())) for x in inputs]
    else:
        session = onnx_runtime.session_of(text, constants, name.endswith("int8"))
        runs = [functools.partial(session.run, None)] * len(inputs)

    def work() -> Any:
        state = zeros
        for run, x in zip(runs, inputs, strict=True):
            out, *final = run(x | state)
            state = dict(zip(zeros, final, strict=True)) if carries else zeros
        return out

    return work


def _openvino(model: bytes) -> Callable[..., Callable]:
    """It is fastest when it is compiled for each shape of input."""
    import openvino

    core = openvino.Core()
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_HYPER_THREADING": True,  # a virtual machine's cores may pass for hyperthreads
    }

    @functools.cache
    def compiled(*shapes: tuple[str, tuple[int, ...]]) -> Callable:
        graph = core.read_model(model)
        graph.reshape({key: list(shape) for key, shape in shapes})
        request = core.compile_model(graph, "CPU", settings).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True).to_tuple()

    return compiled


def _graph(modules: nn.ModuleList, packed: bool) -> tuple[str, dict[str, Tensor], dict[str, tuple]]:
    """ONNX's LSTM operator for each layer, with its constants and the sizes of its state."""
    lines, constants, sizes = [], {"shape": torch.tensor([0, 0, -1])}, {}
    layers = [(module, n) for module in modules for n in range(module.num_layers)]
    for i, (module, n) in enumerate(layers):
        ways, cells = 1 + module.bidirectional, module.hidden_size
        by_kind = zip(*module.all_weights[n * ways : (n + 1) * ways], strict=True)
        w, r, *biases = (torch.stack([_in_onnx_order(x) for x in both]) for both in by_kind)
        constants |= {f"w{i}": w, f"r{i}": r, f"b{i}": torch.cat(biases, dim=1)}
        sizes |= {f"h{i}": (ways, cells), f"c{i}": (ways, cells)}
        direction = "bidirectional" if module.bidirectional else "forward"
        lines.append(f"""
            o{i}, next_h{i}, next_c{i} = LSTM <hidden_size = {cells}, direction = "{direction}">
                ({f"y{i - 1}" if i else "x"}, w{i}, r{i}, b{i}, {"lengths" * packed}, h{i}, c{i})
            t{i} = Transpose <perm = [0, 2, 1, 3]> (o{i})  y{i} = Reshape(t{i}, shape)""")
    given, final = (
        ", ".join(f"float[{ways}, rows, {n}] {prefix}{key}" for key, (ways, n) in sizes.items())
        for prefix in ("", "next_")
    )
    x = f"float[steps, rows, {modules[0].input_size}] x, " + "int32[rows] lengths, " * packed
    text = f"({x}{given}) => (float[steps, rows, width] y{i}, {final}) {{{' '.join(lines)}}}"
    return text, constants, sizes


def _in_onnx_order(gates: Tensor) -> Tensor:
    i, f, g, o = gates.detach().chunk(4)
    return torch.cat([i, o, f, g])
