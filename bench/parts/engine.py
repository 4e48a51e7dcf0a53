"""The engine's own time

`mini` in int8 has the least arithmetic for a token, so it shows most clearly what the work around
the kernels costs. The corpus is one call of `embed` on the whole text, with an empty word cache,
and copying the vectors into place counts as outside the kernels. The short calls are the first 3
and the first 30 tokens of the text's long sentences, in turns, with their words already cached.
"""

import statistics
import time
from collections.abc import Iterator
from functools import partial

from bench.rows import Row, Setting, seconds
from flash_elmo import Model, load
from flash_elmo.profiling import kernel_times


def rows(setting: Setting) -> Iterator[Row]:
    model, repeat = load(precision="int8", softmax=False), 2 * setting.repeat + 1
    text = setting.text[:50] if setting.quick else setting.text
    model.embed(text)
    for pool, name in (None, "a corpus"), ("mean", "a pooled corpus"):
        shares = [_share_outside(model, text, pool) for _ in range(repeat)]
        yield Row(f"share of the time of {name} that is spent outside the kernels", shares, ".0%")
    long = [sentence for sentence in setting.text if len(sentence) >= 30][:100]
    turns = [[_call_seconds(model, long, tokens) for tokens in (3, 30)] for _ in range(repeat)]
    yield Row("a call with 3 tokens, as a share of one with 30", [a / b for a, b in turns], ".0%")
    yield Row("milliseconds for a call with 3 tokens", [1000 * short for short, _ in turns])


def _share_outside(model: Model, text: list[list[str]], pool: str | None) -> float:
    model.clear_cache()
    with kernel_times() as inside:
        taken = seconds(partial(model.embed, text, pool=pool))
    return 1 - sum(inside.values()) / taken


def _call_seconds(model: Model, sentences: list[list[str]], tokens: int) -> float:
    times = []
    for sentence in sentences:
        start = time.perf_counter()
        model.embed([sentence[:tokens]])
        times.append(time.perf_counter() - start)
    return statistics.median(times)
