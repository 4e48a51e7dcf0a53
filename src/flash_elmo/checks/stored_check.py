"""The first-use check of a CPU's kernels, against stored results, so that it needs no torch.

The reference made those in float64. tests/engine/test_self_check.py checks and can remake them.
"""

import hashlib
import math
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..characters import TokenLists
from ..checkpoints import seeded
from ..checkpoints.reader import Checkpoint
from ..weights import LinearWeights, LstmWeights, Weights
from .tolerance import Error, compare

if TYPE_CHECKING:
    from ..backends.cpu.forward import CpuForward

RESULTS = {name: Path(__file__).with_name(f"{name}_results.npy") for name in ("elmo", "lstm")}
TEXT = "A tiny batch goes through every kernel , with rows that finish at different steps ."
# The C++ kernels cut these cells into three groups, the last one short, and every product's
# columns into several blocks.
DIVIDED = seeded.Shape(300, 70, 2, 5, ((1, 7), (4, 70)))
_ROWS = 26  # enough to be cut into slices


def error_of(backend: "CpuForward") -> Error:
    """That of ELMo if it fails, and otherwise of a layer of `nn.LSTM`."""
    weights, batch = elmo_case()
    top = backend.engine(weights, cache_mb=1).run(batch, marks=True)[-1]
    if not (error := compare(top, np.load(RESULTS["elmo"]), backend.precision)).ok:
        return error
    cell, x, h, c = lstm_case()
    sizes = np.full(len(x) // _ROWS, _ROWS, np.int64)
    out = backend.lstm(cell).sequences(x, sizes, h, c)
    return compare(out[-_ROWS:], np.load(RESULTS["lstm"]), backend.precision)


def softmax_error_of(backend: "CpuForward") -> Error:
    """The output layer is one line of NumPy, so its results need no storing."""
    noise, inputs, words = _noise_source(), 20, 4200  # which are added up in several runs
    x, layer = noise((_ROWS, inputs)), LinearWeights(noise((inputs, words)) / 5, noise((words,)))
    targets = np.linspace(0, words - 1, _ROWS).astype(np.int64)
    exact = np.einsum("ri,iw->rw", x, layer.weight, dtype=np.float64) + layer.bias  # with no BLAS
    # A packed file of version 1 has a float32 softmax at every precision.
    for precision in sorted({"fp32", backend.precision}):
        packed = backend.linear(layer, precision)
        logits = packed(x, backend.empty(_ROWS, words)).astype(np.float64)
        if not (error := compare(logits, exact, precision)).ok:
            break
        wanted = logits[np.arange(_ROWS), targets] - np.log(np.exp(logits).sum(axis=1))
        if not (error := compare(packed.log_softmax(x, targets), wanted, "fp32")).ok:
            break
    return error


def elmo_case() -> tuple[Weights, TokenLists]:
    datasets = seeded.datasets_from(_noise_source(), DIVIDED)
    weights = Checkpoint(seeded.options(DIVIDED), datasets, "the check", "the check").weights()
    tokens = TEXT.split()
    long = [tokens[start:] for start in range(0, len(tokens), 4)]
    return weights, long + [[f"{i}th"] for i in range(_ROWS)]


def lstm_case() -> tuple[LstmWeights, np.ndarray, np.ndarray, np.ndarray]:
    """One direction with no projection, its inputs for three steps, and its first h and c."""
    inputs, cells, noise = 130, 150, _noise_source()
    input, recurrent, bias = (noise((*rows, 4 * cells)) / 13 for rows in ([inputs], [cells], []))
    cell = LstmWeights(input, recurrent, bias, np.zeros((cells, 0), np.float32), math.inf, math.inf)
    h, c = noise((2, 1, _ROWS, cells)) / 13
    return cell, noise((3 * _ROWS, inputs)), h, c


def _noise_source() -> Callable[[tuple[int, ...]], np.ndarray]:
    """NumPy does not promise that its generators will always give the same numbers."""
    draws = count()

    def noise(size: tuple[int, ...]) -> np.ndarray:
        coins = hashlib.shake_128(bytes([next(draws)])).digest(math.prod(size))
        return np.frombuffer(coins, np.int8).reshape(size) / np.float32(57)

    return noise
