"""Find the nearest uses of a word in context, or the most similar sentences or proteins."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..files.lines import name_of
from ..formats.inputs import TOKENISED
from ..formats.records import Record
from ..formats.stored import is_stored
from ..progress import Progress
from ..text.targets import Targets
from .arguments import (
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    further_input,
    input_of,
    layers,
    positive,
    refuse_raw_sentence,
    tokenizer,
    warm_up_sentences,
)
from .targets import add_target_arguments, prints_target, report, targets_of
from .terminal import cell

if TYPE_CHECKING:
    from ..neighbors import Point, StoredVectors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "corpus", type=Path, help="a file, - for standard input, or an output of `embed`"
    )
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--in", dest="sentence", help="the sentence or protein to compare with")
    add("--queries", type=Path, metavar="FILE", help="compare with each record of this file")
    add = parser.add_argument
    add("--top", type=positive, default=10, help="how many to show (default: 10)")
    add(
        "--layers",
        type=layers,
        help="all, top, average, or one layer's number from 0 (default: average)",
    )
    add_model_arguments(parser)
    parser.set_defaults(model=None)  # so that stored vectors can name theirs
    add_warm_up_argument(parser)
    add_target_arguments(parser)
    add_input_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..neighbors import StoredVectors, TextCorpus, embedded_queries, nearest, sought

    corpus: StoredVectors | TextCorpus
    if is_stored(args.corpus):
        corpus = StoredVectors(args.corpus, args.layers)
        _cut_as_stored(args, corpus)
        targets = targets_of(args, None, corpus.language)
        corpus.check(targets)
    else:
        source = input_of(args, args.corpus, shares_flags=bool(args.queries))
        corpus, targets = TextCorpus(source, args.layers), targets_of(args, source)
    records, warm_up = _queries(args, corpus.is_protein), warm_up_sentences(args)
    model = corpus.open_model(args.model, args.device, args.precision, warm_up)
    nothing = f"{name_of(args.corpus)} has no {sought(targets)}. {corpus.advice()}".strip()
    selection = None
    if targets:
        with Progress.on_terminal("records") as progress:
            selection = corpus.select(model, targets, progress)
        report(selection)
        if not selection.counts:
            raise ValueError(nothing)
    queries = embedded_queries(model, records, selection, corpus.layers)
    if not queries:
        raise ValueError(_why_no_queries(args, targets))
    with Progress.on_terminal("records") as progress:
        found = nearest(queries, corpus.points(model, selection, progress), args.top)
    if not any(found):
        raise ValueError(
            f"{args.corpus} has no use of the queries' targets." if targets else nothing
        )
    for query, neighbors in zip(queries, found, strict=True):
        for cosine, point in neighbors:
            columns = [f"{cosine:.4f}", point.key, _marked(point, corpus.is_protein)]
            if args.queries:
                columns.insert(0, query.key)
            if prints_target(args):
                columns.append(point.target)
            print(*map(cell, columns), sep="\t")
    return 0


def _cut_as_stored(args: argparse.Namespace, stored: StoredVectors) -> None:
    language = stored.tokenizer.language
    if language and not args.no_tokenize:
        args.tokenize, args.language = True, args.language or language
        args.tokenizer_version, args.stored_language = stored.tokenizer.version, language


def _queries(args: argparse.Namespace, is_protein: bool) -> list[Record]:
    from ..neighbors import named_records

    if args.queries:
        source = further_input(args, args.queries)
        if is_protein and source.kind() not in TOKENISED:
            source = replace(source, residues=True)
        return list(named_records(source))
    if not is_protein:
        refuse_raw_sentence(args, args.sentence)
        return [Record("", tokenizer(args)(args.sentence))]
    lines = [line for line in args.sentence.splitlines() if not line.startswith(">")]
    cut = tokenizer(argparse.Namespace(**vars(args) | {"residues": True}))
    return [Record("", cut("".join(lines)))]


def _why_no_queries(args: argparse.Namespace, targets: Targets | None) -> str:
    from ..neighbors import sought

    problem = f"{'--queries' if args.queries else '--in'} has no {sought(targets)}."
    if targets and targets.by_lemma:
        return f"{problem} Use a form that the corpus has, or give --queries as CoNLL-U."
    if targets and not args.tokenize:
        return f"{problem} Put spaces around it, or add --tokenize."
    return problem


def _marked(point: Point, is_protein: bool) -> str:
    tokens = (f"[{x}]" if i == point.place else x for i, x in enumerate(point.tokens or ()))
    return ("" if is_protein else " ").join(tokens)
