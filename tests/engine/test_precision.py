import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from flash_elmo import load
from flash_elmo.backends import available
from flash_elmo.backends.cpu.backward import CpuBackend
from flash_elmo.checkpoints import seeded
from flash_elmo.checks.tolerance import RELATIVE_LIMITS, compare
from flash_elmo.diagnostics.validate import Validator
from flash_elmo.formats.text import SAMPLE, read_sample
from flash_elmo.weights import LstmWeights
from tests.engine.outliers import errors_of, with_outliers
from tests.helpers import TEXT, randn

CPU = torch.device("cpu")


@pytest.mark.parametrize("precision", ["bf16", "int16", "int8"])
def test_error_does_not_grow_along_2000_tokens(tmp_path, precision):
    seeded.write(tmp_path, seeded.ODD._replace(cells=512, width=64))
    sentence = ([token for sentence in TEXT for token in sentence] * 6)[:2000]
    ours, exact = (load(tmp_path, precision=p).embed([sentence])[0][2] for p in (precision, "fp32"))
    error = np.square(ours - exact)
    for in_reading_order in (error[:, :64], error[::-1, 64:]):
        early, late = in_reading_order[:500].mean() ** 0.5, in_reading_order[-500:].mean() ** 0.5
        assert 0 < late < 1.25 * early


@pytest.mark.parametrize(
    "precision, error", [("fp32", 2e-4), ("int16", 0.005), ("bf16", 0.02), ("int8", 0.06)]
)
def test_each_tolerance_can_fail(precision, error):
    exact = randn(5, 40)
    assert compare(exact * (1 + error / 10), exact, precision).ok
    assert not compare(exact * (1 + error), exact, precision).ok
    assert not compare(exact.index_fill(0, torch.tensor(1), torch.nan), exact, precision).ok


@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_outlier_channels_do_no_harm(precision):
    weights = seeded.checkpoint(seeded.ODD._replace(cells=256, width=128)).weights()
    plain, spiked = (errors_of(precision, x, TEXT)[1:] for x in (weights, with_outliers(weights)))
    assert all(b <= 1.25 * a for a, b in zip(plain, spiked, strict=True))
    assert max(spiked) < RELATIVE_LIMITS[precision]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("size", seeded.PUBLISHED)
def test_the_integers_are_valid_at_the_published_sizes(size, seed):
    weights = seeded.checkpoint(seeded.PUBLISHED[size], seed).weights()
    validator = Validator(weights, read_sample(SAMPLE, 300))
    for precision in "int16", "int8":
        checks = validator.check(available(CPU, precision)[0])
        assert [check for check in checks if not check.error.ok] == []


def on_two_targets(cpu_target, precision, x, weight):
    """The product, which must have the portable target's bits."""
    cell = LstmWeights(weight, weight[:1], torch.zeros(64), torch.zeros(16, 1), 1, 1)
    found = []
    for backend in cpu_target(precision), CpuBackend("portable", precision):
        product = backend.lstm(cell).inputs[0]
        found.append(product(x, backend.empty(len(x), product.width))[:, :64])
    np.testing.assert_array_equal(*found)
    return found[0]


@pytest.mark.parametrize("depth", [5, 64, 2200])
def test_every_target_gets_the_same_int8_sums_when_all_values_are_at_their_largest(
    cpu_target, depth
):
    """A single input, and a single weight, rotate into a whole run of equal values."""
    x, weight = randn(7, depth, scale=1e-3), randn(depth, 64, scale=1e-3)
    x[:, 0] = 9
    weight.fill_diagonal_(1)
    assert compare(on_two_targets(cpu_target, "int8", x, weight), x @ weight, "int8").ok


@example(depth=2, power=0)
@example(depth=20_000, power=0)
@given(st.integers(1, 300), st.integers(-30, 30))
def test_no_int16_sum_overflows_whatever_the_size_of_a_row(cpu_target, depth, power):
    """Each row is parallel to a column, which makes the largest sum that there can be."""
    weight = randn(depth, 64).sign()
    x = weight.T[:7] * torch.tensor([1, -1, 0, 3, -5, 7, 9])[:, None] * 10.0**power
    found = on_two_targets(cpu_target, "int16", x, weight)
    assert compare(found / 10.0**power, x.double() @ weight.double() / 10.0**power, "int16").ok
    assert not found[2].any()


@pytest.mark.parametrize("precision", ["int16", "int8"])
@pytest.mark.parametrize("bad", [torch.nan, -torch.inf])
def test_rounding_hides_no_value_that_is_not_finite(cpu_target, precision, bad):
    x = randn(3, 70)
    x[1, 69] = bad
    found = on_two_targets(cpu_target, precision, x, randn(70, 64))
    assert np.isnan(found[1]).all() and np.isfinite(found[::2]).all()
