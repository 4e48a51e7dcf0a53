"""Shared cores, many callers and shared steps

Each figure is for `load()` at the published size, in float32.
"""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from bench.rows import Row, Setting, time_ratios
from flash_elmo import Model, load
from flash_elmo.diagnostics.bench.contenders import Batch, Loaded
from flash_elmo.diagnostics.bench.worker import Worker
from flash_elmo.threads import count

_RESIDUES = "ACDEFGHIKLMNPQRSTVWY"


def rows(setting: Setting) -> Iterator[Row]:
    text, repeat = setting.text[:: 200 if setting.quick else 20], min(2, setting.repeat)
    model = load(setting.original)
    with ThreadPoolExecutor(32) as pool:
        ratios = time_ratios(
            partial(model.embed, text),
            lambda: list(pool.map(model.embed, ([sentence] for sentence in text))),
            repeat,
            before=model.clear_cache,
        )
    yield Row("speed of 32 callers with a sentence a call, against one call", ratios, ".0%")
    yield Row(
        "seconds for a one-word call beside a long one",
        _waits(model, text),
    )

    rng, size = random.Random(0), 8 if setting.quick else 50
    unrelated = [rng.choices(_RESIDUES, k=size) for _ in range(size)]
    wild = unrelated[0]
    variants = [
        [*wild[:i], rng.choice(_RESIDUES.replace(old, "")), *wild[i + 1 :]]
        for i, old in enumerate(wild)
    ]
    ratios = time_ratios(partial(model.embed, unrelated), partial(model.embed, variants), 1)
    yield Row(f"{size} one-residue variants of a protein, times as fast as unrelated ones", ratios)
    yield from _two_processes(setting, text[::3], repeat)


def _waits(model: Model, text: Batch) -> list[float]:
    waits: list[float] = []
    model.clear_cache()
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(model.embed, text)
        while not (waits and long.done()):
            time.sleep(0.2)
            start = time.perf_counter()
            model.embed([[f"word{len(waits)}"]])
            waits.append(time.perf_counter() - start)
    return waits


def _two_processes(setting: Setting, text: Batch, repeat: int) -> Iterator[Row]:
    make = partial(Loaded, str(setting.original), "cpu", "fp32")
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        greedy, modest = (
            [stack.enter_context(Worker(make, threads)) for _ in range(2)]
            for threads in (count(), max(1, count() // 2))
        )
        for worker in greedy + modest:
            worker.wait_until_made()

        def speed(pair: list[Worker], calls: list[Batch]) -> float:
            turns = pool.map(lambda worker: worker.call("turn", calls), pair)
            return sum(1 / sum(turn.call_seconds) for turn in turns)

        for way, calls in ("one call", [text]), ("a sentence a call", [[x] for x in text[::4]]):
            ratios = [speed(greedy, calls) / speed(modest, calls) for _ in range(repeat)]
            label = f"speed of two processes that each take every core, against half each, {way}"
            yield Row(label, ratios, ".0%")
