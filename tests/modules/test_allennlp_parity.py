"""The module and the reference against AllenNLP itself."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import Elmo, ScalarMix, batch_to_ids
from flash_elmo.checkpoints import seeded
from flash_elmo.elmo import _ElmoBiLm, _ElmoCharacterEncoder
from flash_elmo.formats.text import read_sentences
from tests.helpers import TEXT, assert_close, assert_identical, batches, randn, shared

CALLS = [batch_to_ids(batch) for batch in [*batches([3, 5, 2, 1, 6]), [[], ["a"], ["<S>", ""]]]]
both_backends = pytest.mark.parametrize("kernels", ["cpu", "reference"])


@given(st.lists(st.lists(st.text(max_size=60) | st.sampled_from(["<S>", "</S>", "a\ud800"]))))
def test_batch_to_ids(allennlp, batch):
    batch = [*batch, ["猫" * 20]]
    assert_identical(batch_to_ids(batch), allennlp.batch_to_ids(batch))


@both_backends
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"do_layer_norm": True},
        {"keep_sentence_boundaries": True},
        {"keep_sentence_boundaries": True, "do_layer_norm": True},
        {"scalar_mix_parameters": [-9e10, 1, 0.5]},
    ],
    ids=str,
)
def test_outputs_masks_and_state_call_by_call(allennlp, odd, kernels, arguments):
    theirs, ours = allennlp.Elmo(*odd, 2, **arguments), Elmo(*odd, 2, **arguments, backend=kernels)
    for ids in CALLS:
        results = []
        for model in (ours, theirs):
            torch.manual_seed(0)  # the same dropout
            results.append(model(ids))
        assert_close(*results)
        assert results[0]["mask"].dtype == torch.bool
        assert_close(ours._elmo_lstm._elmo_lstm._states, theirs._elmo_lstm._elmo_lstm._states)


def test_the_reference_in_float64_is_allennlp_in_float64(allennlp, odd):
    theirs, ours = allennlp._ElmoBiLm(*odd).double(), _ElmoBiLm(*odd, backend="reference").double()
    for ids in CALLS:
        torch.testing.assert_close(ours(ids), theirs(ids), rtol=0, atol=1e-10)


@both_backends
def test_inner_modules(allennlp, odd, kernels):
    encoder = _ElmoCharacterEncoder(*odd, backend=kernels)
    assert_close(encoder(CALLS[0]), allennlp._ElmoCharacterEncoder(*odd)(CALLS[0]))
    theirs, ours = allennlp._ElmoBiLm(*odd), _ElmoBiLm(*odd, backend=kernels)
    assert (ours.num_layers, ours.get_output_dim()) == (theirs.num_layers, theirs.get_output_dim())
    assert_close(ours(CALLS[0]), theirs(CALLS[0]))
    x, mask = randn(3, 5, 19), torch.arange(5) < torch.tensor([[2], [0], [4]])
    for _ in range(2):
        assert_close(ours._elmo_lstm(x, mask), theirs._elmo_lstm(x, mask))


def test_resetting_some_rows(allennlp, odd):
    theirs, ours = allennlp.Elmo(*odd, 1, dropout=0), Elmo(*odd, 1, dropout=0)
    for model in (ours, theirs):
        model(CALLS[0])
        model._elmo_lstm._elmo_lstm.reset_states(torch.tensor([True, False, True]))
    assert_close(ours(CALLS[1]), theirs(CALLS[1]))


def test_more_than_three_dimensions(allennlp, odd):
    ids = batch_to_ids(TEXT[:12]).unflatten(0, (2, 3, 2))
    assert_close(Elmo(*odd, 1, dropout=0)(ids), allennlp.Elmo(*odd, 1, dropout=0)(ids))


@pytest.mark.parametrize("word_ids", [[[1, 2], [2, 0]], [[[1, 2]], [[2, 0]]], [[1, 99], [2, 0]]])
def test_cached_vocabulary(allennlp, odd, word_ids):
    arguments = {"vocab_to_cache": ["@@PADDING@@", "red", "fox"], "dropout": 0}
    theirs, ours = allennlp.Elmo(*odd, 1, **arguments), Elmo(*odd, 1, **arguments)
    inputs = batch_to_ids([["other", "words"], ["here"]]), torch.tensor(word_ids)
    assert_close(ours(*inputs), theirs(*inputs))
    assert_close(ours.state_dict(), theirs.state_dict())


def test_a_module_of_the_users_own(allennlp, odd):
    ours = Elmo(None, None, 1, dropout=0, module=allennlp._ElmoBiLm(*odd))
    assert_close(ours(CALLS[0]), allennlp.Elmo(*odd, 1, dropout=0)(CALLS[0]))


@pytest.mark.parametrize("arguments", [{}, {"requires_grad": True, "vocab_to_cache": ["a", "b"]}])
def test_parameters_have_the_same_names_order_and_flags(allennlp, odd, arguments):
    theirs, ours = allennlp.Elmo(*odd, 2, **arguments), Elmo(*odd, 2, **arguments)
    described = [[(n, p.requires_grad) for n, p in m.named_parameters()] for m in (ours, theirs)]
    assert described[0] == described[1]
    assert list(ours.state_dict()) == list(theirs.state_dict())


def test_a_saved_task_model_loads(allennlp, odd, tmp_path):
    theirs = allennlp.Elmo(*seeded.write(tmp_path, seeded.ODD, seed=1), 1, dropout=0)
    theirs.scalar_mix_0.gamma.data.fill_(0.5)
    ours = Elmo(*odd, 1, dropout=0)
    ours(CALLS[0])
    ours.reset_states()
    ours.load_state_dict(theirs.state_dict())
    assert_close(ours(CALLS[0]), theirs(CALLS[0]))


@pytest.mark.filterwarnings("error:flash-elmo has no kernels")
@pytest.mark.parametrize("requires_grad", [False, True])
def test_gradients(allennlp, odd, requires_grad):
    gradients = []
    for kind in (Elmo, allennlp.Elmo):
        model = kind(*odd, 1, requires_grad=requires_grad, dropout=0)
        for ids in CALLS[:2]:
            out = model(ids)["elmo_representations"][0]
            (out * randn(*out.shape)).mean().backward()
        gradients.append({name: p.grad for name, p in model.named_parameters() if p.requires_grad})
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-6)
    assert all(gradient.any() for gradient in gradients[0].values())


@pytest.mark.parametrize("do_layer_norm", [False, True])
def test_scalar_mix(allennlp, do_layer_norm):
    inputs = [randn(2, 3, 4, 5, seed=i) for i in range(3)], randn(2, 3, 4) > 0
    arguments = 3, do_layer_norm, [0.3, -1.0, 2.0]
    assert_close(ScalarMix(*arguments)(*inputs), allennlp.ScalarMix(*arguments)(*inputs))


@pytest.mark.parametrize(
    "shape", ["odd", *(pytest.param(x, marks=pytest.mark.slow) for x in ("small", "original"))]
)
def test_every_layer_over_ten_calls_of_real_text(allennlp, tmp_path, shape):
    lines = iter(read_sentences(shared("ewt/dev.txt")))
    files = seeded.write(tmp_path, seeded.PUBLISHED.get(shape, seeded.ODD))
    theirs, ours = allennlp._ElmoBiLm(*files), _ElmoBiLm(*files, backend="cpu")
    for size in (4, 8, 1, 16, 2, 8, 1, 3, 16, 5):
        ids = batch_to_ids([next(lines) for _ in range(size)])
        assert_close(ours(ids), theirs(ids))
    files[1].unlink()
