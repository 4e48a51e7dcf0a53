import numpy as np
import pytest
import torch

from flash_elmo import load
from flash_elmo.checkpoints import seeded
from flash_elmo.engine.tolerance import compare
from tests.helpers import TEXT, randn


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_error_does_not_grow_along_2000_tokens(tmp_path, precision):
    seeded.write(tmp_path, seeded.ODD._replace(cells=512, width=64))
    sentence = ([token for sentence in TEXT for token in sentence] * 6)[:2000]
    ours, exact = (load(tmp_path, precision=p).embed([sentence])[0][2] for p in (precision, "fp32"))
    error = np.square(ours - exact)
    for in_reading_order in (error[:, :64], error[::-1, 64:]):
        early, late = in_reading_order[:500].mean() ** 0.5, in_reading_order[-500:].mean() ** 0.5
        assert 0 < late < 1.25 * early


@pytest.mark.parametrize("precision, error", [("fp32", 2e-4), ("bf16", 0.02), ("int8", 0.06)])
def test_each_tolerance_can_fail(precision, error):
    exact = randn(5, 40)
    assert compare(exact * (1 + error / 10), exact, precision).ok
    assert not compare(exact * (1 + error), exact, precision).ok
    assert not compare(exact.index_fill(0, torch.tensor(1), torch.nan), exact, precision).ok
