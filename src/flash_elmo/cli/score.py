"""Print the forward and backward log-probability of each sentence or token, and the perplexity."""

from __future__ import annotations

import argparse
import csv
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..files.lines import Record, name_of
from ..progress import Progress
from .arguments import (
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    input_of,
    warm_up_sentences,
)
from .terminal import shown

if TYPE_CHECKING:
    from ..language.scoring import TokenScores

_COLUMNS = "key", "position", "token", "start", "end", "forward", "backward", "unknown"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, help="a file of sentences, or - for standard input")
    add(
        "--per-token",
        action="store_true",
        help="print a table with a row for each token. A token outside the vocabulary is marked "
        "as unknown, and gets the high probability of <UNK>",
    )
    add("--json", action="store_true", help="print JSON Lines, with an object for each record")
    add_model_arguments(parser)
    add("--stateful", action="store_true", help="carry state, as AllenNLP does")
    add_warm_up_argument(parser)
    add_input_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..language.scoring import Score, summed
    from ..model import load

    source = replace(input_of(args, args.input), offsets=args.per_token)
    model = load(args.model, args.device, args.stateful, args.precision)
    model.warm_up(warm_up_sentences(args))
    kind, total = source.kind(), Score()
    show, (records, ahead) = _printer(args, kind), tee(source.records())
    with Progress.on_terminal("predictions") as bar:
        scores = model.token_scores(([record.tokens] for record in ahead if record.tokens), bar=bar)
        for record in records:
            found = next(scores) if record.tokens else None
            bar.make_way()
            show(record, found)
            if found:
                total = total.plus(summed(found))
    if not total.predictions:
        raise ValueError(f"{name_of(args.input)} has no tokens.")
    sys.stdout.flush()
    print(
        "Perplexity: {:.2f} forward, {:.2f} backward".format(*total.perplexities()),
        f"({total.predictions:,} tokens and sentence ends, {total.unknown:,} of them <UNK>)",
        file=sys.stderr,
    )
    return 0


def _printer(args: argparse.Namespace, kind: str) -> Callable[[Record, TokenScores | None], None]:
    """What prints a record, whose scores are None if it has no tokens."""
    if args.json:
        return partial(_print_object, per_token=args.per_token)
    return _Table().print if args.per_token else partial(_print_line, by_key=kind == "fasta")


def _print_line(record: Record, found: TokenScores | None, by_key: bool) -> None:
    from ..language.scoring import summed

    if not found:
        print()
        return
    score = summed(found)
    numbers = f"{score.forward:.4f}", f"{score.backward:.4f}", score.unknown
    print(*numbers, shown(record.key if by_key else " ".join(record.tokens)), sep="\t")


def _print_object(record: Record, found: TokenScores | None, per_token: bool) -> None:
    from ..language.scoring import Score, TokenScores, summed

    fields: dict[str, Any]
    if per_token:
        fields = found._asdict() if found else dict.fromkeys(TokenScores._fields)
        fields["offsets"] = _offsets(record)
    else:  # not 0 for a record without tokens, which would be the best score of all
        fields = summed(found)._asdict() if found else dict.fromkeys(Score._fields)
    print(json.dumps({"key": record.key} | fields, default=lambda array: array.tolist()))


class _Table:
    """Quoted as pandas, R and spreadsheets expect. Its header waits for the first row."""

    def __init__(self) -> None:
        self._rows = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
        self._has_header = False
        # A file must get the tokens as they were, even those that a terminal would obey.
        self._text: Callable[[str], str] = shown if sys.stdout.isatty() else str

    def print(self, record: Record, found: TokenScores | None) -> None:
        if not found:
            return
        if not self._has_header:
            self._rows.writerow(_COLUMNS)
            self._has_header = True
        key, offsets = self._text(record.key), _offsets(record)
        for i, token in enumerate(found.tokens):
            place = offsets[i] if offsets else ("", "")
            numbers = f"{found.forward[i]:.6f}", f"{found.backward[i]:.6f}", int(found.unknown[i])
            self._rows.writerow([key, i, self._text(token), *place, *numbers])


def _offsets(record: Record) -> list[tuple[int, int]] | None:
    """In the file if it is plain text, and otherwise in the record's text, as `embed` has them."""
    return record.offsets and [(record.start + a, record.start + b) for a, b in record.offsets]
