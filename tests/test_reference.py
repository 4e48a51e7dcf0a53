"""Against stored outputs: AllenNLP's, and those that the TensorFlow original published."""

import json

import h5py
import numpy as np
import pytest
import torch

from flash_elmo import batch_to_ids, load
from flash_elmo.elmo import _ElmoBiLm
from tests.data.make import CALLS
from tests.helpers import DATA, assert_close, shared

pytestmark = pytest.mark.parametrize("kernels", ["cpu", "reference"])


def test_allennlp_golden(kernels):
    bilm = _ElmoBiLm(DATA / "tiny/options.json", DATA / "tiny/weights.hdf5", backend=kernels)
    with np.load(DATA / "golden.npz") as golden:
        for batch, wanted in zip(CALLS, golden.values(), strict=True):
            assert_close(torch.stack(bilm(batch_to_ids(batch))["activations"]).numpy(), wanted)


def test_tensorflow_outputs(kernels):
    folder = shared("bilm-tf-fixture")
    lists = json.loads((folder / "lm_embeddings_sentences.json").read_text())
    bilm = _ElmoBiLm(folder / "options.json", folder / "lm_weights.hdf5", backend=kernels)
    for i, batch in enumerate(zip(*lists, strict=True)):
        top = bilm(batch_to_ids([sentence.split() for sentence in batch]))["activations"][2]
        for k, sentence in enumerate(batch):
            with h5py.File(folder / f"lm_embeddings_{k}.hdf5") as published:
                wanted = np.concatenate(published[str(i)][...], axis=1)
            ours = top[k, 1 : 1 + len(sentence.split())]
            np.testing.assert_allclose(ours, wanted, rtol=0, atol=2e-6)


def test_load_carries_state_like_allennlp(kernels):
    model = load(DATA / "tiny", stateful=True, backend=kernels)
    with np.load(DATA / "golden.npz") as golden:
        for batch, wanted in zip(CALLS, golden.values(), strict=True):
            rows = [wanted[:, i, 1 : 1 + len(sentence)] for i, sentence in enumerate(batch)]
            assert_close(model.embed(batch), rows)
