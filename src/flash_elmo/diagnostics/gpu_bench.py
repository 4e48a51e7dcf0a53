"""The LSTM layers on a GPU against cuDNN and plain torch, as a report in Markdown."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice

import torch
from torch import Tensor

from ..backends.base import Backend
from ..characters import TokenLists, speller
from ..checks import self_check
from ..checks.tolerance import compare
from ..engine.sentences import Sentences, from_tokens
from ..engine.stack import Stack
from ..tensors import as_tensors
from ..weights import Weights
from .gpu_peers import DTYPES, Cudnn, PlainTorch, Run, torch_precision

_BATCHES = {1: 16, 64: 4}  # of each size
_PASSES = 5
_COLUMNS = "precision", "tuned", "batch", "ms", "spread", "over cuDNN", "over plain torch", "error"
_METHOD = """
Each time is that of the LSTM layers on one batch, as the median of five passes. Each ratio says
how many times faster flash-elmo is. cuDNN clips neither the cell nor the projection, so it is
inexact. It runs the faster of padded and packed batches, and runs fp16 beside bf16. Plain torch
replays a CUDA graph of each batch. The error is flash-elmo's relative error against float64."""


def report(backends: Sequence[Backend], weights: Weights, text: TokenLists) -> Iterator[str]:
    """Its lines, as they are measured."""
    import triton  # Only now, because `passes` also times a CPU.

    from ..backends.triton import TritonBackend, tuned

    assert isinstance(backends[0], TritonBackend)
    gpu = backends[0].gpu
    name, (major, minor), multiprocessors = gpu.chip()
    yield f"{name} (sm_{major}{minor}, {multiprocessors} multiprocessors),"
    versions = torch.__version__, triton.__version__, torch.backends.cudnn.version()
    yield "torch {}, Triton {}, cuDNN {}\n".format(*versions)
    yield _row(*_COLUMNS)
    yield _row("---", "---", *["--:"] * (len(_COLUMNS) - 2))
    weights = as_tensors(weights, gpu.device)
    batches = _word_vectors(backends[0], weights, text)
    timed = partial(_fastest, gpu.wait)
    for backend in backends:
        self_check.verify(backend)
        precision, stack = backend.precision, backend.engine(weights).stack
        is_tuned = "yes" if tuned.load(gpu, precision) else "no"
        plain = PlainTorch(weights.stack, DTYPES[precision])
        cudnn = Cudnn(weights.stack, precision).ways()
        for size, some in batches.items():
            ours, spread = timed([partial(_prepare, stack)], some)
            with torch.no_grad(), torch_precision(precision):
                ratios = [
                    f"{timed(ways, some)[0] / ours:.2f}" if ways else "not run"
                    for ways in (cudnn, [plain.prepare])
                ]
            exact = PlainTorch(weights.stack, torch.float64).top_layer(some[0])
            error = compare(_prepare(stack, some[0])()[0][-1], exact, precision).relative
            figures = f"{ours:.3f}", f"{spread:.0%}", *ratios, f"{error:.1e}"
            yield _row(precision, is_tuned, str(size), *figures)
    yield _METHOD


def passes(wait: Callable[[], None], runs: list[Run]) -> tuple[float, float]:
    """A run's milliseconds, host included, and their spread over passes after one to warm up."""
    times = []
    for _ in range(1 + _PASSES):
        wait()
        start = time.perf_counter()
        for run in runs:
            run()
            wait()
        times.append((time.perf_counter() - start) / len(runs) * 1000)
    median = statistics.median(times[1:])
    return median, (max(times[1:]) - min(times[1:])) / median


def _fastest(
    wait: Callable[[], None],
    ways: Sequence[Callable[[list[Tensor]], Run]],
    batches: list[list[Tensor]],
) -> tuple[float, float]:
    return min(passes(wait, [prepare(batch) for batch in batches]) for prepare in ways)


def _word_vectors(
    backend: Backend, weights: Weights, text: TokenLists
) -> dict[int, list[list[Tensor]]]:
    """Successive batches of the text, unsorted. Every token then counts as a distinct word."""
    encoder = backend.encoder(weights.encoder)

    def vectors(batch: TokenLists) -> list[Tensor]:
        words, sentences = from_tokens(batch, speller(weights.encoder))
        tokens, lengths = sentences.marked()
        return list(encoder(words)[torch.from_numpy(tokens)].split(lengths.tolist()))

    sentences = cycle(text)
    return {
        size: [vectors(list(islice(sentences, size))) for _ in range(count)]
        for size, count in _BATCHES.items()
    }


def _prepare(stack: Stack, sentences: list[Tensor]) -> Run:
    batch = torch.cat(sentences), Sentences.in_order(map(len, sentences))
    return partial(stack.run, *batch, stack.zero, False)


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
