"""Calls from several threads join one running batch, and do each other no harm."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from flash_elmo import load
from flash_elmo.engine.running import RunningBatch
from tests.helpers import TEXT, assert_identical

LONG = [[f"w{i % 7}" for i in range(3000)]]


@pytest.fixture
def model(odd_folder):
    model = load(odd_folder)
    model.embed([["warm"]])
    return model


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def hold_first_window(model, monkeypatch, callers, then=lambda batch: None):
    """The first window waits until this many callers are in. Returns each window's calls."""
    sizes, advance = [], RunningBatch.advance

    def held(batch):
        sizes.append(len(batch.calls))
        if len(sizes) == 1:
            until(lambda: len(model._engine.callers._callers) == callers)
        then(batch)
        advance(batch)

    monkeypatch.setattr(RunningBatch, "advance", held)
    return sizes


def test_short_calls_join_a_long_one_and_leave_before_it(model, monkeypatch):
    calls = [LONG, *([sentence] for sentence in TEXT[:8])]
    wanted, sizes = list(map(model.embed, calls)), hold_first_window(model, monkeypatch, 9)
    with ThreadPoolExecutor(9) as pool:
        first = pool.submit(model.embed, LONG)
        until(lambda: sizes)
        rest = list(pool.map(model.embed, calls[1:]))
    assert_identical([first.result(), *rest], wanted)
    assert sizes[:2] == [1, 9] and sizes[-1] == 1


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_the_leader_s_interrupt_or_error_touches_no_other(model, monkeypatch, error):
    leaders = []

    def fail(batch):
        leaders.append(threading.current_thread())
        if len(leaders) > 1 and leaders[-1] is leaders[0]:
            raise error

    wanted, sizes = model.embed(TEXT), hold_first_window(model, monkeypatch, 4, fail)
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(model.embed, LONG)
        until(lambda: sizes)
        assert_identical(list(pool.map(model.embed, [TEXT] * 3)), [wanted] * 3)
        assert isinstance(first.exception(), error)
    assert_identical(model.embed(TEXT), wanted)


def test_a_caller_that_is_interrupted_while_it_waits_is_dropped(model, monkeypatch):
    callers, joined, left = model._engine.callers, threading.Event(), threading.Event()

    def pause(batch):
        if len(batch.calls) == 2:
            joined.set()
            assert left.wait(30)

    class Interrupting(threading.Event):
        def wait(self):
            assert joined.wait(30)
            raise KeyboardInterrupt

    wanted, sizes = model.embed(LONG), hold_first_window(model, monkeypatch, 2, pause)
    take_part = callers._take_part
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(model.embed, LONG)
        until(lambda: sizes)
        callers._take_part = lambda own: setattr(own, "alarm", Interrupting()) or take_part(own)
        with pytest.raises(KeyboardInterrupt):
            model.embed([LONG[0][::-1]])
        left.set()
        assert_identical(first.result(), wanted)
    assert sizes[:3] == [1, 2, 1]
