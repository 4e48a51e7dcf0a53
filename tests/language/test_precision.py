"""The softmax follows the model's precision, and no setting of torch's."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from flash_elmo import load
from flash_elmo.checkpoints.sources import read_with_softmax
from flash_elmo.model import Model
from flash_elmo.settings import Settings
from tests.conftest import triton_backend
from tests.helpers import TEXT

SENTENCES = [["The", "dog", "mooed", "."], ["owl"]]


def results(model):
    scores = [x[:2] for x in model.score(SENTENCES)]
    rankings = [model.fill(SENTENCES[:1], [1], 3, candidates)[0] for candidates in (0, 3)]
    return np.array([*np.ravel(scores), *(share for x in rankings for _, share in x)])


@pytest.mark.parametrize("precision, size, error", [("int16", 0.52, 0.005), ("int8", 0.27, 0.2)])
def test_the_softmax_shrinks_with_the_precision(precision, size, error):
    ours, exact = load(precision=precision), load()
    assert ours.packed.parts["softmax"].nbytes < size * exact.packed.parts["softmax"].nbytes
    for found, wanted in zip(
        ours.score_tokens(TEXT[:2]), exact.score_tokens(TEXT[:2]), strict=True
    ):
        np.testing.assert_allclose(found.forward, wanted.forward, rtol=0, atol=error)


def test_the_reference_ignores_autocast(toy):
    model = load(toy, backend="reference")
    with torch.autocast("cpu", torch.bfloat16):
        found = results(model)
    np.testing.assert_array_equal(found, results(model))


class RoundedProducts(TorchDispatchMode):
    """Rounds as tf32 or bfloat16 would, on any machine."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        is_product = function.overloadpacket.__name__ in ("mm", "addmm", "convolution")
        return result.bfloat16().float() if is_product and result.dtype == torch.float32 else result


@pytest.fixture
def lowered():
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


def test_the_reference_ignores_tf32(toy, lowered):
    with RoundedProducts():
        found = results(load(toy, backend="reference"))
    np.testing.assert_allclose(found, results(load(toy)), rtol=0, atol=1e-4)
    assert torch.get_float32_matmul_precision() == "high"


@pytest.mark.slow
def test_a_gpus_kernels_ignore_both(toy, lowered):
    weights, softmax = read_with_softmax(toy)
    kernels = triton_backend("fp32", coarse=True)
    model = Model("toy", kernels.place(weights), Settings(), softmax=softmax, kernels=kernels)
    with torch.autocast(torch.device(kernels.device).type, torch.bfloat16), RoundedProducts():
        found = results(model)
    np.testing.assert_allclose(found, results(load(toy)), rtol=0, atol=1e-4)
