"""Each of AllenNLP's ELMo classes has its attributes here too, or is listed as different."""

import importlib

import pytest
import torch

from flash_elmo import batch_to_ids
from flash_elmo.compat.allennlp_names import NAMES
from flash_elmo.elmo import _ElmoCharacterEncoder
from tests.helpers import TEXT, assert_close, assert_identical

# Reading a configuration, which works only inside the real AllenNLP.
FROM_PARAMS = {"from_params", "to_params", "_to_params"}
REGISTRABLE = {"by_name", "default_implementation", "list_available", "register"}
REGISTRABLE |= {"resolve_class_name", "_registry"}
# The path below `allennlp`, the arguments after any files, and the attributes that ours lacks.
# docs/migrating.md gives these differences.
CLASSES = [
    ("modules.elmo.Elmo", [1], FROM_PARAMS),
    ("modules.elmo._ElmoBiLm", [], set()),
    (
        "modules.elmo._ElmoCharacterEncoder",
        [],
        {"_weight_file", "_load_weights", "_load_char_embedding", "_load_cnn_weights"}
        | {"_load_highway", "_load_projection"},
    ),
    (
        "modules.elmo_lstm.ElmoLstm",
        [4, 4, 7, 2],
        {"sort_and_run_forward", "_lstm_forward", "_get_initial_states", "_update_states"},
    ),
    ("modules.highway.Highway", [4], set()),
    ("modules.lstm_cell_with_projection.LstmCellWithProjection", [3, 4, 7], set()),
    ("modules.scalar_mix.ScalarMix", [3], set()),
    (
        "modules.token_embedders.elmo_token_embedder.ElmoTokenEmbedder",
        [],
        FROM_PARAMS | REGISTRABLE,
    ),
]


@pytest.mark.parametrize("path, arguments, differences", CLASSES, ids=[x[0] for x in CLASSES])
def test_each_attribute_is_present_or_listed(allennlp, odd, path, arguments, differences):
    module, _, name = path.rpartition(".")
    files = odd if module == "modules.elmo" or name == "ElmoTokenEmbedder" else ()
    ours = NAMES[module][name](*files, *arguments)
    theirs = getattr(importlib.import_module(f"allennlp.{module}"), name)(*files, *arguments)
    names = [x for x in dir(theirs) if not x.startswith("__")]
    assert {x for x in names if not hasattr(ours, x)} == differences
    assert list(ours.state_dict()) == list(theirs.state_dict())


def test_a_subclass_of_the_encoder_can_run_allennlp_s_own_forward(allennlp, odd):
    class Subclass(_ElmoCharacterEncoder):
        forward = allennlp._ElmoCharacterEncoder.forward

    ours, theirs, ids = Subclass(*odd), allennlp._ElmoCharacterEncoder(*odd), batch_to_ids(TEXT[:2])
    for name in "_beginning_of_sentence_characters", "_end_of_sentence_characters":
        assert_identical(getattr(ours, name), getattr(theirs, name))
    with torch.no_grad():
        assert_close(ours(ids), theirs(ids))
