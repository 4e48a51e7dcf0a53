"""`Elmo` as an ordinary torch module."""

import copy
import io
import pickle

import pytest
import torch

from flash_elmo import Elmo, ScalarMix, batch_to_ids
from flash_elmo.backends.cpu.layers import CharConv
from flash_elmo.checkpoints import seeded
from flash_elmo.modules.padding import from_ids
from tests.helpers import TEXT, assert_close, assert_identical, counted_steps

IDS = batch_to_ids(TEXT[:4])


def vectors(model, ids=IDS):
    return model(ids)["elmo_representations"][0]


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.fixture
def stateless(odd):
    return Elmo(*odd, 1, dropout=0, stateful=False)


def test_a_reset_restores_the_first_result(odd):
    model = Elmo(*odd, 1, dropout=0)
    first = vectors(model)
    assert not torch.allclose(vectors(model), first, atol=1e-2)
    model.reset_states()
    assert_identical(vectors(model), first)


@pytest.mark.parametrize(
    "arguments", [{}, {"keep_sentence_boundaries": True}, {"do_layer_norm": True}]
)
@pytest.mark.parametrize("kernels", ["cpu", "reference"])
def test_stateless_is_always_the_first_call(odd, arguments, kernels):
    first = vectors(Elmo(*odd, 1, dropout=0, **arguments))
    model = Elmo(*odd, 1, dropout=0, stateful=False, backend=kernels, **arguments)
    for _ in range(2):
        assert_close(vectors(model), first)
    assert model._elmo_lstm._elmo_lstm._states is None


@pytest.mark.parametrize("batch, shape", [([], (0, 0, 38)), ([[], []], (2, 0, 38))])
@pytest.mark.parametrize("stateful", [True, False])
@pytest.mark.parametrize("kernels", ["cpu", "reference"])
def test_nothing_to_embed(odd, batch, shape, stateful, kernels):
    model = Elmo(*odd, 1, stateful=stateful, backend=kernels)
    assert vectors(model, batch_to_ids(batch)).shape == shape


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, saved_and_loaded, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_goes_on_alike_and_shares_nothing(odd, duplicate):
    model = Elmo(*odd, 1, dropout=0)
    vectors(model)
    twin = duplicate(model)
    wanted = vectors(twin)
    for parameter in twin.parameters():
        parameter.data.zero_()
    assert_identical(vectors(model), wanted)


def test_packed_weights_stay_out_of_pickles(stateless):
    size = len(pickle.dumps(stateless))
    vectors(stateless)
    assert len(pickle.dumps(stateless)) < size + 1000


EDITS = {
    "in place": lambda p: p.detach().mul_(0.5),
    "through data": lambda p: p.data.copy_(p.data * 0.5),
    "new data": lambda p: setattr(p, "data", p.data * 0.5),
    "through numpy": lambda p: p.detach().numpy().__imul__(0.5),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_change_to_any_weight_takes_effect(odd, stateless, edit):
    plain = Elmo(*odd, 1, dropout=0, stateful=False, backend="reference")
    vectors(stateless)
    for ours, theirs in zip(stateless.parameters(), plain.parameters(), strict=True):
        EDITS[edit](ours)
        EDITS[edit](theirs)
        torch.testing.assert_close(vectors(stateless), vectors(plain), rtol=0, atol=1e-5)


def test_load_state_dict_takes_effect(stateless, tmp_path):
    other = Elmo(*seeded.write(tmp_path, seeded.ODD, seed=1), 1, dropout=0, stateful=False)
    vectors(stateless)
    stateless.load_state_dict(other.state_dict())
    assert_identical(vectors(stateless), vectors(other))


@pytest.mark.parametrize("make", [lambda x: x, copy.deepcopy], ids=["built", "copied"])
@torch.inference_mode()
def test_a_small_edit_takes_effect_under_inference_mode(odd, make):
    ours, plain = (
        make(Elmo(*odd, 1, dropout=0, stateful=False, backend=x)) for x in ("cpu", "reference")
    )
    assert {x.is_inference() for x in ours._elmo_lstm.parameters()} == {make is copy.deepcopy}
    before = vectors(ours)
    for model in ours, plain:
        model._elmo_lstm._elmo_lstm.forward_layer_0.input_linearity.weight[7, 1] = 9
        model._elmo_lstm._token_embedder._projection.weight[7, 1] = 9
    assert_close(vectors(ours), vectors(plain))
    assert (vectors(ours) - before).abs().max() > 1e-3


def test_inference_mode_then_training(odd):
    with torch.inference_mode():
        made_inside = Elmo(*odd, 1, dropout=0)
        wanted = [vectors(made_inside), vectors(made_inside, batch_to_ids(TEXT))][1]
    model = Elmo(*odd, 1, dropout=0)
    with torch.inference_mode():
        vectors(model)
    out = vectors(model, batch_to_ids(TEXT))
    out.sum().backward()
    assert_identical(out.detach(), wanted)
    assert model.scalar_mix_0.gamma.grad.any()


@pytest.mark.filterwarnings("ignore:flash-elmo has no kernels")
def test_to_takes_the_state_along(odd):
    model, unmoved = Elmo(*odd, 1, dropout=0), Elmo(*odd, 1, dropout=0)
    vectors(model), vectors(unmoved)
    out = vectors(model.to(torch.float64))
    assert out.dtype == torch.float64
    assert_close(out, vectors(unmoved))


def test_the_reference_never_runs_in_silence(odd, monkeypatch):
    monkeypatch.setattr("flash_elmo.backends._warned", set())
    with pytest.warns(UserWarning, match="no kernels for float64"):
        vectors(Elmo(*odd, 1).double())
    with pytest.raises(RuntimeError, match="no kernels for float64"):
        vectors(Elmo(*odd, 1, backend="cpu").double())
    with pytest.raises(RuntimeError, match="no kernels for gradients"):
        vectors(Elmo(*odd, 1, requires_grad=True, precision="int8"))
    with torch.no_grad():
        assert vectors(Elmo(*odd, 1, requires_grad=True, precision="int8")).any()


def test_hooks_see_the_padded_layers(stateless):
    wanted, seen = vectors(stateless), []
    stateless._elmo_lstm.register_forward_hook(lambda *call: seen.append(call[2]["activations"]))
    assert_identical(vectors(stateless), wanted)
    assert [layer.shape for layer in seen[0]] == [(4, IDS.shape[1] + 2, 38)] * 3


def test_padding_and_repeats_cost_nothing(odd, monkeypatch):
    model = Elmo(*odd, 1, cache_mb=0)
    vectors(model)
    words, steps, call = [], counted_steps(monkeypatch), CharConv.__call__
    monkeypatch.setattr(CharConv, "__call__", lambda *a: words.append(len(a[1])) or call(*a))
    vectors(model, batch_to_ids([["a", "b"] * 20, ["b"], []]))
    assert words == [4]  # with the two marks
    assert steps == [[41 + 6] * 2] * 2


def with_id(value):
    ids = IDS.clone()
    ids[1, 2, 3] = value
    return ids


@pytest.mark.parametrize(
    "inputs, error, message",
    [
        (with_id(262), ValueError, "inputs holds the id 262"),
        (with_id(-1), ValueError, "inputs holds the id -1"),
        (with_id(2**32 + 5), ValueError, "inputs holds the id 4294967301"),
        (IDS[:, :, :10], ValueError, "10 characters per token, but this model takes 50"),
        (IDS[0], ValueError, r"inputs must be \(sentences, tokens, characters\)"),
        (IDS.float(), TypeError, "inputs must hold whole numbers"),
        (IDS.flip(1), ValueError, "Sentence 0 of inputs has padding before a token"),
        ([["a"]], TypeError, "inputs must be a tensor"),
    ],
)
def test_bad_inputs_are_named_and_leave_the_state_alone(odd, inputs, error, message):
    model = Elmo(*odd, 1)
    with pytest.raises(error, match=message):
        model(inputs)
    assert model._elmo_lstm._elmo_lstm._states is None


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32])
def test_ids_of_other_types_and_layouts(dtype):
    other = IDS.to(dtype).permute(2, 0, 1).contiguous().permute(1, 2, 0)
    assert_identical(from_ids(other, 50), from_ids(IDS, 50))


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"precision": "fp8"}, "precision must be one of"),
        ({"backend": "fast"}, "backend must be one of"),
        ({"backend": "reference", "precision": "int8"}, "no int8 precision"),
        ({"cache_mb": -1}, "cache_mb must be"),
        ({"scalar_mix_parameters": [1, 2]}, "2 scalar mix parameters were given for 3 layers"),
        ({"module": ScalarMix(1)}, "options_file and weight_file must be None"),
    ],
)
def test_bad_arguments(odd, arguments, message):
    with pytest.raises(ValueError, match=message):
        Elmo(*odd, 1, **arguments)


@pytest.mark.parametrize(
    "batch, message",
    [
        ("a b", "batch must be a list of token lists"),
        (["red", "fox"], r"batch\[0\] is a str"),
        ([["a"], None], r"batch\[1\] is a NoneType"),
        ([["a", 1.5]], r"batch\[0\]\[1\] must be a str"),
    ],
)
def test_batch_to_ids_wants_token_lists(batch, message):
    with pytest.raises(TypeError, match=message):
        batch_to_ids(batch)


def test_bad_state_and_nan_weights_are_refused(odd):
    model = Elmo(*odd, 1)
    vectors(model)
    with pytest.raises(ValueError, match="mask has 2 rows, but the state has 4"):
        model.reset_states(torch.tensor([True, False]))
    model._elmo_lstm._elmo_lstm._states = torch.zeros(2, 4, 38), torch.zeros(2, 4, 7)
    with pytest.raises(ValueError, match="_states must have the shapes"):
        model(IDS)
    model._elmo_lstm._token_embedder.char_conv_0.bias.fill_(torch.nan)
    with pytest.raises(ValueError, match="NaN"):
        model(IDS)
