"""Each contender takes a model once, and then turns some calls into a function that only runs them.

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
from flash_elmo.settings import CPU_PRECISIONS

from . import onnx_runtime
from .shapes import Call

Work = Callable[[], Any]
Contender = Callable[[list[Call], bool], Work]
OURS = tuple(x for x in CPU_PRECISIONS if x != "bf16")  # each goes by its precision
TORCH, PLAIN, ONNX_RUNTIME = "torch", "torch, oneDNN off", "ONNX Runtime"
FP32_PEERS = TORCH, PLAIN, ONNX_RUNTIME, "OpenVINO"
INT8_PEERS = "torch int8", "ONNX Runtime int8"


def contenders(modules: nn.ModuleList) -> dict[str, Contender]:
    """Only ours and torch in float32 have a projection."""
    peers = (TORCH, PLAIN) if modules[0].proj_size else (*FP32_PEERS, *INT8_PEERS)
    return {
        name: (_on_graph if name.startswith(("ONNX", "OpenVINO")) else _on_torch)(name, modules)
        for name in (*OURS, *peers)
    }


def converted(name: str, modules: nn.ModuleList) -> nn.ModuleList:
    if name == "torch int8":
        return torch.ao.quantization.quantize_dynamic(modules, {nn.LSTM})
    modules = copy.deepcopy(modules)
    if name in OURS:
        flash_elmo.accelerate(modules, name)
    return modules


def for_torch(call: Call) -> Any:
    return pack_padded_sequence(call.x, call.lengths) if call.lengths else call.x


def _on_torch(name: str, modules: nn.ModuleList) -> Contender:
    def run(inputs: list[Any], carries: bool) -> Any:
        states = [None] * len(own)
        for x in inputs:
            for i, module in enumerate(own):
                x, states[i] = module(x, states[i] if carries else None)
        return x

    own = list(converted(name, modules))
    if name == PLAIN:
        run = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)(run)
    return lambda calls, carries: functools.partial(run, list(map(for_torch, calls)), carries)


def _on_graph(name: str, modules: nn.ModuleList) -> Contender:
    @functools.cache
    def built(packed: bool) -> tuple[Callable[..., Callable], dict[str, tuple]]:
        text, constants, sizes = _graph(modules, packed)
        if name == "OpenVINO":
            return _openvino(onnx_runtime.model_of(text, constants).SerializeToString()), sizes
        session = onnx_runtime.session_of(text, constants, name.endswith("int8"))
        return lambda *_: functools.partial(session.run, None), sizes

    def contender(calls: list[Call], carries: bool) -> Work:
        (for_shapes, sizes), rows = built(bool(calls[0].lengths)), calls[0].x.shape[1]
        zeros = {key: np.zeros((ways, rows, n), np.float32) for key, (ways, n) in sizes.items()}
        inputs = [
            {"x": x.numpy(), **({"lengths": np.int32(lengths)} if lengths else {})}
            for x, lengths in calls
        ]
        runs = [for_shapes(*((k, v.shape) for k, v in (x | zeros).items())) for x in inputs]

        def work() -> Any:
            state = zeros
            for run, x in zip(runs, inputs, strict=True):
                out, *final = run(x | state)
                state = dict(zip(zeros, final, strict=True)) if carries else zeros
            return out

        return work

    return contender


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
