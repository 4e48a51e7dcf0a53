"""Contenders take turns, and each one's best time counts."""

import time
from collections.abc import Callable

from flash_elmo.diagnostics.measure import wait_for_idle_cores

_SHORTEST_TURN = 0.03
_FEWEST_TURNS, _MOST_TURNS = 2, 4


def best_seconds(works: dict[str, Callable[[], object]], enough: float) -> dict[str, float]:
    """A slow contender stops early, once it has been timed for `enough` seconds."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for turn in range(_MOST_TURNS):
        for name, work in works.items():
            if turn < _FEWEST_TURNS or sum(times[name]) < enough:
                times[name] += _turn(work)
    return {name: min(own) for name, own in times.items()}


def _turn(work: Callable[[], object]) -> list[float]:
    wait_for_idle_cores()
    times, spent = [], 0.0
    while spent < _SHORTEST_TURN:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return times
