"""Calls from several threads join one running batch, and do each other no harm."""

import itertools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flash_elmo import load, threads
from flash_elmo.engine.running import RunningBatch
from flash_elmo.engine.selection import Selection
from flash_elmo.engine.sentences import from_tokens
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
        sizes.append(len(batch.requests))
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


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, TimeoutError])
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
        if len(batch.requests) == 2:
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


def test_a_short_call_does_not_wait_for_more_callers_than_a_step_has_rows(model, monkeypatch):
    monkeypatch.setattr(model._engine.stack.backend, "max_rows", 4)
    calls = [[[f"w{i}", *LONG[0][:200]]] for i in range(12)]
    callers, short, waiting_when_done = model._engine.callers, [["Short", "."]], []

    def watch(batch):
        if len(sizes) == 3:
            until(lambda: len(callers._callers) == 13)
        lengths = [len(request.words) for request in batch.requests]
        if 2 in lengths:
            waiting_when_done.append(len(lengths))

    wanted, sizes = model.embed(short), hold_first_window(model, monkeypatch, 12, watch)
    with ThreadPoolExecutor(12) as pool:
        long = pool.map(model.embed, calls)
        until(lambda: len(sizes) == 3)
        assert_identical(model.embed(short), wanted)
        list(long)
    assert waiting_when_done == [13]  # one window, while all the long calls were still there


def test_a_finished_caller_leaves_the_threads_to_the_leader(model, monkeypatch, set_threads):
    set_threads(4)
    model.embed([["checked"]])
    backend, copied, counts = model._engine.stack.backend, threading.Event(), []
    copy_parts = backend.copy_parts

    def counted(*arguments):
        counts.append(threads.count())
        copied.set()
        return copy_parts(*arguments)

    def wait_for_the_copy(batch):
        if len(batch.requests) == 1 and 2 in sizes:
            assert copied.wait(30)

    monkeypatch.setattr(backend, "copy_parts", counted)
    sizes = hold_first_window(model, monkeypatch, 2, wait_for_the_copy)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(model.embed, LONG)
        until(lambda: sizes)
        model.embed(TEXT[:2])
        first.result()
    model.embed(TEXT[:2])
    assert counts == [1, 4, 4]


def test_score_and_a_call_for_one_layer_join_the_batch(monkeypatch):
    model = load()
    calls = [
        lambda: model.embed([LONG[0][:400]]),
        lambda: model.embed(TEXT[:1], layers=1),
        lambda: np.array(model.score(TEXT[1:2])),
    ]
    wanted, sizes = [call() for call in calls], hold_first_window(model, monkeypatch, 3)
    with ThreadPoolExecutor(3) as pool:
        found = [pool.submit(calls[0])]
        until(lambda: sizes)
        found += map(pool.submit, calls[1:])
    assert_identical([future.result() for future in found], wanted)
    assert 3 in sizes


def interrupted_by(handler, work, every):
    """Call `handler` at many points inside `work`, as Python may call a signal's handler."""
    events = itertools.count()

    def trace(frame, event, _):
        if "flash_elmo" in frame.f_code.co_filename and next(events) % every == 0:
            handler()
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        return work()
    finally:
        sys.settrace(earlier)


def test_a_signal_s_handler_can_call_the_model_at_any_point(model):
    wanted, inner = model.embed(TEXT[:3]), []
    model.clear_cache()
    with ThreadPoolExecutor(1) as pool:
        handler, work = lambda: inner.append(model.embed(TEXT[2:3])), lambda: model.embed(TEXT[:2])
        assert_identical(pool.submit(interrupted_by, handler, work, 7).result(60), wanted[:2])
    assert len(inner) > 50
    assert_identical(inner, [wanted[2:]] * len(inner))


def test_a_stateful_model_refuses_a_call_from_within_its_own(odd_folder, monkeypatch):
    model = load(odd_folder, stateful=True)
    monkeypatch.setattr(RunningBatch, "advance", lambda _: model.embed(TEXT[:1]))
    with pytest.raises(RuntimeError, match="signal's handler"):
        model.embed(TEXT[:1])


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.lists(st.sampled_from("abc"), max_size=12), max_size=6), max_size=5),
    st.randoms(use_true_random=False),
)
def test_requests_that_join_at_any_window_get_their_own_results(model, monkeypatch, calls, rng):
    engine, batch, requests = model._engine, model._engine.stack.new_batch(), []
    monkeypatch.setattr(engine.stack.backend, "max_rows", rng.randint(1, 5))
    monkeypatch.setattr(engine.stack.backend, "max_tokens", rng.randint(9, 90))
    for call in calls:
        words, sentences = from_tokens(call, engine.spell)
        selection = Selection(pooled=rng.random() < 0.5)
        given = engine.encoder(words), sentences, engine.start(rng.randint(0, 2)), selection
        requests.append((engine.stack.request(*given), engine.stack.run_selected(*given)[0]))
        batch.add(requests[-1][0])
        while batch.requests and rng.random() < 0.6:
            batch.advance()
    while batch.requests:
        batch.advance()
    for request, wanted in requests:
        assert_identical(request.result(), wanted)
