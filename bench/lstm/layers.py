"""Times LSTM layers alone. Each contender's first call is checked against torch's."""

import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from . import peers
from .peers import TORCH
from .shapes import BATCH, STEP, WORKLOADS, Call, Shape, calls
from .timing import best_seconds

Text = list[list[str]]
Seconds = dict[str, float]  # of each contender


@torch.no_grad()
def inference(shape: Shape, text: Text, enough: float) -> dict[str, Seconds]:
    """For each workload."""
    contenders, found = peers.contenders(shape.modules()), {}
    for workload in WORKLOADS:
        own = calls(shape, workload, text)
        works = {name: prepare(own, workload == STEP) for name, prepare in contenders.items()}
        outputs = {name: _tokens(work(), own[-1]) for name, work in works.items()}
        for name, out in outputs.items():
            error = (out - outputs[TORCH]).norm() / outputs[TORCH].norm()
            assert error < (0.2 if "int8" in name else 5e-3 if name == "int16" else 1e-4), name
        found[workload] = best_seconds(works, enough)
    return found


def training(shape: Shape, text: Text, enough: float) -> Seconds:
    def step(contender: str) -> peers.Work:
        (module,) = peers.converted(contender, shape.modules()).train()
        leaves = [x.data, *module.parameters()]
        return lambda: torch.autograd.grad(module(x)[0].data.square().sum(), leaves)

    x = peers.for_torch(calls(shape, BATCH, text)[0])
    x.data.requires_grad_()
    works = {contender: step(contender) for contender in ("fp32", TORCH)}
    for ours, theirs in zip(works["fp32"](), works[TORCH](), strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()
    return best_seconds(works, enough)


def _tokens(out: object, call: Call) -> torch.Tensor:
    if isinstance(out, PackedSequence):
        return out.data
    out = torch.as_tensor(out)
    return pack_padded_sequence(out, call.lengths).data if call.lengths else out
