"""One model in several threads, and in forked and spawned workers."""

import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from flash_elmo import Elmo, batch_to_ids, load, threads
from flash_elmo.checkpoints import seeded
from tests.command import on_linux, python
from tests.helpers import TEXT, assert_identical, batches


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def elmo_vectors(elmo, sentences):
    with torch.no_grad():
        return elmo(batch_to_ids(sentences))["elmo_representations"][0].numpy()


@pytest.mark.parametrize("cache_mb", [0, 0.3, 256])
def test_threads_share_a_model(odd_folder, eager_switching, cache_mb):
    work = batches([1, 5, 2, 9] * 10)
    wanted = list(map(load(odd_folder).embed, work))
    with ThreadPoolExecutor(4) as pool:
        assert_identical(list(pool.map(load(odd_folder, cache_mb=cache_mb).embed, work)), wanted)


def test_threads_share_a_stateless_module(odd, eager_switching):
    work = batches([1, 5, 2, 9] * 5)
    alone, shared = (Elmo(*odd, 1, stateful=False).eval() for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda batch: elmo_vectors(shared, batch), work))
    assert_identical(found, [elmo_vectors(alone, batch) for batch in work])


def test_threads_take_turns_with_carried_state(odd_folder, eager_switching):
    work = [[["again"]]] * 24
    wanted = list(map(load(odd_folder, stateful=True).embed, work))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(load(odd_folder, stateful=True).embed, work))
    assert sorted(x.tobytes() for (x,) in found) == sorted(x.tobytes() for (x,) in wanted)


def in_workers(method, function, *args):
    """What the function returns in each of two processes, which must not hang."""
    context = multiprocessing.get_context(method)
    pipes = [context.Pipe(duplex=False) for _ in range(2)]
    workers = [context.Process(target=_reply, args=(end, function, args)) for _, end in pipes]
    for worker in workers:
        worker.start()
    try:
        assert all(end.poll(60) for end, _ in pipes), "a worker hung or failed"
        return [end.recv() for end, _ in pipes]
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def _reply(end, function, args):
    end.send(function(*args))


def both_vectors(model, elmo):
    return model.embed(TEXT), elmo_vectors(elmo, TEXT)


@pytest.mark.parametrize("method", [pytest.param("fork", marks=on_linux), "spawn"])
def test_workers_go_on_from_their_parent_s_state(odd, odd_folder, set_threads, method):
    set_threads(2)
    model, elmo = load(odd_folder, stateful=True), Elmo(*odd, 1).eval()
    both_vectors(model, elmo)
    found = in_workers(method, both_vectors, model, elmo)
    assert_identical(found, [both_vectors(model, elmo)] * 2)


@on_linux
def test_a_fork_while_another_thread_is_embedding(odd_folder):
    model, stop = load(odd_folder, cache_mb=0.3), threading.Event()
    wanted = model.embed(TEXT)

    def keep_embedding():
        while not stop.is_set():
            model.embed(TEXT[::-1])

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_embedding)
        try:
            for _ in range(3):
                assert_identical(in_workers("fork", model.embed, TEXT), [wanted] * 2)
        finally:
            stop.set()
        busy.result()


def fork_before_any_call(*files):
    torch.set_num_threads(2)
    torch.ones(1 << 20).exp()  # starts OpenMP's threads, as copying large weights does
    elmo = Elmo(*files, 1).eval()
    assert_identical(in_workers("fork", elmo_vectors, elmo, TEXT), [elmo_vectors(elmo, TEXT)] * 2)


@on_linux
def test_a_fork_after_torch_s_threads_start_and_before_the_kernels_run(tmp_path):
    code = "import sys, tests.test_threads as test; test.fork_before_any_call(*sys.argv[1:])"
    python(code, *seeded.write(tmp_path, seeded.Shape(256, 32, 1, 4, ((1, 8),))))


@on_linux
def test_importing_alone_leaves_a_fork_its_threads():
    code = "torch.set_num_threads(3); os.wait() if os.fork() else print(torch.get_num_threads())"
    assert python("import os, torch, flash_elmo; " + code).split() == ["3"]


def test_a_pickled_model_keeps_its_warm_up(odd_folder):
    model = load(odd_folder)
    cold = model.embed(TEXT[:1])
    model.warm_up(TEXT[1:3])
    warm = model.embed(TEXT[:1])
    assert (warm[0] != cold[0]).any()
    assert_identical(pickle.loads(pickle.dumps(model)).embed(TEXT[:1]), warm)


@on_linux
def test_the_kernels_borrow_torch_s_threads():
    code = "from scripts.check_install import borrowed_runtime; print(borrowed_runtime())"
    assert "omp" in python(code)


def test_no_more_threads_start_than_there_are_cores(set_threads, monkeypatch):
    set_threads(64)
    monkeypatch.setattr(threads, "cores", lambda: 3)
    assert (threads.count(), torch.get_num_threads()) == (3, 64)


@pytest.mark.parametrize("count", [5, 33])
def test_models_that_want_the_same_crowded_threads(odd, odd_folder, set_threads, count):
    wanted = both_vectors(load(odd_folder), Elmo(*odd, 1, stateful=False).eval())
    set_threads(count)
    pairs = [(load(odd_folder), Elmo(*odd, 1, stateful=False).eval()) for _ in range(3)] * 4
    with ThreadPoolExecutor(3) as pool:
        assert_identical(list(pool.map(lambda pair: both_vectors(*pair), pairs)), [wanted] * 12)
