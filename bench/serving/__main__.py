"""Load-test examples/serve.py under gunicorn, on Linux: `python -m bench.serving MODEL`."""

import argparse
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from statistics import mean, quantiles

import psutil

from flash_elmo.diagnostics.measure import hardware
from flash_elmo.diagnostics.synthetic import synthetic_text
from flash_elmo.formats.text import read_sentences

from ..pages import rewrite, table
from .servers import Server, serving

CLIENTS = 32
CACHE_MB = 16
HEADER = [
    "workers",
    "cold start, s",
    "PSS of all, MB",
    "PSS a worker, MB",
    "USS a worker, MB",
    "requests a second",
    "median, ms",
    "99th percentile, ms",
]


def request_seconds(server: Server, text: str) -> float:
    start = time.perf_counter()
    status, answer = server.ask("/embed", {"texts": [text]})
    if status != 200:
        raise RuntimeError(f"The service answered {status}: {answer!r}")
    return time.perf_counter() - start


def under_load(server: Server, texts: Iterator[str], seconds: float) -> tuple[float, list[float]]:
    """Requests a second, and each one's time. A client sends its next as soon as it is answered."""

    def client(_: int) -> list[float]:
        times = []
        while time.perf_counter() < start + seconds:
            times.append(request_seconds(server, next(texts)))
        return times

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        times = [each for own in pool.map(client, range(CLIENTS)) for each in own]
    return len(times) / (time.perf_counter() - start), times


def measure(model: str, workers: int, preload: bool, texts: list[str], seconds: float) -> list[str]:
    flags = ["--worker-class=asgi", f"--workers={workers}", *["--preload"] * preload]
    settings, start = {"ELMO_MODEL": model, "ELMO_CACHE_MB": str(CACHE_MB)}, time.perf_counter()
    with serving("gunicorn", "serve:app", *flags, **settings) as server:
        request_seconds(server, texts[0])
        cold, master = time.perf_counter() - start, psutil.Process(server.pid)
        while any(worker.cpu_percent(0.2) > 10 for worker in master.children()):
            pass  # another worker is still starting
        rate, times = under_load(server, cycle(texts), seconds)
        own = [worker.memory_full_info() for worker in master.children()]
        total = master.memory_full_info().pss + sum(x.pss for x in own)
    sizes = total, mean(x.pss for x in own), mean(x.uss for x in own)
    percentiles = quantiles(times, n=100, method="inclusive")
    figures = *(size / 1e6 for size in sizes), rate, 1e3 * percentiles[49], 1e3 * percentiles[98]
    return [f"{workers}{', preloaded' * preload}", f"{cold:.1f}", *(f"{x:,.0f}" for x in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.serving", description=__doc__)
    add = parser.add_argument
    add("model", type=Path, help="a packed model, or a model's folder")
    add("--text", type=Path, help="one sentence a line (default: made-up text)")
    add("--workers", type=int, nargs="+", default=[1, 2, 4], help="the last is also preloaded")
    add("--seconds", type=float, default=10, help="of load for each row (default: 10)")
    add("--page", type=Path, help="the page whose table to rewrite")
    args = parser.parse_args()
    sentences = filter(None, read_sentences(args.text)) if args.text else synthetic_text(2001)
    model, texts = str(args.model.resolve(strict=True)), list(map(" ".join, sentences))
    cases = [*((count, False) for count in args.workers), (args.workers[-1], True)]
    rows = [measure(model, *case, texts, args.seconds) for case in cases]
    source = f"{args.text.resolve().parent.name}/{args.text.name}" if args.text else "made-up text"
    about = (
        f"These figures are for `{args.model.name}`, with {args.seconds:g} seconds of {source} for "
        f"each row.\nThey were measured on {hardware()}."
    )
    rewrite(args.page, "results", f"{about}\n\n{table(HEADER, rows)}\n")


if __name__ == "__main__":
    main()
