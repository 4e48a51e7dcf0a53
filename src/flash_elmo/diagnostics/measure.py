"""For benchmarks: what this machine can do at best, and how much work a text really needs."""

import platform
import re
import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np

from .. import threads
from ..backends import cpu
from ..backends.cpu.backward import CpuBackend
from ..characters import TokenLists
from ..weights import Weights


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", info.read_text() if info.exists() else "", re.M))
    name = fields.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in fields:  # virtual machines often hide the rest of the name
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    return f"{name}, {cpu.targets()[0]} kernels, {threads.count()} threads"


def peak_flops(precision: str) -> float:
    """Operations a second, two to a multiply-add, in a loop that touches no memory."""
    launcher = CpuBackend(cpu.targets()[0], precision).launcher()
    return 2 * _rate(lambda: launcher.multiply_adds(precision, 30_000_000))


def read_bandwidth() -> float:
    """Bytes a second from main memory, with the best number of streams for each thread."""
    launcher = CpuBackend(cpu.targets()[0], "fp32").launcher()
    memory = np.ones(1 << 28, np.float32)
    return max(_rate(lambda n=n: launcher.read_bytes(memory, n)) for n in (1, 2, 4, 8))  # type: ignore[misc]


def _rate(work: Callable[[], float]) -> float:
    start = time.perf_counter()
    return work() / (time.perf_counter() - start)


def _weights_per_word_and_token(weights: Weights) -> tuple[int, int, int]:
    """How many weights serve a word, a token's input to the upper layers, and a token's steps."""
    encoder, layers = weights.encoder, weights.stack.layers
    word = encoder.projection.weight.size + sum(2 * x.carry.size for x in encoder.highways)
    inputs = [sum(cell.input.size for cell in cells) for cells in layers]
    steps = sum(cell.recurrent.size + cell.projection.size for cell in chain(*layers))
    return word + inputs[0], sum(inputs[1:]), steps


def needed_flops(weights: Weights, sentences: TokenLists) -> int:
    """Each distinct word and each shared step once, and none for padding or sentence marks."""
    word, inputs, steps = _weights_per_word_and_token(weights)
    window = sum(weight.size for weight, _ in weights.encoder.conv.filters)
    tokens, longest = list(chain(*sentences)), weights.encoder.max_characters
    words = sum(word + window * min(len(w.encode()) + 2, longest) for w in set(tokens))
    both = _distinct_steps(sentences) + _distinct_steps([sentence[::-1] for sentence in sentences])
    return 2 * words + both * (inputs + steps)


def _distinct_steps(sentences: TokenLists) -> int:
    """How many different beginnings the sentences have."""
    seen: dict[tuple[int, str], int] = {}
    for sentence in sentences:
        before = -1
        for token in sentence:
            before = seen.setdefault((before, token), len(seen))
    return len(seen)


def needed_bytes(weights: Weights, sentences: TokenLists) -> int:
    """The float32 weights read one sentence at a time. A word's are needed only if it is new."""
    word, inputs, steps = _weights_per_word_and_token(weights)
    seen: set[str] = set()
    total = 0
    for sentence in filter(None, sentences):
        total += inputs + steps * len(sentence) + (0 if seen.issuperset(sentence) else word)
        seen.update(sentence)
    return 4 * total
