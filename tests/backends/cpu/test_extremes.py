"""The LSTM's kernels on signals that are very quiet, infinite or fading."""

import numpy as np
import pytest
import torch

from flash_elmo.nn import steps
from flash_elmo.weights import LstmWeights
from tests.helpers import assert_close, randn

SMALLEST_NORMAL = torch.finfo().tiny


def torchs_and_its_cell(*sizes, **options):
    """The layer is in float64, and has no bias."""
    layer = torch.nn.LSTM(*sizes, bias=False, **options)
    input, recurrent, *projection = (x.detach().T for x in layer.parameters())
    projection = projection[0] if projection else torch.zeros(layer.hidden_size, 0)
    cell = LstmWeights(input, recurrent, torch.zeros(input.shape[1]), projection, np.inf, np.inf)
    return layer.double(), cell


def both_ways(backend, cell, x):
    """The outputs of predicting and of training, each shaped as torch's."""
    length, rows, _ = x.shape
    h, c = (torch.zeros(1, rows, len(part)) for part in (cell.recurrent, cell.projection))
    x, sizes = x.flatten(0, 1), np.full(length, rows, np.int64)
    trained, _ = steps.with_gradients(backend, (cell,), x, sizes, (h, c))
    state, packed = (h.numpy().copy(), c.numpy().copy()), backend.lstm(cell)
    predicted = packed.sequences(x.detach().numpy(), sizes, *state)
    return [torch.as_tensor(out).view(length, rows, -1) for out in (predicted, trained)]


@pytest.mark.parametrize("scale", [1e-2, 1e-4, 1e-12])
def test_a_quiet_signal_keeps_its_digits(cpu_target, scale):
    (theirs, cell), x = torchs_and_its_cell(9, 20), randn(5, 3, 9, scale=scale)
    wanted = theirs(x.double())[0]
    for found in both_ways(cpu_target("fp32"), cell, x):
        assert (found - wanted).norm() < 1e-6 * wanted.norm()


def test_an_infinite_input_saturates_the_gates_and_leaves_the_padding_alone(cpu_target):
    (theirs, cell), x = torchs_and_its_cell(9, 150, proj_size=8), randn(5, 3, 9)
    x[1, 1, 4] = -torch.inf
    for found in both_ways(cpu_target("fp32"), cell, x):
        assert_close(found, theirs(x.double())[0])


def test_a_fading_gradient_becomes_zero_and_the_callers_denormals_stay(cpu_target):
    backend, (_, cell) = cpu_target("fp32"), torchs_and_its_cell(9, 20)
    sizes, (h, c) = torch.ones(400, dtype=torch.int64), torch.zeros(2, 1, 1, 20)
    out, saved = backend.lstm_saving([randn(400, 9)], torch.arange(400)[None], sizes, h, c, (cell,))
    grad = torch.zeros_like(out)
    grad[0, -1] = 1
    gates = backend.lstm_backward(sizes, (cell,), out, saved, grad, h * 0, c * 0).gates.abs()
    assert 0 < gates[gates > 0].min() < 1e-35 and not gates[0, 0].any()
    assert gates[gates > 0].min() >= SMALLEST_NORMAL
    assert np.float32(SMALLEST_NORMAL) / np.float32(4) > 0
