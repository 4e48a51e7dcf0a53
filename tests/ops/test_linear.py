import numpy as np
import pytest
import torch

from flash_elmo import reference
from flash_elmo.weights import LinearWeights
from tests.helpers import assert_within, exact, on, randn


@pytest.mark.parametrize(
    "rows, inputs, outputs", [(1, 1, 1), (2, 41, 19), (13, 130, 65), (300, 7, 33), (3, 18, 1100)]
)
def test_linear_writes_only_the_chosen_rows(backend, rows, inputs, outputs):
    x = randn(rows, inputs)
    layer = LinearWeights(
        randn(inputs, outputs, seed=1, scale=inputs**-0.5), randn(outputs, seed=2)
    )
    places = 2 * np.random.default_rng(0).permutation(rows)
    out = backend.empty(2 * rows, outputs)
    backend.linear(on(backend, layer))(x.to(backend.device), out, places)
    assert_within(out[places], reference.linear(x.double(), exact(layer)), backend.precision)
    assert torch.as_tensor(out[1::2]).isnan().all()


def test_small_whole_numbers_are_exact_in_every_floating_point_precision(backend):
    if backend.precision.startswith("int"):
        pytest.skip("the integers scale their inputs: see tests/engine/test_precision.py")
    x, weight = (randn(*shape, scale=200).round().clamp(-127, 127) for shape in [(9, 70), (70, 20)])
    layer = LinearWeights(weight, randn(20).round())
    ours = backend.linear(on(backend, layer))(x.to(backend.device), backend.empty(9, 20))
    assert torch.as_tensor(ours).cpu().double().equal(reference.linear(x.double(), exact(layer)))
