"""The names that research code imports beside ELMo, each against AllenNLP's own."""

import importlib

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import Elmo, batch_to_ids
from flash_elmo.compat.allennlp_names import NAMES
from flash_elmo.modules import weight_cache
from tests.helpers import DATA, TEXT, assert_close, assert_identical, randn

MASK = torch.arange(5) < torch.tensor([[3], [5], [1]])


@pytest.fixture
def both(allennlp):
    """Ours and AllenNLP's, by the path below `allennlp`."""

    def find(path):
        module, _, name = path.rpartition(".")
        return NAMES[module][name], getattr(importlib.import_module(f"allennlp.{module}"), name)

    return find


def twins(classes, *arguments, **keywords):
    ours, theirs = (kind(*arguments, **keywords) for kind in classes)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def assert_same_attributes(ours, theirs):
    for name, value in vars(theirs).items():
        if not name.startswith("_") and not isinstance(value, list):
            assert getattr(ours, name) == value, name


@given(word=st.text(max_size=30) | st.sampled_from(["<S>", "</S>", "<NEW>", "猫" * 20]))
def test_the_character_mapper(both, word):
    classes = both("data.token_indexers.elmo_indexer.ELMoCharacterMapper")
    ours, theirs = (kind({"<NEW>": 3}).convert_word_to_char_ids(word) for kind in classes)
    assert ours == theirs
    assert classes[0].convert_word_to_char_ids(word) == classes[1]().convert_word_to_char_ids(word)
    for name, value in vars(classes[1]).items():
        if not name.startswith("_") and not callable(value):
            assert getattr(classes[0], name) == value


def test_the_long_way_to_ids():
    data, texts = NAMES["data"], [*TEXT[:2], []]
    indexers = {"character_ids": NAMES["data.token_indexers"]["ELMoTokenCharactersIndexer"]()}
    fields = [NAMES["data.fields"]["TextField"]([*map(data["Token"], x)], indexers) for x in texts]
    found = []
    for home in "data.dataset", "data.batch":
        batch = NAMES[home]["Batch"]([data["Instance"]({"elmo": field}) for field in fields])
        batch.index_instances(data["Vocabulary"]())
        found.append(batch.as_tensor_dict()["elmo"]["character_ids"])
    assert_identical(found, [batch_to_ids(texts), {"elmo_tokens": batch_to_ids(texts)}])
    with pytest.raises(AttributeError, match=r"no add_token_to_namespace.*pip install"):
        data["Vocabulary"]().add_token_to_namespace("a")


@given(lengths=st.lists(st.integers(0, 6), min_size=1, max_size=5))
def test_the_functions_on_padded_tensors(both, lengths):
    lengths = torch.tensor(lengths)
    mask, vectors = torch.arange(6) < lengths[:, None], randn(len(lengths), 6, 4)
    ids = (vectors.abs() * 9 + 1).long() * mask[..., None]
    for name, arguments in [
        ("add_sentence_boundary_token_ids", (ids, mask, ids[0, 0] + 1, ids[0, 0] + 2)),
        ("add_sentence_boundary_token_ids", (ids[..., 0], mask, 7, 8)),
        ("add_sentence_boundary_token_ids", (vectors, mask, randn(4), randn(4, seed=1))),
        ("remove_sentence_boundaries", (vectors, mask)),
        ("remove_sentence_boundaries", (vectors, mask.long())),
        ("sort_batch_by_length", (vectors, lengths)),
        ("get_device_of", (vectors,)),
    ]:
        assert_identical(*(function(*arguments) for function in both(f"nn.util.{name}")))


def test_cached_path_and_groups(both, odd):
    cached_path = NAMES["common.file_utils"]["cached_path"]
    assert cached_path(odd[0]) == str(odd[0])
    with pytest.raises(FileNotFoundError, match="absent"):
        cached_path("absent")
    ours, theirs = (list(groups(range(5), 2)) for groups in both("common.util.lazy_groups_of"))
    assert ours == theirs


@pytest.mark.parametrize("projection", [None, 5])
def test_the_token_embedder(both, odd, projection):
    classes = both("modules.token_embedders.ElmoTokenEmbedder")
    ours, theirs = twins(classes, *odd, dropout=0, projection_dim=projection)
    assert ours.get_output_dim() == theirs.get_output_dim()
    for ids in batch_to_ids(TEXT[:4]), batch_to_ids(TEXT[:4]).unflatten(0, (2, 2)):
        assert_close(ours(ids), theirs(ids))


def test_a_highway(both):
    classes = both("modules.highway.Highway")
    assert_close(*(x(randn(3, 2, 6)) for x in twins(classes, 6, 2)))
    with pytest.warns(UserWarning, match="another activation"):
        assert_close(*(x(randn(3, 2, 6)) for x in twins(classes, 6, 2, torch.tanh)))
    assert_identical(*(kind(6)._layers[0].bias[6:] for kind in classes))


@pytest.mark.parametrize("forward", [True, False])
def test_a_cell(both, forward):
    classes = both("modules.lstm_cell_with_projection.LstmCellWithProjection")
    ours, theirs = twins(classes, 3, 4, 7, forward, 0.0, 0.5, 0.1)
    assert_same_attributes(ours, theirs)
    for state in None, (randn(1, 3, 4), randn(1, 3, 7)):
        assert_close(*(cell(randn(3, 5, 3), [5, 3, 1], state) for cell in (ours, theirs)))
    new = classes[0](3, 4, 7)
    assert_identical(new.state_linearity.bias, theirs.state_linearity.bias)
    for gate in new.state_linearity.weight.chunk(4):
        assert_close(gate.T @ gate, torch.eye(4))


def test_a_new_stack_trains_and_runs_on_the_kernels(both):
    ours, theirs = twins(both("modules.elmo_lstm.ElmoLstm"), 4, 4, 7, 2, memory_cell_clip_value=1)
    assert_same_attributes(ours, theirs)
    assert ours.forward_layers == [ours.forward_layer_0, ours.forward_layer_1]
    for lstm in ours, theirs:
        lstm(randn(3, 5, 4), MASK).square().sum().backward()
    assert_close(*([x.grad for x in lstm.parameters()] for lstm in (ours, theirs)))
    with torch.no_grad():
        assert_close(*(lstm(randn(3, 5, 4), MASK) for lstm in (ours, theirs)))
    assert weight_cache.holds(ours)


def test_a_stack_with_wider_inputs_says_that_it_leaves_the_kernels(both):
    ours, theirs = twins(both("modules.elmo_lstm.ElmoLstm"), 6, 4, 7, 2)
    with pytest.warns(UserWarning, match="input_size differs"):
        assert_close(*(lstm(randn(3, 5, 6), MASK) for lstm in (ours, theirs)))


def test_recurrent_dropout_drops_the_same_outputs_at_every_step_and_only_in_training():
    torch.manual_seed(0)
    lstm = NAMES["modules.elmo_lstm"]["ElmoLstm"](16, 16, 7, 1, False, 0.5)
    with pytest.warns(UserWarning, match="recurrent dropout"):
        dropped = lstm(randn(3, 5, 16), MASK)[0, 1] == 0
    assert dropped.any() and not dropped.all() and (dropped == dropped[0]).all()
    assert lstm.eval()(randn(3, 5, 16), MASK)[0, 1].all()


def test_a_stack_loads_a_weight_file(both, odd):
    ours, theirs = (kind(19, 19, 83, 2) for kind in both("modules.elmo_lstm.ElmoLstm"))
    for lstm in ours, theirs:
        lstm.load_weights(odd[1])
    assert_identical(ours.state_dict(), theirs.state_dict())
    assert not any(x.requires_grad for x in ours.parameters())
    with pytest.raises(ValueError, match=r"\(6, 6, 20, 2\), but this ElmoLstm has \(19, 19, 83"):
        ours.load_weights(DATA / "tiny" / "weights.hdf5")


def test_another_activation_in_the_highways_is_honoured(allennlp, odd):
    ours, theirs = (kind(*odd, 1, dropout=0) for kind in (Elmo, allennlp.Elmo))
    for model in ours, theirs:
        model._elmo_lstm._token_embedder._highways._activation = torch.tanh
    with pytest.warns(UserWarning, match="another activation"):
        assert_close(*(model(batch_to_ids(TEXT[:2])) for model in (ours, theirs)))
