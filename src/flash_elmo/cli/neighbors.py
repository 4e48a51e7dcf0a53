"""Find the nearest uses of a word in context, or the most similar sentences or proteins."""

from __future__ import annotations

import argparse
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..files.lines import Record, name_of
from ..formats.fasta import entries
from ..formats.inputs import Input
from ..formats.stored import description_of, is_stored, read_stored
from ..formats.writer import Description
from ..layout import Layout
from ..progress import Progress
from ..settings import DEFAULT_MODEL
from ..text.chosen import ChosenWords
from ..text.tokens import stored_version
from .arguments import (
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    further_input,
    input_of,
    layers,
    positive,
    tokenizer,
    warm_up_sentences,
)
from .terminal import shown

if TYPE_CHECKING:
    from ..model import Model
    from ..neighbors import Point


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "corpus", type=Path, help="a file, - for standard input, or an output of `embed`"
    )
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--in", dest="sentence", help="the sentence or protein to compare with")
    add("--queries", type=Path, metavar="FILE", help="compare with each record of this file")
    add = parser.add_argument
    add("--word", help="compare the uses of this word, in any letter case")
    add("--top", type=positive, default=10, help="how many to show (default: 10)")
    add(
        "--layers",
        type=layers,
        help="all, top, average, or one layer's number from 0 (default: average)",
    )
    add_model_arguments(parser)
    parser.set_defaults(model=None)  # so that stored vectors can name theirs
    add_warm_up_argument(parser)
    add_input_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..model import load
    from ..neighbors import embedded_points, nearest, stored_points

    stored = description_of(args.corpus) if is_stored(args.corpus) else {}
    if stored:
        _follow(args, stored)
    corpus = None if stored else input_of(args, args.corpus, shares_flags=bool(args.queries))
    is_protein = (corpus.kind() if corpus else stored["input_format"]) == "fasta"
    word = None if args.word is None else ChosenWords([args.word])
    records, chosen = _queries(args, is_protein), args.layers or "average"
    model = load(
        args.model or DEFAULT_MODEL,
        args.device,
        precision=args.precision,
        softmax=False,
        sha256=bool(stored),
    )
    if stored and model.sha256 != stored["model_sha256"]:
        raise ValueError(
            f"{args.corpus} was made by another model than {args.model or DEFAULT_MODEL} is now. "
            f"Give --model the one that was called {stored['model']}."
        )
    wanted = Layout(chosen, "mean", "float32", *model.shape)
    _warm_up(model, args, stored)
    queries = _first_points(model, records, args.word, wanted)
    with Progress.on_terminal("records") as progress:
        if corpus:
            points = embedded_points(model.embed_each, _named(corpus), word, wanted, progress)
        else:
            layout = Layout(stored["layers"], stored["pool"], stored["dtype"], *model.shape)
            rows = progress.over(read_stored(args.corpus, stored))
            points = stored_points(rows, word, layout, chosen)
        found = nearest(queries, points, args.top)
    if word and corpus and not corpus.language:
        word.warn_of_missed()
    if not found[0]:
        missing = "tokens" if args.word is None else f"token {args.word!r}"
        raise ValueError(f"{name_of(args.corpus)} has no {missing}.")
    for query, neighbors in zip(queries, found, strict=True):
        for cosine, point in neighbors:
            marked = [f"[{x}]" if i == point.place else x for i, x in enumerate(point.tokens or ())]
            text = ("" if is_protein else " ").join(marked)
            columns = [query.key] * bool(args.queries) + [f"{cosine:.4f}", point.key, text]
            print(*map(shown, columns), sep="\t")
    return 0


def _follow(args: argparse.Namespace, stored: Description) -> None:
    """Make the queries' vectors as the stored ones were made."""
    if args.model is None and "://" not in stored["model"]:  # a file must not choose a URL
        args.model = stored["model"]
    if stored["tokenize"] != "none":
        args.tokenize, args.language = True, args.language or stored["tokenize"]
        args.tokenizer_version = stored_version(stored, args.corpus)
    if stored["layers"] != "all":
        if args.layers not in (None, stored["layers"]):
            raise ValueError(f"{args.corpus} has only --layers {stored['layers']}.")
        args.layers = stored["layers"]
    if stored["pool"] != "none" and args.word is not None:
        raise ValueError(f"{args.corpus} is pooled, so it has no vectors for --word.")
    if "words" in stored and not ChosenWords(stored["words"].split()).places([args.word or ""]):
        raise ValueError(
            f"{args.corpus} has only some words. Give --word one of: {stored['words']}"
        )


def _warm_up(model: Model, args: argparse.Namespace, stored: Description) -> None:
    given, earlier = warm_up_sentences(args), json.loads(stored.get("warm_up", "[]"))
    if stored and args.warm_up and given != earlier:
        raise ValueError(f"{args.corpus} was not made with this warm-up. Leave out --warm-up.")
    if given or earlier:
        model.warm_up(given or earlier)


def _queries(args: argparse.Namespace, is_protein: bool) -> list[Record]:
    if args.queries:
        return list(_named(further_input(args, args.queries)))
    if is_protein:
        lines = enumerate(f">\n{args.sentence}".splitlines())
        tokens = [x for *_, residues in entries(Path("--in"), lines) for x in residues]
    else:
        tokens = tokenizer(args)(args.sentence)
    if not tokens:
        raise ValueError("--in has no tokens.")
    if args.word is not None and not ChosenWords([args.word]).places(tokens):
        raise ValueError(
            f"{args.word!r} is not a token of --in. Put spaces around it, or add --tokenize."
        )
    return [Record("", tokens)]


def _first_points(
    model: Model, queries: list[Record], word: str | None, layout: Layout
) -> list[Point]:
    from ..neighbors import embedded_points

    firsts: dict[int, Point] = {}
    chosen = None if word is None else ChosenWords([word])
    with Progress.on_terminal("queries", len(queries)) as progress:
        for point in embedded_points(model.embed_each, queries, chosen, layout, progress):
            firsts.setdefault(point.order, point)
    missing = "tokens" if word is None else f"token {word!r}"
    if not firsts:
        raise ValueError(f"--queries has no {missing}.")
    if left := len(queries) - len(firsts):
        warnings.warn(f"{left:,} of the queries have no {missing}, and are left out.", stacklevel=2)
    return [firsts[order] for order in sorted(firsts)]


def _named(source: Input) -> Iterator[Record]:
    """A line of plain text is known by its number from 1, and any other record by its key."""
    by_line = source.kind() == "text" and not source.split_sentences
    return (x._replace(key=str(x.lines[0])) if by_line else x for x in source.records())
