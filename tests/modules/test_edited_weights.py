"""A write to a single weight takes effect at the next call, however it was made."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import Elmo, batch_to_ids, nn
from flash_elmo.modules import storage_watch, weight_cache
from tests.helpers import TEXT, assert_close, assert_identical, randn

IDS, X = batch_to_ids([TEXT[0][:4]]), randn(3, 2, 40)
PLACE = 7, 1


class OnElmo:
    def __init__(self, odd):
        self.model = Elmo(*odd, 1, dropout=0, stateful=False)

    def weight(self):
        return self.model._elmo_lstm._token_embedder._projection.weight

    @torch.no_grad()
    def __call__(self):
        return self.model(IDS)["elmo_representations"][0]


class OnLstm:
    def __init__(self, odd):
        self.model = nn.LSTM(40, 30)

    def weight(self):
        return self.model.weight_ih_l0

    @torch.no_grad()
    def __call__(self):
        return self.model(X)[0]


@pytest.fixture(params=[OnElmo, OnLstm])
def run(request, odd):
    return request.param(odd)


@pytest.fixture
def checksums(monkeypatch):
    """A list that gets the size of each storage that is read whole."""
    sizes, crc32 = [], storage_watch.crc32
    monkeypatch.setattr(storage_watch, "crc32", lambda x: sizes.append(len(x)) or crc32(x))
    return sizes


def assert_takes_effect(run, edit):
    """Twice, since the first write must not hide the second. A copy packs its weights afresh."""
    for value in (9, -9):
        before = run()
        edit(value)
        after = run()
        assert_identical(after, copy.deepcopy(run)())
        assert not after.equal(before)


def saved_and_loaded(x):
    file = io.BytesIO()
    torch.save(x, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


VIEWS = {
    "data": lambda p: p.data,
    "numpy": lambda p: p.detach().numpy(),
    "storage": lambda p: torch.empty(0).set_(p.untyped_storage()).view(p.shape),
}


@pytest.mark.parametrize("view", [*VIEWS.values(), lambda p: torch.from_dlpack(p.detach())])
def test_a_write_through_a_new_view(run, view):
    assert_takes_effect(run, lambda value: view(run.weight()).__setitem__(PLACE, value))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("calls_before", [0, 1])
def test_a_write_through_a_view_that_is_kept(run, view, calls_before):
    for _ in range(calls_before):
        run()
    kept = VIEWS[view](run.weight())
    assert_takes_effect(run, lambda value: kept.__setitem__(PLACE, value))


def test_an_update_through_a_pointer_that_was_taken_earlier(run):
    kept = torch.from_dlpack(run.weight().detach())
    assert_takes_effect(run, lambda value: kept.mul_(value / 7))
    kept[PLACE] = 50
    run.model.refresh()
    assert_identical(run(), copy.deepcopy(run)())


def mapped(x, folder):
    torch.save(x, folder / "weight.pt")
    return torch.load(folder / "weight.pt", mmap=True)


@pytest.mark.parametrize(
    "move", [lambda x, _: x.share_memory_(), lambda x, _: torch.from_numpy(np.array(x)), mapped]
)
@pytest.mark.filterwarnings("ignore:__array__")
def test_storage_that_cannot_be_marked(run, move, tmp_path):
    run()
    run.weight().data = move(run.weight().data, tmp_path)
    alias = torch.from_dlpack(run.weight().detach())
    assert_takes_effect(run, lambda value: alias.__setitem__(PLACE, value))


def test_a_torch_without_the_private_functions(run, monkeypatch):
    monkeypatch.delattr(torch._C, "_is_cow_tensor")
    monkeypatch.setattr(storage_watch, "_marks_work", storage_watch._marks_work.__wrapped__)
    assert_takes_effect(run, lambda value: run.weight().data.__setitem__(PLACE, value))


@torch.no_grad()
def test_a_module_that_shares_a_weight_does_not_hide_a_write():
    first, second = OnLstm(None), OnLstm(None)
    second.model.weight_ih_l0 = first.weight()

    def edit(value):
        first.weight().data[PLACE] = value
        second()

    assert_takes_effect(first, edit)


def test_any_single_weight_of_elmo(odd):
    ours, plain = (
        Elmo(*odd, 1, dropout=0, stateful=False, backend=x) for x in ("cpu", "reference")
    )
    pairs = list(zip(ours.parameters(), plain.parameters(), strict=True))

    @given(st.sampled_from(range(len(pairs))), st.integers(0, 10**6))
    def check(which, place):
        for parameter in pairs[which]:
            parameter.data.view(-1)[place % parameter.numel()] += 0.5
        assert_close(ours(IDS), plain(IDS))

    check()


@pytest.mark.parametrize("make", [lambda x: x, copy.deepcopy, saved_and_loaded])
def test_an_ordinary_call_reads_no_weight(run, checksums, make):
    run.model = make(run.model)
    run.weight().detach().numpy()  # An array that is gone can write nothing.
    run()
    checksums.clear()
    run()
    assert checksums == []


def test_a_state_dict_that_is_held_after_training_costs_nothing(run, checksums):
    held = run.model.requires_grad_().state_dict()
    type(run).__call__.__wrapped__(run).sum().backward()
    run()
    checksums.clear()
    run()
    assert checksums == [] and held


def test_saving_costs_one_checksum_and_no_packing(run, checksums):
    run()
    entries = dict(weight_cache._entries)
    torch.save(run.weight(), io.BytesIO())
    checksums.clear()
    run(), run()
    assert checksums == [run.weight().nbytes]
    assert all(weight_cache._entries[module] is entry for module, entry in entries.items())


def test_watching_leaves_the_weights_where_they_are(run):
    address = run.weight().data_ptr()
    run()
    run.weight().data[PLACE] = 1
    assert run.weight().data_ptr() == address


def test_threads_that_start_together_after_each_edit(run):
    with ThreadPoolExecutor(4) as pool:
        for value in range(5):
            run.weight().data[PLACE] = value
            found = list(pool.map(lambda _: run(), range(4)))
            assert_identical(found, [copy.deepcopy(run)()] * 4)
