"""Measures `mini` against the n-gram baseline, and what precision and state do to it.

    python -m bench.mini NEWS [PAGE]

NEWS has train-*.txt.gz and heldout.txt. With PAGE, the tables are written into it.
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path

import numpy as np

from flash_elmo import Model, load
from flash_elmo.batches import CARRIED_ROWS
from flash_elmo.checkpoints.softmax import Vocabulary
from flash_elmo.checkpoints.sources import read_model
from flash_elmo.checks.tolerance import compare
from flash_elmo.diagnostics import measure
from flash_elmo.diagnostics.exact import Exact
from flash_elmo.formats.text import read_sentences
from flash_elmo.settings import DEFAULT_MODEL

from . import kneser_ney
from .pages import rewrite, table

Text = list[list[str]]
_COMPARED = 500  # sentences whose vectors are compared
_WARM_UP = 10  # sentences of the training text


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(arrays, axis=1)


def precision_rows(text: Text, plain: tuple[float, float]) -> Iterator[list[str]]:
    exact = Exact(read_model(DEFAULT_MODEL), text[:_COMPARED]).fresh
    for precision in ("fp32", "bf16", "int16", "int8"):
        model = load(precision=precision)
        ours = joined(model.embed(text[:_COMPARED]))
        errors = [compare(a, b, precision) for a, b in zip(ours, exact, strict=True)]
        found = plain if precision == "fp32" else model.total_score(text).perplexities()
        yield [
            f"`{precision}`",
            f"{max(error.relative for error in errors):.1e}",
            f"{min(error.mean_cosine for error in errors):.6f}",
            f"{min(error.worst_cosine for error in errors):.6f}",
            *(f"{x:.2f} ({x / y - 1:+.2%})" for x, y in zip(found, plain, strict=True)),
        ]


def state_rows(
    text: Text, perplexities: dict[str, tuple[float, float]], warm: Model
) -> Iterator[list[str]]:
    sample = text[CARRIED_ROWS : CARRIED_ROWS + _COMPARED]
    carried = load(stateful=True).embed(text[:CARRIED_ROWS] + sample)[CARRIED_ROWS:]
    vectors = load().embed(sample), warm.embed(sample), carried
    for (name, both), arrays in zip(perplexities.items(), vectors, strict=True):
        cosines = [
            compare(*(joined([x[-1:, part] for x in some]) for some in (arrays, carried)), "fp32")
            for part in (slice(None), slice(1))
        ]
        yield [name, *(f"{x:.2f}" for x in both), *(f"{x.mean_cosine:.4f}" for x in cosines)]


def main(news: Path, page: Path | None = None) -> None:
    def corpus() -> Iterator[list[str]]:
        return chain.from_iterable(map(read_sentences, sorted(news.glob("train-*.txt.gz"))))

    text = list(filter(None, read_sentences(news / "heldout.txt")))
    zero, warm, carried = load(), load(), load(stateful=True)
    warm.warm_up(list(islice(corpus(), _WARM_UP)))
    with ThreadPoolExecutor() as pool:
        baseline = pool.submit(kneser_ney.perplexity, corpus(), text, Vocabulary(zero.vocabulary))
        totals = {
            "zero": zero.total_score(text),
            "warmed up": warm.total_score(text),
            "carried": carried.total_score(text),
        }
        n_gram, predictions = baseline.result()
    if predictions != totals["zero"].predictions:
        raise RuntimeError("The baseline and the model predicted different numbers of tokens.")
    perplexities = {name: total.perplexities() for name, total in totals.items()}
    plain = perplexities["zero"]

    comparison = table(
        ["held-out perplexity", "forward", "backward"],
        [
            ["Kneser-Ney 5-gram", f"{n_gram:.1f}", ""],
            ["`mini`", f"{plain[0]:.1f} ({1 - plain[0] / n_gram:.1%} lower)", f"{plain[1]:.1f}"],
        ],
    )
    counts = f"{predictions:,} predictions, of which {totals['zero'].unknown:,} are `<UNK>`"
    errors = ["relative error", "mean cosine", "worst cosine"]
    sides = ["forward perplexity", "backward perplexity"]
    precisions = table(["precision", *errors, *sides], precision_rows(text, plain))
    cosines = ["cosine with carried, all tokens", "first token"]
    states = table(["state", *sides, *cosines], state_rows(text, perplexities, warm))
    for section, content in [
        ("perplexity", f"{comparison}\n\nEach is over {counts}.\n"),
        ("state", f"{states}\n"),
        ("precision", f"Measured on {measure.hardware()}.\n\n{precisions}\n"),
    ]:
        rewrite(page, section, content)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
