"""Times each contender at each number of threads and each batch size, as they take turns."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ... import backends, threads
from ...checkpoints.sources import read_model
from ...checks.tolerance import Error, compare
from ...progress import Progress
from .. import facts
from . import arithmetic, workloads
from .contenders import OUR_MODULE, OURS, Batch, Contender, Turn
from .lineup import FP32_KERNELS, Lineup, installed_version, line_up
from .worker import InProcess, Worker
from .workloads import ALL, BatchSize

Result = dict[str, Any]  # of plain values, as `--json` prints it

_LIBRARIES = "numpy", "torch", "allennlp", "onnxruntime"
_PERCENTILES = 50, 90, 99
_KERNELS_OF_STAGES = {
    "character_encoder": ("char_conv", "highway", "linear"),
    "input_products": ("input_product",),
    "lstm_steps": ("lstm",),
}


@dataclass
class Plan:
    model: str
    text: Batch
    reading_seconds: float  # the time that it took to read and tokenise the text
    device: str
    precisions: list[str]  # none for the usual ones
    threads: list[int]  # none for the kernels' own number
    batch_sizes: list[BatchSize]
    repeat: int


def run(plan: Plan) -> dict[str, Any]:
    """The report, of plain values."""
    if plan.device.startswith("cpu:"):
        plan = replace(plan, device="cpu")
    _require_kernels(plan)
    counts = _thread_counts(plan)
    with tempfile.TemporaryDirectory(prefix="flash-elmo-bench-") as folder:
        checked = workloads.checked_sentences(plan.text)
        lineup = line_up(plan.model, plan.device, plan.precisions, checked, Path(folder))
        rounds = len(counts) * len(plan.batch_sizes) * plan.repeat
        with Progress.on_terminal("rounds", rounds) as bar:
            sweep = _Sweep(plan, lineup, bar)
            for count in counts:
                sweep.measure(count)
    versions = {name: installed_version(name) for name in _LIBRARIES}
    report = {
        "info": facts.about(sweep.info, plan.model, lineup.model_sha256),
        "libraries": {name: version for name, version in versions.items() if version},
        "text": {"sentences": len(plan.text), "tokens": workloads.count_tokens([plan.text])},
        "repeat": plan.repeat,
        "error_against": lineup.exact_source,
        "results": sweep.results,
        "bare_products": sweep.bare_products,
        "notes": lineup.notes,
    }
    if plan.device != "cpu":
        precisions = [x.precision for x in lineup.contenders if x.name == OURS]
        report["cudnn"] = _against_cudnn(plan, precisions)
    return report


def _require_kernels(plan: Plan) -> None:
    """Where there are none, `load` would fall back on the reference, and that would be timed."""
    device = plan.device if plan.device == "cpu" else backends.usable_device(plan.device)
    for precision in plan.precisions or ["fp32"]:
        if not backends.available(device, precision, beside_torch=False):
            raise ValueError(f"There are no {precision} kernels to measure on {plan.device}.")


def _against_cudnn(plan: Plan, precisions: list[str]) -> str:
    """The LSTM layers alone, as Markdown."""
    from .. import gpu_bench  # This needs Triton.

    device = backends.usable_device(plan.device)
    kernels = [backends.available(device, precision)[0] for precision in precisions]
    return "\n".join(gpu_bench.report(kernels, read_model(plan.model), plan.text))


def _thread_counts(plan: Plan) -> list[int]:
    if plan.device != "cpu":
        if plan.threads:
            raise ValueError("--threads is for a CPU, and has no effect on a GPU's kernels.")
        import torch

        return [torch.get_num_threads()]
    if plan.threads and max(plan.threads) > threads.cores():
        raise ValueError(
            f"--threads asks for {max(plan.threads)}, but this process may use only "
            f"{threads.cores()} cores, and the kernels never start more threads than that."
        )
    return plan.threads or [threads.count()]


class _Sweep:
    def __init__(self, plan: Plan, lineup: Lineup, bar: Progress) -> None:
        self._plan, self._lineup, self._bar = plan, lineup, bar
        self._on_cpu = plan.device == "cpu"
        self._workers: dict[Contender, Worker | InProcess] = {}
        self.info: dict[str, Any] = {}
        self.results: list[Result] = []
        self.bare_products: list[dict[str, Any]] = []

    def measure(self, count: int) -> None:
        """Everything that runs on this number of threads, in new processes."""
        start = Worker if self._on_cpu else InProcess
        with ExitStack() as stack:
            self._workers = {
                contender: stack.enter_context(start(contender.make, count))
                for contender in self._lineup.contenders
            }
            for contender, worker in list(self._workers.items()):
                with self._failure_named(contender):
                    worker.wait_until_made()
            # The smallest batches go first, so that each peak of memory is that batch size's own.
            for size in sorted(self._plan.batch_sizes, key=lambda x: np.inf if x == ALL else x):
                self._take_turns(count, size)
        if self._on_cpu:
            with Worker(arithmetic.BareProduct, count) as worker:
                worker.wait_until_made()
                self.bare_products.append({"threads": count, "gflops": worker.call("rates")})

    def _take_turns(self, count: int, size: BatchSize) -> None:
        errors = {}
        for contender in list(self._workers):
            if size != ALL or contender.name != OUR_MODULE:  # A corpus is `load()`'s work.
                with self._failure_named(contender):
                    errors[contender] = self._checked(contender, size)
        calls = {
            x: workloads.timed_calls(self._plan.text, size, x.takes_any_amount) for x in errors
        }
        turns: dict[Contender, list[Turn]] = {contender: [] for contender in errors}
        for _ in range(self._plan.repeat):
            for contender in list(turns):
                if contender in self._workers:
                    with self._failure_named(contender):
                        turn = self._workers[contender].call("turn", calls[contender])
                        turns[contender].append(turn)
            self._bar.advance()
        self.info = self.info or next(
            worker.call("info") for x, worker in self._workers.items() if x.name == OURS
        )
        for contender, error in errors.items():
            if contender in self._workers:
                result = {"contender": contender.name, "precision": contender.precision}
                self.results.append(
                    result
                    | {"threads": count, "batch": size}
                    | self._figures(contender, size, calls[contender], turns[contender])
                    | {"error": error and facts.error_numbers(error)}
                )

    def _checked(self, contender: Contender, size: BatchSize) -> Error | None:
        """The contender's error on a few sentences, which also warm it up."""
        calls = workloads.batches(workloads.checked_sentences(self._plan.text), size)
        vectors, exact = self._workers[contender].call("vectors", calls), self._lineup.exact
        is_yardstick = self._lineup.exact_source == FP32_KERNELS and contender[:2] == (OURS, "fp32")
        if exact is None or is_yardstick:
            return None
        if len(vectors) < len(exact):
            exact = exact.mean(axis=0, keepdims=True)
        error = compare(vectors, exact, contender.precision)
        # A reduced precision's error is one of the results. In float32, the vectors must agree.
        if contender.precision == "fp32" and not error.ok:
            raise RuntimeError(
                f"its vectors are not those of {self._lineup.exact_source}: {error}."
            )
        return error

    def _figures(
        self, contender: Contender, size: BatchSize, calls: list[Batch], turns: list[Turn]
    ) -> Result:
        tokens, seconds = workloads.count_tokens(calls), [sum(x.call_seconds) for x in turns]
        figures: Result = {
            "tokens": tokens,
            "tokens_per_second": [tokens / each for each in seconds],
            "peak_mb": turns[-1].peak_bytes / 1e6 if self._on_cpu else None,
        }
        if size == 1:
            waits = np.percentile(list(chain(*(x.call_seconds for x in turns))), _PERCENTILES)
            figures["latency_ms"] = {
                f"p{p}": 1e3 * float(wait) for p, wait in zip(_PERCENTILES, waits, strict=True)
            }
        if contender.name == OURS and self._on_cpu:
            figures["seconds"] = self._stages(tokens, turns)
            flops = arithmetic.needed_flops(self.info, calls)
            figures["gflops"] = flops / float(np.median(seconds)) / 1e9
        return figures

    def _stages(self, tokens: int, turns: list[Turn]) -> dict[str, float]:
        """Where the time of a mean turn goes. Reading is charged by the token."""
        kernels: Counter[str] = Counter()
        for turn in turns:
            kernels.update(turn.kernel_seconds)
        inside = {
            stage: sum(kernels[name] for name in names) / len(turns)
            for stage, names in _KERNELS_OF_STAGES.items()
        }
        whole = sum(sum(turn.call_seconds) for turn in turns) / len(turns)
        reading = self._plan.reading_seconds * tokens / workloads.count_tokens([self._plan.text])
        return {"reading": reading, **inside, "outside_kernels": whole - sum(inside.values())}

    @contextmanager
    def _failure_named(self, contender: Contender) -> Iterator[None]:
        """A rival that fails is left out from here on. A failure of ours ends the run."""
        try:
            yield
        except RuntimeError as error:
            if contender.is_ours:
                raise RuntimeError(
                    f"{contender.name} failed in {contender.precision}: {error}"
                ) from error
            self._lineup.notes.append(f"{contender.name} is left out: {str(error).splitlines()[0]}")
            self._lineup.contenders.remove(contender)
            del self._workers[contender]
