"""What users pickled with an earlier release must open in this one. Never remake these files.

Each holds a model of tests/data/tiny that has embedded the first of the golden's calls.
"""

import numpy as np
import pytest
import torch

from flash_elmo import batch_to_ids
from tests.data.make import CALLS
from tests.helpers import DATA, assert_close

NEXT_VECTORS = {
    "load-1": lambda model: model.embed(CALLS[1])[0].mean(axis=0),
    "elmo-1": lambda model: model(batch_to_ids(CALLS[1]))["elmo_representations"][0][0].detach(),
    "embedder-1": lambda model: model.embed_batch(CALLS[1])[0].mean(axis=0),
}


@pytest.mark.parametrize("name", NEXT_VECTORS)
def test_a_stored_model_goes_on_from_its_state(name):
    model = torch.load(DATA / "pickles" / f"{name}.pt", weights_only=False)
    with np.load(DATA / "golden.npz") as golden:
        wanted = golden["arr_1"][:, 0, 1:-1].mean(axis=0)
    assert_close(np.asarray(NEXT_VECTORS[name](model)), wanted)
