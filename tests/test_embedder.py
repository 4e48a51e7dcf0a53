"""`ElmoEmbedder` against AllenNLP, and the faults that its users met."""

import copy
import inspect
import io
import itertools
import json
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import Elmo, ElmoEmbedder, batch_to_ids, embedder, load
from flash_elmo.checkpoints import published, seeded
from tests.compat.helpers import allennlp_embedder, in_batches, read_output
from tests.helpers import TEXT, assert_close, assert_identical, assert_within, batches

CAT = ["a", "cat", "sat"]


@pytest.mark.parametrize("kernels", ["cpu", "reference"])
def test_call_by_call(allennlp, odd, kernels):
    theirs, ours = allennlp_embedder(allennlp, odd), ElmoEmbedder(*odd, backend=kernels)
    for batch in [*batches([3, 5, 1, 6]), [[], ["<S>", "", "猫" * 30]], TEXT[:2]]:
        found = ours.embed_batch(batch)
        assert_close(found, theirs(batch))
        assert all(x.dtype == np.float32 and x.flags.owndata for x in found)


@given(st.lists(st.lists(st.text(max_size=5), min_size=1, max_size=4)), st.integers(1, 5))
def test_embed_sentences_at_any_batch_size(allennlp, odd, sentences, size):
    found = list(ElmoEmbedder(*odd).embed_sentences(iter(sentences), size))
    assert_close(found, in_batches(allennlp_embedder(allennlp, odd), sentences, size))


@pytest.mark.parametrize("stateful", [True, False])
def test_batch_to_embeddings_is_embed_batch_padded(odd, stateful):
    padding, plain = (ElmoEmbedder(*odd, stateful=stateful) for _ in range(2))
    for batch in ([CAT, [], ["b"]], [["c"], CAT]):
        layers, mask = padding.batch_to_embeddings(batch)
        assert mask.dtype == torch.int64
        assert mask.tolist() == [[int(i < len(row)) for i in range(3)] for row in batch]
        wanted = [
            np.pad(x, [(0, 0), (0, 3 - x.shape[1]), (0, 0)]) for x in plain.embed_batch(batch)
        ]
        assert_close(layers.numpy(), np.stack(wanted))


@pytest.mark.parametrize("precision", ["bf16", "int16", "int8"])
def test_lower_precisions_reach_the_kernels(odd, precision):
    exact = ElmoEmbedder(*odd).embed_sentence(TEXT[0])
    found = ElmoEmbedder(*odd, precision=precision).embed_sentence(TEXT[0])
    assert_within(found, exact, precision)
    assert not np.array_equal(found, exact)


def test_the_default_is_the_published_english_model():
    parameters = inspect.signature(ElmoEmbedder).parameters
    defaults = parameters["options_file"].default, parameters["weight_file"].default
    assert defaults == (embedder.DEFAULT_OPTIONS_FILE, embedder.DEFAULT_WEIGHT_FILE)
    assert defaults == published.MODELS["original"]


def test_embed_file_takes_an_open_file_and_closes_it(odd, tmp_path):
    file = io.StringIO("a cat sat\nb\n")
    ElmoEmbedder(*odd).embed_file(file, str(tmp_path / "out.hdf5"), "top", 1)
    found, index = read_output(tmp_path / "out.hdf5")
    wanted = ElmoEmbedder(*odd).embed_sentences([CAT, ["b"]], 1)
    assert_identical(found, {str(i): x[-1] for i, x in enumerate(wanted)})
    assert index == {"a cat sat": "0", "b": "1"} and file.closed


def test_bad_arguments(odd, tmp_path):
    model, text = ElmoEmbedder(*odd), tmp_path / "in.txt"
    text.write_text("a\n")
    with pytest.raises(ValueError, match="batch_size"):
        list(model.embed_sentences([CAT], 0))
    with pytest.raises(ValueError, match="all, top or average"):
        model.embed_file(io.StringIO("a"), tmp_path / "out", "sum")
    with pytest.raises(TypeError, match="open for text"):
        model.embed_file(str(text), tmp_path / "out")
    with text.open() as file, pytest.raises(ValueError, match="is an input too"):
        model.embed_file(file, text)
    with pytest.raises(ValueError, match="cuda:99"):
        ElmoEmbedder(*odd, 99)
    assert list(tmp_path.iterdir()) == [text] and text.read_text() == "a\n"


def test_a_cat_sat_three_times_then_a_reset_with_the_embedder(allennlp, odd):
    theirs, ours = allennlp_embedder(allennlp, odd), ElmoEmbedder(*odd)
    found = [ours.embed_sentence(CAT) for _ in range(3)]
    assert_close(found, [theirs([CAT])[0] for _ in range(3)])
    assert not np.allclose(found[0], found[1], atol=1e-3)
    for reset in (ours.reset_states, ours.elmo_bilm._elmo_lstm.reset_states):
        reset()
        assert_identical(ours.embed_sentence(CAT), found[0])
    stateless = ElmoEmbedder(*odd, stateful=False)
    assert_identical(stateless.embed_sentence(CAT), stateless.embed_sentence(CAT))
    assert_close(stateless.embed_sentence(CAT), found[0])


def test_a_cat_sat_three_times_then_a_reset_with_elmo(allennlp, odd):
    theirs, ours = allennlp.Elmo(*odd, 1).eval(), Elmo(*odd, 1).eval()
    ids = batch_to_ids([CAT])
    found = [ours(ids) for _ in range(3)]
    assert_close(found, [theirs(ids) for _ in range(3)])
    ours.reset_states()
    assert_identical(ours(ids), found[0])
    stateless = Elmo(*odd, 1, stateful=False).eval()
    assert_identical(stateless(ids), stateless(ids))
    assert_close(stateless(ids), found[0])


def test_one_protein_four_times_one_a_batch(allennlp, odd):
    proteins = [list("MKTAYIAK")] * 4
    carried = list(ElmoEmbedder(*odd).embed_sentences(proteins, 1))
    assert_close(carried, in_batches(allennlp_embedder(allennlp, odd), proteins, 1))
    stateless = list(ElmoEmbedder(*odd, stateful=False).embed_sentences(proteins, 1))
    assert_identical(stateless, stateless[:1] * 4)


def test_a_batch_of_one_empty_sentence(allennlp, odd):
    ours, theirs = ElmoEmbedder(*odd), allennlp_embedder(allennlp, odd)
    found = list(ours.embed_sentences([["a"], [], ["b"], []], batch_size=3))
    assert [x.shape for x in found] == [(3, 1, 38), (3, 0, 38), (3, 1, 38), (3, 0, 38)]
    assert ours.embed_sentence([]).shape == (3, 0, 38)
    assert ours.embed_batch([]) == []
    # An empty sentence moved its row's state only when it had company.
    assert_close(found[:3], theirs([["a"], [], ["b"]]))
    assert_close(ours.embed_batch([CAT] * 3), theirs([CAT] * 3))
    assert [x.shape for x in ours.embed_batch([[], []])] == [(3, 0, 38)] * 2
    assert ours.batch_to_embeddings([[]])[0].shape == (1, 3, 0, 38)


def test_empty_strings_as_padding_are_real_tokens(allennlp, odd):
    ids = batch_to_ids([["a", "", ""]])
    assert_identical(ids, allennlp.batch_to_ids([["a", "", ""]]))
    found = Elmo(*odd, 1, dropout=0)(ids)
    assert found["mask"].tolist() == [[True] * 3]
    assert_close(found, allennlp.Elmo(*odd, 1, dropout=0)(ids))


def test_red_fox_as_a_flat_list_or_a_string(odd):
    model = ElmoEmbedder(*odd)
    for call in (batch_to_ids, model.embed_batch, model.batch_to_embeddings):
        with pytest.raises(TypeError, match="list of tokens"):
            call(["red", "fox"])
    with pytest.raises(TypeError, match="list of tokens"):
        model.embed_sentence("red fox")
    with pytest.raises(TypeError, match=r"sentences\[2:\]\[1\] is a str"):
        list(model.embed_sentences([CAT, CAT, CAT, "red fox"], 2))


def test_a_column_of_strings_is_flagged_at_once(odd):
    def column():
        yield from ["a red fox"] * 64
        pytest.fail("The column was read past its first batch.")

    with pytest.raises(TypeError, match="list of tokens"):
        batch_to_ids(np.array(["a b", "c d", "e"], object))  # what a pandas Series holds
    with pytest.raises(TypeError, match="list of tokens"):
        next(ElmoEmbedder(*odd).embed_sentences(column()))


def test_12000_token_lists_are_held_a_batch_at_a_time(odd):
    read = itertools.count()
    sentences = ([f"w{next(read)}", "."] for _ in range(12_000))
    vectors = ElmoEmbedder(*odd).embed_sentences(sentences)
    assert next(vectors).shape == (3, 2, 38) and next(read) == 64
    assert sum(1 for _ in vectors) == 11_999


def test_one_sentence_of_10000_tokens_with_31_of_5(odd):
    batch = [list("ab" * 5000), *[list("short")] * 31]
    found = ElmoEmbedder(*odd).embed_batch(batch)
    assert [x.shape[1] for x in found] == [10_000] + [5] * 31
    assert_close(found, load(odd[0].parent).embed(batch))


def test_ten_characters_a_token(tmp_path):
    files = seeded.write(tmp_path, seeded.ODD)
    options = json.loads(files[0].read_text())
    options["char_cnn"]["max_characters_per_token"] = 10
    files[0].write_text(json.dumps(options))
    model = ElmoEmbedder(*files, stateful=False)
    found = model.embed_sentence(["猫", "猫" * 20, "x" * 200])
    assert_identical(found, model.embed_sentence(["猫", "猫" * 3, "x" * 8]))
    assert_close(model.batch_to_embeddings([["猫", "猫" * 20, "x" * 200]])[0][0].numpy(), found)


def saved_and_loaded(model, **options):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False, **options)


@pytest.mark.parametrize(
    "duplicate",
    [lambda model: pickle.loads(pickle.dumps(model)), saved_and_loaded, copy.deepcopy],
    ids=["pickle", "torch.save", "deepcopy"],
)
@pytest.mark.parametrize("kind", [Elmo, ElmoEmbedder])
def test_a_copy_after_one_call_goes_on_alike_and_shares_no_state(odd, kind, duplicate):
    def call(model):
        return model(batch_to_ids([CAT])) if kind is Elmo else model.embed_sentence(CAT)

    model = Elmo(*odd, 1, dropout=0) if kind is Elmo else ElmoEmbedder(*odd)
    call(model)
    twin = duplicate(model)
    wanted = [call(model), call(model)]
    assert_identical([call(twin), call(twin)], wanted)


def test_an_embedder_that_remembers_a_gpu_runs_where_its_weights_were_loaded(odd):
    model = ElmoEmbedder(*odd)
    model.embed_sentence(CAT)
    model.cuda_device = 3
    twin = saved_and_loaded(model, map_location="cpu")
    assert twin.cuda_device == -1
    assert_identical(twin.embed_sentence(["a"]), model.embed_sentence(["a"]))
