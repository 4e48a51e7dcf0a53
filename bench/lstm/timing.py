"""Contenders take turns, and each one's best turn counts."""

import time
from collections.abc import Callable

from ..idle import wait_for_idle_cores

_SHORTEST_TURN = 0.1


def best_seconds(works: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            wait_for_idle_cores()
            start, count = time.perf_counter(), 0
            while (spent := time.perf_counter() - start) < _SHORTEST_TURN:
                work()
                count += 1
            times[name].append(spent / count)
    return {name: min(own) for name, own in times.items()}
