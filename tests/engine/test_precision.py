import numpy as np
import pytest
import torch

from bench.int8_error import int8_errors, with_outliers
from flash_elmo import load, ops
from flash_elmo.backends import available
from flash_elmo.backends.cpu.backward import CpuBackend
from flash_elmo.checkpoints import seeded
from flash_elmo.diagnostics.validate import Validator
from flash_elmo.engine.tolerance import compare
from flash_elmo.formats.text import SAMPLE, read_sample
from flash_elmo.weights import LstmWeights
from tests.helpers import TEXT, assert_identical, randn

CPU = torch.device("cpu")


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_error_does_not_grow_along_2000_tokens(tmp_path, precision):
    seeded.write(tmp_path, seeded.ODD._replace(cells=512, width=64))
    sentence = ([token for sentence in TEXT for token in sentence] * 6)[:2000]
    ours, exact = (load(tmp_path, precision=p).embed([sentence])[0][2] for p in (precision, "fp32"))
    error = np.square(ours - exact)
    for in_reading_order in (error[:, :64], error[::-1, 64:]):
        early, late = in_reading_order[:500].mean() ** 0.5, in_reading_order[-500:].mean() ** 0.5
        assert 0 < late < 1.25 * early


@pytest.mark.parametrize("precision, error", [("fp32", 2e-4), ("bf16", 0.02), ("int8", 0.06)])
def test_each_tolerance_can_fail(precision, error):
    exact = randn(5, 40)
    assert compare(exact * (1 + error / 10), exact, precision).ok
    assert not compare(exact * (1 + error), exact, precision).ok
    assert not compare(exact.index_fill(0, torch.tensor(1), torch.nan), exact, precision).ok


def test_outlier_channels_do_not_hurt_int8():
    weights = seeded.checkpoint(seeded.ODD._replace(cells=256, width=128)).weights()
    plain, spiked = (int8_errors(x, TEXT)[1:] for x in (weights, with_outliers(weights)))
    assert all(b <= 1.25 * a for a, b in zip(plain, spiked, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_int8_is_valid_at_the_published_size(seed):
    weights = seeded.checkpoint(seeded.PUBLISHED["original"], seed).weights()
    checks = Validator(weights, read_sample(SAMPLE, 300)).check(available(CPU, "int8")[0])
    assert [check for check in checks if not check.error.ok] == []


@pytest.mark.parametrize("depth", [5, 64, 2200])
def test_every_target_gets_the_same_int8_sums_when_all_values_are_at_their_largest(
    cpu_target, depth
):
    """A single input, and a single weight, rotate into a whole run of equal values."""
    x, weight = randn(7, depth, scale=1e-3), randn(depth, 64, scale=1e-3)
    x[:, 0] = 9
    weight.fill_diagonal_(1)
    cell = LstmWeights(weight, weight[:1], torch.zeros(64), torch.zeros(16, 1), 1, 1)
    found = []
    for backend in cpu_target("int8"), CpuBackend("portable", "int8"):
        product = ops.Lstm(backend, cell).inputs[0]
        found.append(product(x, backend.empty(7, product.width))[:, :64])
    assert_identical(*found)
    assert compare(found[0], x @ weight, "int8").ok
