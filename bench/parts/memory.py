"""Memory

Each figure is the resident memory of a process without torch, for a model of the published size.
A page that several workers share counts once.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import psutil

from bench.rows import Row, Setting

_WORKER = """
import json, sys, flash_elmo
model, options, sentences = json.loads(input())
model = flash_elmo.load(model, **options)
for sentence in sentences:
    model.embed([sentence])
print(flush=True)
sys.stdin.read()
"""


def rows(setting: Setting) -> Iterator[Row]:
    def after_one_call(precision: str) -> float:
        return _megabytes(setting.original, setting.text[1:2], 1, precision=precision, cache_mb=0)[
            0
        ]

    fp32 = after_one_call("fp32")
    yield Row("MB after `load()` and one call, with no cache, in float32", [fp32], ".0f")
    for precision in "int16", "int8":
        label = f"the same in {precision}, as a share of float32's"
        yield Row(label, [after_one_call(precision) / fp32], ".0%")
    first, *further = _megabytes(setting.packed, setting.text[:50], 3, cache_mb=16)
    yield Row("MB of a worker after 50 calls, packed in int8, with a 16 MB cache", [first], ".0f")
    yield Row("MB that each further worker adds", further, ".0f")


def _megabytes(
    model: Path, sentences: list[list[str]], workers: int, **options: object
) -> list[float]:
    """What the first worker holds, and then what each other one holds alone."""
    order, pipe = json.dumps([str(model), options, sentences]), subprocess.PIPE
    with ExitStack() as stack:
        started = []
        for _ in range(workers):
            worker = subprocess.Popen([sys.executable, "-c", _WORKER], stdin=pipe, stdout=pipe)
            stack.enter_context(worker)
            worker.stdin.write(order.encode() + b"\n")
            worker.stdin.flush()
            if not worker.stdout.readline():
                raise RuntimeError("A worker failed.")
            started.append(psutil.Process(worker.pid))
        first, *further = (worker.memory_full_info() for worker in started)
    return [first.rss / 1e6, *(memory.uss / 1e6 for memory in further)]
