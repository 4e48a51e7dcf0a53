"""How often a call makes the host wait for the GPU."""

import numpy as np
import pytest
import torch

from flash_elmo import Elmo, batch_to_ids
from flash_elmo.checkpoints import seeded
from tests.helpers import TINY

GPU = "cuda"


@pytest.mark.parametrize(
    "call, waits",
    [
        (lambda x, index: bool(x.sum().isfinite()), 1),
        (lambda x, index: x.cpu().numpy(), 1),
        (lambda x, index: torch.equal(x, x + 1), 1),
        (lambda x, index: x[x > 0], 1),
        (lambda x, index: x[index], 1),
        (lambda x, index: x[index.to(GPU)].tolist(), 2),
        (lambda x, index: x[index.to(GPU, non_blocking=True)].to(GPU).half(), 0),
        (lambda x, index: (index + 1).tolist(), 0),
    ],
)
def test_what_the_stand_in_counts(interpreted, call, waits):
    with interpreted.in_place_of_cuda() as seen:
        call(torch.ones(3, device=GPU), torch.from_numpy(np.arange(2)))
    assert len(seen.places) == waits


@pytest.mark.parametrize(
    "arguments",
    [
        {"requires_grad": True, "precision": "fp16"},
        {"requires_grad": True, "stateful": False, "do_layer_norm": True},
        {"requires_grad": False},
    ],
    ids=str,
)
def test_a_forward_pass_waits_at_most_five_times(interpreted, tmp_path, monkeypatch, arguments):
    monkeypatch.setattr("flash_elmo.checks.self_check.verify", lambda *_: None)
    monkeypatch.setattr(interpreted, "_run", lambda *_: None)  # no value matters here
    model = Elmo(*seeded.write(tmp_path, TINY), 1, **arguments)
    with interpreted.in_place_of_cuda() as seen:
        ids = batch_to_ids([["A", "cat"] * 10, ["sat"]]).to(GPU)
        model.to(GPU)(ids)  # a frozen model packs its weights now
        seen.places.clear()
        model(ids)
    assert 1 <= len(seen.places) <= 5, seen.places


@pytest.mark.parametrize("value, cause", [(1e5, "too large for fp16"), (torch.nan, "hold NaN")])
def test_fine_tuning_still_refuses_unusable_weights(
    interpreted, tmp_path, monkeypatch, value, cause
):
    monkeypatch.setattr("flash_elmo.checks.self_check.verify", lambda *_: None)
    model = Elmo(*seeded.write(tmp_path, TINY), 1, requires_grad=True, precision="fp16")
    model._elmo_lstm._token_embedder._projection.weight.data[0, 0] = value
    with interpreted.in_place_of_cuda(), pytest.raises(ValueError, match=cause):
        model.to(GPU)(batch_to_ids([["a"]]).to(GPU))
