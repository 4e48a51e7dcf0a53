"""What the CPU's first-use check compares with. Run this module to store it anew."""

import numpy as np
import torch

from flash_elmo import reference
from flash_elmo.backends.reference import ReferenceBackend
from flash_elmo.checks import stored_check
from flash_elmo.tensors import as_tensors


def from_the_reference():
    weights, batch = as_tensors(stored_check.elmo_case(), dtype=torch.float64)
    cell, x, (h,), (c,) = as_tensors(stored_check.lstm_case(), dtype=torch.float64)
    for step in x.split(len(h)):
        h, c = reference.lstm_step(step, h, c, cell)
    return {
        "elmo": ReferenceBackend().engine(weights).run(batch, marks=True)[-1].numpy(),
        "lstm": h.numpy(),
    }


if __name__ == "__main__":
    for name, results in from_the_reference().items():
        np.save(stored_check.RESULTS[name], results)
