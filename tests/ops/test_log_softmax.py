import numpy as np
import pytest

from flash_elmo import reference
from flash_elmo.checks.tolerance import compare
from flash_elmo.weights import LinearWeights
from tests.helpers import exact, randn


def case(rows, inputs, words, scale=1.0, offset=0.0):
    weight = randn(inputs, words, seed=1, scale=scale * inputs**-0.5)
    targets = np.random.default_rng(0).integers(words, size=rows)
    targets[-1:] = words - 1
    return randn(rows, inputs), LinearWeights(weight, randn(words, seed=2) + offset), targets


def log_softmax(backend, x, layer, targets):
    return backend.linear(layer).log_softmax(x, targets)


@pytest.mark.parametrize(
    "rows, inputs, words", [(0, 3, 5), (1, 1, 1), (2, 41, 64), (150, 7, 65), (13, 18, 4200)]
)
# A plain exponential would overflow, or the padding's zeros would outweigh every word.
@pytest.mark.parametrize("scale, offset", [(1, 0), (100, 0), (1, -100)])
def test_log_softmax_matches_reference(cpu_target, rows, inputs, words, scale, offset):
    x, layer, targets = case(rows, inputs, words, scale, offset)
    logits = reference.linear(x.double(), exact(layer))
    wanted = logits.log_softmax(1)[np.arange(rows), targets]
    found = log_softmax(cpu_target("fp32"), x, layer, targets)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * max(scale, -offset))


def test_a_row_depends_on_no_other_row_and_not_on_the_threads(cpu_target, set_threads):
    backend, (x, layer, targets) = cpu_target("fp32"), case(31, 9, 700)
    x[4, 0] = float("nan")
    set_threads(1)
    alone = [log_softmax(backend, x[i, None], layer, targets[i, None])[0] for i in range(31)]
    set_threads(3)
    np.testing.assert_array_equal(log_softmax(backend, x, layer, targets), alone)
    assert np.flatnonzero(np.isnan(alone)).tolist() == [4]


@pytest.mark.parametrize("rows, inputs, words", [(2, 41, 64), (150, 70, 65), (13, 18, 4200)])
def test_every_precision_normalises_its_own_product(cpu_backend, rows, inputs, words):
    x, layer, targets = case(rows, inputs, words)
    packed = cpu_backend.linear(layer, cpu_backend.precision)
    logits = packed(x, cpu_backend.empty(rows, words)).astype(np.float64)
    assert compare(logits, reference.linear(x.double(), exact(layer)), cpu_backend.precision).ok
    wanted = logits[np.arange(rows), targets] - np.log(np.exp(logits).sum(axis=1))
    np.testing.assert_allclose(packed.log_softmax(x, targets), wanted, rtol=0, atol=1e-5)
