"""Data and comparisons that the tests share."""

import random
from pathlib import Path

import pytest
import torch

from flash_elmo.backends.cpu.layers import Lstm
from flash_elmo.checkpoints import seeded
from flash_elmo.checks.tolerance import compare, compare_gradients
from flash_elmo.formats.text import SAMPLE, read_sentences
from flash_elmo.tensors import as_tensors
from tests.varied import VARIATION

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
TEXT = list(read_sentences(SAMPLE))
TINY = seeded.Shape(20, 6, 2, 4, ((1, 3), (2, 5), (5, 6)))


def shared(name):
    """Other people's data, which is kept beside the checkout and never in it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def batches(sizes, seed=0):
    """Batches of real sentences, of these sizes."""
    rng = random.Random(seed + 1000 * VARIATION)
    return [rng.choices(TEXT, k=size) for size in sizes]


def randn(*shape, seed=0, scale=1.0):
    generator = torch.Generator().manual_seed(seed + 1000 * VARIATION)
    return torch.randn(shape, generator=generator) * scale


def exact(weights):
    return as_tensors(weights, "cpu", torch.float64)


def on(backend, weights):
    return as_tensors(weights, backend.device)


def assert_within(ours, wanted, precision="fp32"):
    error = compare(torch.as_tensor(ours), torch.as_tensor(wanted), precision)
    assert error.ok, error


def assert_gradients_within(ours, wanted):
    """A mix's single numbers count as one parameter.

    Each one's gradient is a long sum, which by chance can be no larger than its rounding error.
    """

    def joined(gradients):
        single = [x.flatten() for x in gradients if x.numel() == 1]
        return [x for x in gradients if x.numel() > 1] + ([torch.cat(single)] if single else [])

    error = compare_gradients(joined(ours), joined(wanted), "fp32")
    assert error.ok, error


def assert_close(ours, wanted):
    """Within 1e-4 in every entry, for tensors or arrays nested in lists and dicts."""
    torch.testing.assert_close(ours, wanted, rtol=0, atol=1e-4, check_dtype=False)


def assert_identical(ours, wanted):
    torch.testing.assert_close(ours, wanted, rtol=0, atol=0)


def counted_steps(monkeypatch):
    """A list that gets, for each call of a CPU's LSTM layer, the tokens of each direction."""
    found = []
    for name in "__call__", "from_inputs":

        def counting(layer, x, steps, *rest, run=getattr(Lstm, name)):  # noqa: B008
            found.append([len(own.index) for own in steps])
            return run(layer, x, steps, *rest)

        monkeypatch.setattr(Lstm, name, counting)
    return found
