"""Writes tiny/ and golden.npz, which holds AllenNLP's own outputs: `python -m tests.data.make`."""

import numpy as np

from flash_elmo.checkpoints import seeded
from flash_elmo.diagnostics import allennlp_import
from tests.helpers import DATA, TINY

CALLS = [
    [["The", "fox", "saw", "the", "fox", "."], ["Zoë", "猫" * 20]],
    [["Yes"]],
    [["It", "ran", "."], [], ["<S>", "", "away"]],
]

if __name__ == "__main__":
    allennlp = allennlp_import.load()
    bilm = allennlp._ElmoBiLm(*seeded.write(DATA / "tiny", TINY))
    outputs = [np.stack(bilm(allennlp.batch_to_ids(batch))["activations"]) for batch in CALLS]
    np.savez(DATA / "golden.npz", *outputs)
