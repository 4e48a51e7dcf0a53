"""Keeps one contender's threads from slowing the next."""

import time


def wait_for_idle_cores() -> None:
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.03)
        if time.process_time() - before < 0.003:
            return
    raise RuntimeError("Some thread is still busy, and would spoil the timing.")
