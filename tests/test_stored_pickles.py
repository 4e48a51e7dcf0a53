"""What users pickled with an earlier release must open in this one. Never remake these files.

Each holds a model of tests/data that has embedded the first of its golden's calls.
"""

import io
import pickle

import numpy as np
import pytest
import torch

from flash_elmo import batch_to_ids, pickled
from flash_elmo.elmo import _ElmoBiLm
from tests.checkpoints import manylangs_peer
from tests.data.make import CALLS
from tests.helpers import DATA, assert_close, randn

NEXT_VECTORS = {
    "load": lambda model: model.embed(CALLS[1])[0].mean(axis=0),
    "elmo": lambda model: model(batch_to_ids(CALLS[1]))["elmo_representations"][0][0].detach(),
    "embedder": lambda model: model.embed_batch(CALLS[1])[0].mean(axis=0),
}


@pytest.mark.parametrize("name", ["load-1", "elmo-1", "elmo-2", "embedder-1", "embedder-2"])
def test_a_stored_model_goes_on_from_its_state(name):
    model = torch.load(DATA / "pickles" / f"{name}.pt", weights_only=False)
    with np.load(DATA / "golden.npz") as golden:
        wanted = golden["arr_1"][:, 0, 1:-1].mean(axis=0)
    assert_close(np.asarray(NEXT_VECTORS[name[:-2]](model)), wanted)


def test_a_stored_elmoformanylangs_model_goes_on_from_its_state():
    model = torch.load(DATA / "pickles" / "manylangs-1.pt", weights_only=False)
    first, *later = manylangs_peer.CALLS
    with np.load(manylangs_peer.GOLDEN / "outputs.npz") as golden:
        wanted = list(golden.values())[len(first) :]
    assert wanted
    assert_close([layers for batch in later for layers in model.embed(batch)], wanted)


@pytest.mark.parametrize("name", ["elmo-1", "elmo-2"])
def test_the_layers_of_a_stored_model_can_be_called_alone(name):
    bilm = torch.load(DATA / "pickles" / f"{name}.pt", weights_only=False)._elmo_lstm
    fresh = _ElmoBiLm(DATA / "tiny" / "options.json", DATA / "tiny" / "weights.hdf5")
    stored, new = (
        (
            x._elmo_lstm.backward_layers[1](randn(1, 3, 6), [3]),
            x._token_embedder._highways(randn(14)),
        )
        for x in (bilm, fresh)
    )
    assert_close(stored, new)


@pytest.mark.parametrize("name", ["load-2", "packed-2"])
def test_a_stored_model_of_arrays_goes_on_from_its_state(name):
    model = pickle.loads((DATA / "pickles" / f"{name}.pkl").read_bytes())
    with np.load(DATA / "golden.npz") as golden:
        assert_close(model.embed(CALLS[1])[0], golden["arr_1"][:, 0, 1:-1])


@pytest.mark.parametrize("path", sorted((DATA / "pickles").iterdir()), ids=lambda path: path.name)
def test_every_stored_pickle_opens(path):
    if path.suffix == ".pt":
        found = torch.load(path, weights_only=False)
    else:
        found = pickle.loads(path.read_bytes())
    assert type(found).__module__.startswith("flash_elmo.")


def test_every_old_name_leads_to_its_class():
    find = pickle.Unpickler(io.BytesIO()).find_class
    for module, classes in pickled.MOVED.items():
        for name, place in classes.items():
            assert find(f"flash_elmo.{module}", name) is find(*f"flash_elmo.{place}".split(":"))
