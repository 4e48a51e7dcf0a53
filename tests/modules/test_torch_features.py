"""`Elmo` with the rest of torch: 16 bits, compilers, exporters, replicas and other devices."""

import io
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from flash_elmo import Elmo, batch_to_ids, load
from flash_elmo.elmo import _ElmoBiLm, _ElmoCharacterEncoder
from flash_elmo.tensors import as_tensors
from tests.command import python
from tests.helpers import assert_close, assert_identical, assert_within, batches

CALLS = [batch_to_ids(batch) for batch in batches([4, 2, 3])]
SIXTEEN_BITS = {torch.float16: "fp16", torch.bfloat16: "bf16"}


class Tagger(nn.Module):
    def __init__(self, files, **arguments):
        super().__init__()
        self.elmo = Elmo(*files, 1, dropout=0, **arguments)
        torch.manual_seed(0)
        self.head = nn.Linear(self.elmo.get_output_dim(), 3)

    def forward(self, ids):
        result = self.elmo(ids)
        return self.head(result["elmo_representations"][0]).tanh() * result["mask"][..., None]


def vectors(model, ids):
    return model(ids)["elmo_representations"][0]


@pytest.mark.parametrize("dtype", SIXTEEN_BITS)
@pytest.mark.parametrize("way", ["cast", "autocast"])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"do_layer_norm": True}, {"stateful": False}, {"backend": "reference"}],
    ids=str,
)
def test_sixteen_bits(odd, dtype, way, arguments):
    ours, exact = (Elmo(*odd, 1, dropout=0, **arguments) for _ in range(2))
    if way == "cast":
        ours.to(dtype)
    for ids in CALLS[:2]:
        with torch.autocast("cpu", dtype, enabled=way == "autocast"):
            result = vectors(ours, ids)
        assert result.dtype == (torch.float32 if way == "autocast" else dtype)
        assert_within(result, vectors(exact, ids), SIXTEEN_BITS[dtype])
        result.float().sum().backward()
        assert ours.scalar_mix_0.gamma.grad is not None


@pytest.mark.parametrize(
    "compiler", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_a_compiled_model_carries_state_and_trains(odd, compiler):
    graphs = []

    def counting(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend(compiler)(graph, inputs)

    torch.compiler.reset()
    ours, theirs = Tagger(odd), Tagger(odd)
    compiled = torch.compile(ours, backend=counting, dynamic=True)
    for ids in CALLS:
        results = compiled(ids), theirs(ids)
        assert_close(*results)
        sum(result.mean() for result in results).backward()
    assert_close(*([p.grad for p in model.parameters()] for model in (ours, theirs)))
    assert len(graphs) == 1  # the head, whatever the batch


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "export",
    [
        pytest.param(lambda model, ids: torch.jit.trace(model, ids, strict=False), id="trace"),
        pytest.param(lambda model, ids: torch.jit.script(model), id="script"),
        pytest.param(lambda model, ids: torch.export.export(model, (ids,)), id="export"),
        pytest.param(
            lambda model, ids: torch.export.export(model, (ids,), strict=True), id="strict"
        ),
        pytest.param(
            lambda model, ids: torch.onnx.export(model, (ids,), io.BytesIO(), dynamo=False),
            id="onnx",
        ),
        pytest.param(lambda model, ids: torch.fx.symbolic_trace(model), id="fx"),
        pytest.param(lambda model, ids: make_fx(model)(ids), id="make_fx"),
        pytest.param(lambda model, ids: make_fx(model, pre_dispatch=True)(ids), id="pre_dispatch"),
    ],
)
@pytest.mark.parametrize("kind", [Tagger, _ElmoBiLm, _ElmoCharacterEncoder])
def test_exporters_are_refused_and_leave_the_model_as_it_was(odd, export, kind):
    model, untouched = (Tagger(odd) if kind is Tagger else kind(*odd) for _ in range(2))
    with pytest.raises(Exception, match="flash-elmo cannot be exported"):
        export(model, batch_to_ids([["a", "b", "c"], ["d"]]))
    ids = batch_to_ids([list("1234567")])
    assert_identical(model(ids), untouched(ids))


def test_replicas_match_one_model_and_give_the_mix_its_gradients(odd, monkeypatch):
    """`DataParallel`'s own replication, with copies on the CPU in place of those on two GPUs."""
    module = import_module("torch.nn.parallel.replicate")
    monkeypatch.setattr(module, "_get_device_index", lambda index, *_: index)
    monkeypatch.setattr(
        module,
        "_broadcast_coalesced_reshape",
        lambda tensors, devices, *_, **__: [[x.clone() for x in tensors] for _ in devices],
    )
    ours, theirs, ids = Tagger(odd, backend="cpu"), Tagger(odd), CALLS[0]
    with ThreadPoolExecutor() as pool:
        halves = pool.map(nn.Module.__call__, module.replicate(ours, [0, 1]), ids.chunk(2))
    results = torch.cat(list(halves)), theirs(ids)
    assert_close(*results)
    sum(result.mean() for result in results).backward()
    assert_close(*([p.grad for p in model.parameters()] for model in (ours, theirs)))
    assert ours.elmo.scalar_mix_0.scalar_parameters[0].grad.abs() > 0


def saved_on_a_gpu(model, monkeypatch):
    file = io.BytesIO()
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:99")
        torch.save(model, file)
    with pytest.raises(RuntimeError, match="CUDA"):
        torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    return torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=False)


def test_map_location_brings_the_module_and_its_state(odd, monkeypatch):
    model = Elmo(*odd, 1, dropout=0)
    model(CALLS[0])
    assert_identical(saved_on_a_gpu(model, monkeypatch)(CALLS[1]), model(CALLS[1]))


def test_map_location_brings_a_loaded_model_and_its_state(odd_folder, monkeypatch):
    model = load(odd_folder, stateful=True)
    model.embed([["A", "cat"]])
    state = model.__getstate__()  # which on a GPU holds tensors
    state |= {key: as_tensors(state[key]) for key in ("arguments", "states")}
    monkeypatch.setattr(type(model), "__getstate__", lambda _: state)
    assert_identical(saved_on_a_gpu(model, monkeypatch).embed([["a"]]), model.embed([["a"]]))


def test_fake_tensors_are_refused(odd):
    model = Elmo(*odd, 1)
    with FakeTensorMode() as mode, pytest.raises(RuntimeError, match="cannot be exported"):
        model(mode.from_tensor(CALLS[0]))


def test_the_import_needs_no_private_name_of_torch(odd):
    code = """
import sys, torch
names = "_TorchDispatchModeKey", "_get_dispatch_mode", "_functorch"
taken = {name: vars(torch._C).pop(name) for name in names}
from flash_elmo import *
vars(torch._C).update(taken)  # torch itself still needs them
print(Elmo(*sys.argv[1:], 1)(batch_to_ids([["a"]]))["mask"].tolist())
"""
    assert python(code, *odd) == "[[True]]\n"
