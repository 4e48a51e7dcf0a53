"""A small layer through the real kernels, before they are first trusted on a machine."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from .. import reference, threads
from ..backends import cpu
from ..engine.tolerance import Error, compare, compare_gradients
from ..weights import LstmWeights, map_tensors, tensors_of
from . import steps

# Enough cells for several groups, the last one short, and enough rows to be cut into slices.
_INPUTS, _CELLS, _ROWS, _STEPS = 130, 150, 26, 3


def verified(precision: str, needs_grad: bool = False) -> cpu.CpuBackend:
    """The fastest kernels here. Each number of threads divides the work differently."""
    return _verified(precision, needs_grad, threads.count())


@functools.cache
def _verified(precision: str, needs_grad: bool, _: int) -> cpu.CpuBackend:
    backend = cpu.CpuBackend(cpu.targets()[0], precision)
    for projected in (0, 70):
        # The caller may be inside a checkpoint, which counts the tensors that autograd saves.
        hooks = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach)
        with torch.inference_mode(False), torch.set_grad_enabled(needs_grad), hooks:
            error = _error(backend, projected, needs_grad)
        if not error.ok:
            raise RuntimeError(
                f"The {backend.name} kernels disagree with the reference on this machine "
                f"({error}). Please report this. Meanwhile torch.nn.LSTM gives the right results."
            )
    return backend


def _error(backend: cpu.CpuBackend, projected: int, needs_grad: bool) -> Error:
    rng, width, sizes = np.random.default_rng(0), projected or _CELLS, np.full(_STEPS, _ROWS, "i8")

    def draw(*shape: int, scale: float = 0.1) -> Tensor:
        return torch.from_numpy(rng.normal(0, scale, shape).astype(np.float32))

    gates = draw(_INPUTS, 4 * _CELLS), draw(width, 4 * _CELLS), draw(4 * _CELLS)
    cell = LstmWeights(*gates, draw(_CELLS, projected), math.inf, math.inf)
    ours = draw(_STEPS * _ROWS, _INPUTS, scale=1), draw(_ROWS, width), draw(_ROWS, _CELLS), cell
    exact = map_tensors(Tensor.double, ours)
    leaves = [[x.requires_grad_() for x in tensors_of(y) if x.numel()] for y in (ours, exact)]
    (x, h, c, cell), outs = exact, []
    for some in x.split(_ROWS):
        h, c = reference.lstm_step(some, h, c, cell)
        outs.append(h)
    x, h, c, cell = ours
    if not needs_grad:
        tokens, *state = (part.numpy(force=True) for part in (x, h[None], c[None]))
        out = steps.PackedLayer(backend, (cell,))(tokens, sizes, *state)
        return compare(torch.from_numpy(out), torch.cat(outs), backend.precision)
    found, _ = steps.with_gradients(backend, (cell,), x, sizes, (h[None], c[None]))
    both = zip((found, torch.cat(outs)), leaves, strict=True)
    gradients = [torch.autograd.grad(out.square().sum(), own) for out, own in both]
    return compare_gradients(gradients[0], gradients[1], backend.precision)
