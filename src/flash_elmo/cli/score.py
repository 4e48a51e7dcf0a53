"""Print the forward and backward log-probability of each sentence or token, and the perplexity."""

from __future__ import annotations

import argparse
import csv
import io
import json
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..files.lines import name_of
from ..formats.inputs import Input
from ..formats.records import Record
from ..progress import Progress
from .arguments import (
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    input_of,
    warm_up_sentences,
)
from .terminal import cell
from .workers import add_workers_argument, workers_of

if TYPE_CHECKING:
    from ..language.scoring import TokenScores

_HEADER = "key\tposition\ttoken\tstart\tend\tforward\tbackward\tunknown\n"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, help="a file of sentences, or - for standard input")
    add("--per-token", action="store_true", help="print a table with a row for each token")
    add("--json", action="store_true", help="print JSON Lines, with an object for each record")
    add(
        "--unknown",
        choices=("spell", "unk"),
        default="spell",
        help="an unknown word gets the probability of <UNK> times that of its spelling, or with "
        "unk that of <UNK> alone, as in published perplexities (default: spell)",
    )
    add_model_arguments(parser)
    add("--stateful", action="store_true", help="carry state, as AllenNLP does")
    add_warm_up_argument(parser)
    add_workers_argument(parser)
    add_input_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..jobs.models import ModelChoice
    from ..jobs.scoring import Scoring
    from ..language.scoring import Score

    source, workers = replace(input_of(args, args.input), offsets=args.per_token), workers_of(args)
    warm_up = tuple(map(tuple, warm_up_sentences(args)))
    model = ModelChoice(
        args.model, args.device, args.stateful, args.precision, warm_up=warm_up, to_score=True
    )
    job, total = Scoring(source, model, args.unknown, _format(args, source)), Score()
    with Progress.on_terminal("predictions") as bar, closing(job.run(workers, bar)) as results:
        for text, score in results:
            bar.make_way()
            if args.per_token and not args.json and text and not total.predictions:
                text = _HEADER + text
            print(text, end="")
            total = total.plus(score)
    if not total.predictions:
        raise ValueError(f"{name_of(args.input)} has no tokens.")
    sys.stdout.flush()
    print(
        "Perplexity: {:.2f} forward, {:.2f} backward".format(*total.perplexities()),
        f"({total.predictions:,} tokens and sentence ends, {total.unknown:,} of them unknown)",
        file=sys.stderr,
    )
    return 0


def _format(args: argparse.Namespace, source: Input) -> Callable[[Record, TokenScores], str]:
    """What turns a record and its scores into the text to print. Workers call it."""
    if args.json:
        return partial(_as_object, per_token=args.per_token)
    return _as_rows if args.per_token else partial(_as_line, by_key=source.has_ids)


def _as_line(record: Record, found: TokenScores, by_key: bool) -> str:
    from ..language.scoring import summed

    if not record.tokens:
        return "\n"
    score, name = summed(found), cell(record.key if by_key else " ".join(record.tokens))
    return f"{score.forward:.4f}\t{score.backward:.4f}\t{score.unknown}\t{name}\n"


def _as_object(record: Record, found: TokenScores, per_token: bool) -> str:
    from ..language.scoring import summed

    fields = found._asdict() if per_token else summed(found)._asdict()
    if not record.tokens:  # JSON has no NaN
        fields = dict.fromkeys(fields)
    if per_token:
        fields["offsets"] = _offsets(record)
    return json.dumps({"key": record.key} | fields, default=lambda array: array.tolist()) + "\n"


def _as_rows(record: Record, found: TokenScores) -> str:
    """Quoted as pandas, R and spreadsheets expect."""
    text, key, offsets = io.StringIO(), cell(record.key), _offsets(record)
    rows = csv.writer(text, delimiter="\t", lineterminator="\n")
    for i, token in enumerate(found.tokens):
        place = offsets[i] if offsets else ("", "")
        numbers = f"{found.forward[i]:.6f}", f"{found.backward[i]:.6f}", int(found.unknown[i])
        rows.writerow([key, i, cell(token), *place, *numbers])
    return text.getvalue()


def _offsets(record: Record) -> list[tuple[int, int]] | None:
    """In the file if it is plain text, and otherwise in the record's text, as `embed` has them."""
    return record.offsets and [(record.start + a, record.start + b) for a, b in record.offsets]
