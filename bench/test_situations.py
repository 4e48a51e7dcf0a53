"""Where users really run: shared cores, many callers, many cores and repetitive input."""

import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch

from bench import contenders
from bench.targets import for_cpu
from flash_elmo import _native, threads
from flash_elmo.backends.cpu.backward import CpuBackend
from flash_elmo.backends.cpu.forward import CpuForward
from flash_elmo.diagnostics.validate import Validator
from flash_elmo.engine.tolerance import RELATIVE_LIMITS
from flash_elmo.formats.text import SAMPLE, read_sample

pytestmark = pytest.mark.shapes("original")
RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
PROCESS = """
import json, pathlib, sys, time, torch
from bench import contenders
model = contenders.make(contenders.OURS, pathlib.Path(sys.argv[1]))
for line in sys.stdin:
    count, calls = json.loads(line)
    torch.set_num_threads(count)
    model.embed([["warm"]])
    model.reset()
    print(flush=True)
    sys.stdin.readline()
    start = time.perf_counter()
    for call in calls:
        model.embed(call)
    print(time.perf_counter() - start, flush=True)
"""


@pytest.fixture(scope="session")
def model(folder):
    return contenders.make(contenders.OURS, folder)


def seconds(model, work):
    model.embed([["warm"]])
    model.reset()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@pytest.mark.shapes("original", "mini")
def test_two_processes(record, folder, text, shape):
    def pair(count, calls):
        for line in (json.dumps([count, calls]), "go"):
            for process in processes:
                print(line, file=process.stdin, flush=True)
            answers = [process.stdout.readline() for process in processes]
        return sum(1 / float(answer) for answer in answers)

    def row(way, calls):
        ratios = [pair(threads.count(), calls) / pair(1, calls) for _ in range(2)]
        return f"two processes, {way}, against two with one thread each", ".0%", "80%", ratios

    every = 30 if shape == "original" else 2
    work = {"one call": [text[::every]], "a sentence a call": [[x] for x in text[:: 5 * every]]}
    command, pipe = [sys.executable, "-c", PROCESS, folder], subprocess.PIPE
    with ExitStack() as stack:
        options = {"stdin": pipe, "stdout": pipe, "text": True, "cwd": Path(__file__).parents[1]}
        processes = [stack.enter_context(subprocess.Popen(command, **options)) for _ in range(2)]
        record(lambda: [row(*each) for each in work.items()])


def test_too_many_threads(record, model, text, monkeypatch):
    def run(count, cores):
        monkeypatch.setattr(threads, "cores", lambda: cores)
        torch.set_num_threads(count)
        return seconds(model, lambda: model.embed(text[::20]))

    def rows():
        times = [(run(usual, cores), run(64, cores), run(64, 64)) for _ in range(2)]
        return [
            (
                "64 threads asked for, against one a core",
                ".0%",
                "75%",
                [a / b for a, b, _ in times],
            ),
            ("the same, with all 64 really started", ".0%", "75%", [a / c for a, _, c in times]),
        ]

    usual, cores = torch.get_num_threads(), threads.cores()
    record(rows)
    torch.set_num_threads(usual)


@pytest.mark.shapes("original", "mini")
def test_jobs_in_a_step(record, model, monkeypatch, shape):
    def counting(*arguments):
        _native.take_tally()
        out = lstm(*arguments)
        jobs[:] = _native.take_tally()[:1]
        return out

    def rows():
        with threads.using(64):
            model.embed([["A", "sentence", "."]])
        return [("jobs in a one-sentence step, with 64 threads", ".0f", target, jobs)]

    jobs, lstm, target = [], CpuBackend.lstm, "6" if shape == "mini" else "32"
    monkeypatch.setattr(CpuForward, "lstm", counting)
    monkeypatch.setattr(threads, "cores", lambda: 64)
    record(rows)


def test_many_callers(record, model, text):
    def ratio(some):
        with ThreadPoolExecutor(32) as pool:
            apart = seconds(model, lambda: list(pool.map(model.embed, ([x] for x in some))))
        return seconds(model, lambda: model.embed(some)) / apart

    label, target = "32 callers with a sentence a call, against one call", for_cpu("75%", "80%")
    record(lambda: [(label, ".0%", target, [ratio(text[turn::10]) for turn in range(3)])])


def test_a_short_call_beside_a_long_one(record, model, text):
    def rows():
        waits = []
        model.reset()
        with ThreadPoolExecutor(1) as pool:
            long = pool.submit(model.embed, text[::4])
            while not (waits and long.done()):
                time.sleep(0.4)
                start = time.perf_counter()
                model.embed([[f"word{len(waits)}"]])
                waits.append(time.perf_counter() - start)
        return [("seconds for a one-word call beside a long one", ".2f", "under 0.5", waits)]

    record(rows)


@pytest.mark.parametrize("name, target", [(contenders.OURS, 1), (contenders.OURS_INT8, 3)])
def test_serial_share(record, folder, text, name, target):
    def rows():
        with threads.using(1):
            total = seconds(model, lambda: (_native.take_tally(), model.embed(text[::6])))
        share, precision = 1 - _native.take_tally()[1] / total, contenders.precision_of(name)
        allowed = [[1 / (share + (1 - share) / cores)] for cores in (16, 64)]
        return [
            (
                f"serial share of a corpus on one thread, {precision}",
                ".1%",
                f"under {target}%",
                [share],
            ),
            (f"projected speed-up on 16 cores, {precision}", ".1f", "", allowed[0]),
            (f"projected speed-up on 64 cores, {precision}", ".0f", "", allowed[1]),
        ]

    model = contenders.make(name, folder)
    record(rows)


@pytest.mark.shapes("mini")
def test_time_outside_the_kernels(record, folder, text, monkeypatch):
    """Copying the vectors into place counts as outside."""

    def clocked(kernel):
        def run(*arguments):
            start = time.perf_counter()
            out = kernel(*arguments)
            inside.append(time.perf_counter() - start)
            return out

        return run

    def share():
        total = seconds(model, lambda: (inside.clear(), model.embed(text)))
        return 1 - sum(inside) / total

    inside, model = [], contenders.make(contenders.OURS_INT8, folder)
    for name in "char_conv", "highway", "linear", "lstm", "lstm_from_inputs":
        monkeypatch.setattr(CpuForward, name, clocked(getattr(CpuForward, name)))
    label = "share of a corpus in int8 that is spent outside the kernels"
    record(lambda: [(label, ".0%", "at most 15%", [share() for _ in range(5)])])


def test_variants_of_a_protein(record, model):
    rng = random.Random(0)
    unrelated = [rng.choices(RESIDUES, k=100) for _ in range(100)]
    wild = unrelated[0]
    variants = [
        [*wild[:i], rng.choice(RESIDUES.replace(x, "")), *wild[i + 1 :]] for i, x in enumerate(wild)
    ]

    def rows():
        times = [
            seconds(model, lambda x=x: model.embed(x)) for x in (variants, unrelated, variants)
        ]
        label = "100 variants of a protein, against unrelated ones"
        return [(label, ".2f", "1.7", [times[1] / own for own in times[::2]])]

    record(rows)


def test_integer_errors(record, weights):
    def rows():
        validator, found = Validator(weights, read_sample(SAMPLE, 300)), []
        for name in contenders.OURS_INT16, contenders.OURS_INT8:
            backend = contenders.backend_of(name)
            worst = max(check.error.relative for check in validator.check(backend))
            label = f"{backend.precision}'s worst relative error in `validate`"
            found.append((label, ".4f", f"under {RELATIVE_LIMITS[backend.precision]}", [worst]))
        return found

    record(rows)
