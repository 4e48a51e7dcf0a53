"""The operations as `torch.library` and `torch.compile` see them."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from flash_elmo import ops, seeded
from flash_elmo.backends import cpu
from flash_elmo.characters import word_ids
from tests.conftest import triton_backend
from tests.helpers import TINY, assert_identical, on, randn

NAMES = ["char_conv", "highway", "linear", "lstm"]


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.arguments = {}

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.arguments[function] = args
        return function(*args, **kwargs or {})


@pytest.fixture(scope="module", params=["cpu", "triton"])
def calls(request):
    """The arguments with which each operation is really called."""
    if request.param == "cpu":
        backend = cpu.CpuBackend(cpu.targets()[0], "fp32")
    else:
        backend = triton_backend("fp32", coarse=True)
    encoder, stack = on(backend, seeded.checkpoint(TINY).weights())
    layer, index = ops.Lstm(backend, *stack.layers[0]), np.array([[0, 1], [1, 0]])
    x, h, c = on(backend, (randn(2, 6), randn(2, 2, 6), randn(2, 2, 20)))
    with Recorder() as recorder:
        vectors = ops.CharConv(backend, encoder.conv)(word_ids(["a", "cat"], 5))
        ops.Highway(backend, encoder.highways[0])(vectors)
        gates = [f(x, backend.empty(2, f.width).zero_(), index[1]) for f in layer.inputs]
        layer(gates, index, np.array([2]), h.clone(), h, c)
    yield recorder.arguments


@pytest.mark.parametrize("name", NAMES)
def test_opcheck(calls, name):
    operation = getattr(torch.ops.flash_elmo, name).default
    assert set(torch.library.opcheck(operation, calls[operation]).values()) == {"SUCCESS"}


def test_they_compile_into_one_graph_that_keeps_their_writes(calls):
    operations = [getattr(torch.ops.flash_elmo, name).default for name in NAMES]

    def run(arguments):
        return [operation(*some) for operation, some in zip(operations, arguments, strict=True)]

    results = []
    for function in (run, torch.compile(run, fullgraph=True, backend="aot_eager")):
        given = [calls[operation] for operation in operations]
        arguments = [[x.clone() if torch.is_tensor(x) else x for x in some] for some in given]
        out, h, c = arguments[2][3].zero_(), *arguments[3][5:7]
        results.append([function(arguments), out, h, c])
    assert_identical(*results)
