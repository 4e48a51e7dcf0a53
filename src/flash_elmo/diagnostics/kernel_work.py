"""A typical call of each GPU kernel, on a model's own weights."""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ..backends.backward import TrainingBackend
from ..characters import speller
from ..engine.layers import Steps
from ..weights import EncoderWeights, HighwayWeights, LstmWeights, Weights
from .synthetic import synthetic_text

Work = Callable[[], object]
_WORDS = 2048  # or tokens, for an input product
_ROWS_AND_STEPS = {"few": (4, 128), "many": (64, 32)}


def work_for(kernel: str, backend: TrainingBackend, weights: Weights) -> Work:
    """The kernels have the names of their tiles. A step's kernels run together."""
    backward, cells = kernel.endswith("backward"), weights.stack.layers[0]
    if kernel.startswith("char_conv"):
        return _char_conv(backend, weights.encoder, backward)
    if kernel.startswith("highway"):
        return _highway(backend, weights.encoder.highways[0], backward)
    if kernel == "linear":
        product = backend.lstm(*cells).inputs[0]
        x = _random(backend, _WORDS, len(cells[0].input))
        return partial(product, x, backend.empty(_WORDS, product.width))
    return _lstm(backend, cells, *_ROWS_AND_STEPS[kernel.partition("_")[0]], backward)


def _char_conv(backend: TrainingBackend, encoder: EncoderWeights, backward: bool) -> Work:
    words = list(dict.fromkeys(chain(*synthetic_text(_WORDS))))[:_WORDS]
    ids = np.ascontiguousarray(speller(encoder)(words)[:, : encoder.max_characters])
    if not backward:
        return partial(backend.char_conv(encoder.conv), ids)
    given = torch.from_numpy(ids), encoder.conv
    out, saved = backend.char_conv_saving(*given)
    return partial(backend.char_conv_backward, *given, out, saved, _random(backend, *out.shape))


def _highway(backend: TrainingBackend, layer: HighwayWeights, backward: bool) -> Work:
    x = _random(backend, _WORDS, len(layer.carry))
    if not backward:
        return partial(backend.highway(layer), x)
    return partial(backend.highway_backward, x, backend.highway_saving(x, layer)[1], x)


def _lstm(
    backend: TrainingBackend,
    cells: tuple[LstmWeights, ...],
    rows: int,
    steps: int,
    backward: bool,
) -> Work:
    width, count = len(cells[0].input), len(cells[0].bias) // 4
    x, index = _random(backend, rows * steps, width), np.arange(rows * steps, dtype=np.int64)
    sizes = np.full(steps, rows, np.int64)
    state = _random(backend, 2, rows, width), _random(backend, 2, rows, count)
    if not backward:
        layer = backend.lstm(*cells)
        gates = [product(x, backend.empty(len(x), product.width)) for product in layer.inputs]
        return partial(layer, gates, [Steps(index, sizes)] * 2, None, *state)
    both, lengths = torch.from_numpy(np.stack([index, index])), torch.from_numpy(sizes)
    out, saved = backend.lstm_saving([x, x], both, lengths, *state, cells)
    return partial(backend.lstm_backward, lengths, cells, out, saved, out, *state)


def _random(backend: TrainingBackend, *shape: int) -> Tensor:
    """A GPU multiplies zeros faster than real numbers."""
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    return torch.from_numpy(values).to(backend.device)
