"""Each kernel alone."""

import numpy as np
import pytest
import torch

from bench import contenders
from flash_elmo import ops
from flash_elmo.backends.base import Steps
from flash_elmo.characters import word_ids

NO_KERNELS_OF_THEIR_OWN = contenders.ALLENNLP, contenders.DROP_IN
NAMES = [x for x in contenders.NAMES if x not in NO_KERNELS_OF_THEIR_OWN]
pytestmark = [pytest.mark.parametrize("name", NAMES), pytest.mark.shapes("original")]


@pytest.fixture
def time_kernel(timed, name):
    def time_kernel(kernel, work, calls=1):
        with contenders.best_settings(name):
            work()
            timed(work, rounds=5, table="kernels", kernel=kernel, name=name, calls=calls)

    return time_kernel


def test_char_conv(time_kernel, weights, text, name):
    words = list(dict.fromkeys(word for sentence in text for word in sentence))[:512]
    conv, ids = ops.CharConv(contenders.backend_of(name), weights.encoder.conv), word_ids(words, 50)
    time_kernel("char_conv, 512 words", lambda: conv(ids))


def test_highway(time_kernel, weights, name):
    layer = weights.encoder.highways[0]
    highway, x = ops.Highway(contenders.backend_of(name), layer), torch.rand(512, len(layer.carry))
    time_kernel("highway, 512 words", lambda: highway(x))


@pytest.mark.parametrize("rows, steps", [(1, 16), (128, 2)])
def test_lstm(time_kernel, weights, name, rows, steps):
    backend, cells = contenders.backend_of(name), weights.stack.layers[0]
    lstm, (size, width) = ops.Lstm(backend, *cells), cells[0].projection.shape
    x = torch.randn(rows * steps, width)
    gates = [product(x, backend.empty(len(x), product.width)) for product in lstm.inputs]
    both = [Steps(np.arange(len(x)), np.full(steps, rows))] * 2
    h, c = backend.place((torch.zeros(2, rows, width), torch.zeros(2, rows, size)))
    kernel = f"lstm step, batch {rows}"
    time_kernel(kernel, lambda: lstm(gates, both, None, h, c), calls=2 * steps)
