"""The text, and the calls that are timed on it for each batch size."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ...formats.inputs import Input
from ..sample import first_tokens
from ..synthetic import synthetic_text
from .contenders import Batch

ALL: Literal["all"] = "all"  # the batch size that stands for the whole text in one call
BatchSize = int | Literal["all"]
SORTED_BATCH = 32

# Small calls are slow, above all in AllenNLP, so a turn reads only these shares of the text.
_SHARE_FOR_SENTENCES, _SHARE_FOR_BATCHES = 1 / 16, 1 / 4
_CHECKED_SENTENCES, _CHECKED_TOKENS = 8, 12


def read_text(source: Input | None, max_tokens: int) -> tuple[Batch, float]:
    """The first tokens of a file or of a made-up text, and the seconds that reading them took."""
    if source is None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "made-up.txt")
            sentences = synthetic_text(10 + max_tokens // 8)
            path.write_text("".join(" ".join(x) + "\n" for x in sentences), encoding="utf-8")
            return read_text(Input(path, "text"), max_tokens)
    # What a job pays only once is not timed: loading the tokeniser, and looking for raw text.
    source.tokenizer("It's warm.")
    if source.path.is_file():  # A pipe cannot be read twice.
        next(source.sentences(), None)
        source = replace(source, refuse_raw=False)
    start = time.perf_counter()
    return first_tokens(source, max_tokens), time.perf_counter() - start


def batches(text: Batch, size: BatchSize) -> list[Batch]:
    step = len(text) if size == ALL else size
    return [text[start : start + step] for start in range(0, len(text), step)]


def timed_calls(text: Batch, size: BatchSize, takes_any_amount: bool = True) -> list[Batch]:
    """Some of the text's batches, in its own order, or else all of the text."""
    if size == ALL:
        # Sorting spares a contender most of its padding, so it is the best way to give it a corpus.
        return [text] if takes_any_amount else batches(sorted(text, key=len), SORTED_BATCH)
    whole = [batch for batch in batches(text, size) if len(batch) == size] or [text]
    share = _SHARE_FOR_SENTENCES if size == 1 else _SHARE_FOR_BATCHES
    count = max(1, round(share * len(whole)))
    # A batch's cost follows its longest sentence, so the sample is spread evenly over that length.
    ranked = sorted(range(len(whole)), key=lambda i: max(map(len, whole[i])))
    chosen = (ranked[(2 * k + 1) * len(ranked) // (2 * count)] for k in range(count))
    return [whole[i] for i in sorted(chosen)]


def checked_sentences(text: Batch) -> Batch:
    """The few on which each contender's vectors are compared with the exact ones."""
    spread = text[:: max(1, len(text) // _CHECKED_SENTENCES)][:_CHECKED_SENTENCES]
    return [sentence[:_CHECKED_TOKENS] for sentence in spread]


def count_tokens(calls: list[Batch]) -> int:
    return sum(len(sentence) for batch in calls for sentence in batch)
