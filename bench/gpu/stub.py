"""Measures the host's work for a GPU, with a stub in place of the device. host.py runs this.

No kernel runs, and the clock stops while torch does what the GPU would. So the time leaves out
what each submission costs in CUDA's driver, and the submissions are counted apart.

This uses only names that version 0.1 has too, so that it can measure both.
"""

import json
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import flash_elmo
from flash_elmo.backends.triton import cuda

from .placement import CUDA, Placement, is_new, simulated_cuda

_ALLOCATES = {"empty", "empty_like", "new_empty"}


class Meter(Placement):
    def __init__(self) -> None:
        super().__init__()
        self._stopped = 0.0  # seconds for which the host's clock has stood still
        self.origins: list[str] | None = None  # of each submission, when they are wanted

    def host_clock(self) -> float:
        return time.perf_counter() - self._stopped

    def count(self, name: str) -> None:
        if self.origins is not None:
            own = [x for x in traceback.extract_stack() if "flash_elmo" in Path(x.filename).parts]
            callers = (f"{Path(x.filename).name}:{x.name}" for x in reversed(own[-3:]))
            self.origins.append(f"{name} < {' < '.join(callers)}")

    def __torch_function__(self, *call: Any, **named: Any) -> Any:
        start = time.perf_counter()
        try:
            return super().__torch_function__(*call, **named)
        finally:
            self._stopped += time.perf_counter() - start

    def on_host(self, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = work()
        self._stopped -= time.perf_counter() - start
        return result

    def submit(self, name: str, work: Callable[[], Any], may_be_free: bool = False) -> Any:
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
        if name in _ALLOCATES:
            return result.zero_()  # No kernel will fill it, and a NaN could change the host's path.
        if may_be_free and not is_new(result):
            self._stopped -= seconds
        else:
            self.count(name)
        return result

    def filled_unpinned(self, x: Tensor) -> None:
        """Write as many bytes to fresh memory, which is the least that such a copy costs."""
        self.on_host(lambda: torch.zeros_like(x))


class StubGpu(cuda.Gpu):
    def __init__(self, meter: Meter) -> None:
        super().__init__(CUDA)
        self._meter = meter

    def chip(self) -> cuda.Chip:
        return cuda.Chip("Stub", (9, 0), 132)

    def launch(self, kernel: Any, *_: Any, **__: Any) -> None:
        self._meter.count(kernel.__name__)

    def stream(self) -> int:
        return 0

    def wait(self) -> None:
        self._meter.waited()

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        return lambda: self._meter.count("replay")


def stubbed(meter: Meter) -> ExitStack:
    """Inside this block, `load(..., "cuda")` runs on the stub. Its vectors mean nothing."""
    import flash_elmo.model
    from flash_elmo import backends

    # In version 0.1, the first-use check is part of the engine.
    checks = "checks" if Path(flash_elmo.__file__).with_name("checks").is_dir() else "engine"
    stack = ExitStack()
    stack.enter_context(simulated_cuda(meter))
    gpu = StubGpu(meter)
    for patch in [
        mock.patch.object(cuda, "Gpu", lambda _: gpu),
        mock.patch.object(backends, "gpu_obstacle", lambda *_: None),
        mock.patch(f"flash_elmo.{checks}.self_check.verify", lambda *_, **__: None),
    ]:
        stack.enter_context(patch)
    stack.callback(backends._triton_backend.cache_clear)
    return stack


def submissions_of(meter: Meter, call: Callable[[], object]) -> list[str]:
    """Where each submission comes from, once the call's graphs have been captured."""
    call()
    origins = meter.origins = []
    call()
    meter.origins = None
    return origins


def measure(checkpoint: str, sentences: list[list[str]], repeats: int) -> dict[str, Any]:
    meter, tokens = Meter(), sum(map(len, sentences))
    typical = sorted(sentences, key=len)[len(sentences) // 2]

    def seconds(call: Callable[[], object], repeats: int) -> float:
        times = []
        for _ in range(1 + repeats):
            start = meter.host_clock()
            call()
            times.append(meter.host_clock() - start)
        return statistics.median(times[1:])

    with stubbed(meter):
        model = flash_elmo.load(checkpoint, "cuda", precision="fp16")
        return {
            "pooled": seconds(lambda: model.embed(sentences, "average", "mean"), repeats) / tokens,
            "whole": seconds(lambda: model.embed(sentences), repeats) / tokens,
            "sentence": seconds(lambda: model.embed([typical]), 10 * repeats),
            "length": len(typical),
            "submissions": submissions_of(meter, lambda: model.embed([typical])),
        }


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps(measure(**json.load(sys.stdin))))
