"""Print each text's label, score or tags, from a model that `fit` made."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.conll import conll_lines
from ..formats.inputs import Input
from ..formats.records import Record
from ..settings import PRECISIONS
from .arguments import add_input_arguments, input_of, positive, require_extra
from .terminal import cell, escape_controls

if TYPE_CHECKING:
    from ..transfer.task_model import TaskModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("text", type=Path, help="a file of texts, or - for standard input")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print JSON Lines, with probabilities and spans")
    add("--conll", action="store_true", help="print a token a line, with its tag last")
    add("--fasta", action="store_true", help="print FASTA with a label for each residue")
    add_input_arguments(parser, pairs=True, allow_raw=True)


def add_task_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the --out of `fit`")
    add("--task", type=positive, default=1, help="which of several, in fit's order (default: 1)")
    add("--model", help="where the frozen biLM is, if it has moved")
    add("--device", default="cpu", help="a torch device (default: cpu)")
    add(
        "--precision", choices=PRECISIONS, help="the biLM's (default: a packed file's own, or fp32)"
    )


def task_model(args: argparse.Namespace) -> "TaskModel":
    require_extra("transfer")
    from ..transfer import load

    return load(
        args.folder, args.task, model=args.model, device=args.device, precision=args.precision
    )


def task_input(args: argparse.Namespace, task: "TaskModel", path: Path) -> Input:
    """The file, to be read as the task's own were unless the flags say otherwise."""
    args.stored_language = task.language
    if args.language is None and (args.tokenize or getattr(args, "split_sentences", False)):
        args.language = task.language
    return task.as_fitted(input_of(args, path), args.no_tokenize)


def run(args: argparse.Namespace) -> int:
    from ..batches import SENTENCES_AT_ONCE, groups_of

    task = task_model(args)
    source = replace(task_input(args, task, args.text), offsets=args.json)
    if (args.conll or args.fasta) and task.kind in ("classes", "scores"):
        flag = "--conll" if args.conll else "--fasta"
        raise ValueError(f"{flag} is for tags, but {args.folder} gives {task.kind}. Try --json.")
    if args.fasta and (longest := max(task.labels, key=len))[1:]:
        raise ValueError(f"--fasta needs labels of one character, not {longest!r}. Try --conll.")
    for records in groups_of(source.records(), SENTENCES_AT_ONCE):
        for record, answer in zip(records, task.predict(records), strict=True):
            if args.json:
                print(json.dumps({"key": record.key} | answer))
            elif args.conll:
                _print_conll(record, answer["tags"])
            elif args.fasta:
                print(*map(escape_controls, (f">{record.key}", "".join(answer["tags"]))), sep="\n")
            else:
                _print_line(answer, record, source.has_ids)
    return 0


def _print_line(answer: dict[str, Any], record: Record, has_id: bool) -> None:
    if "score" in answer:
        label = "" if answer["score"] is None else f"{answer['score']:.8g}"
    else:
        label = " ".join(answer["tags"]) if "tags" in answer else answer["label"] or ""
    texts = [record.key] if has_id else [" ".join(x.tokens) for x in (record, record.pair) if x]
    print(*(map(cell, (label, *texts)) if any(texts) else ()), sep="\t")


def _print_conll(record: Record, tags: list[str]) -> None:
    for line in conll_lines(record, tags) if tags else ():
        print("\t".join(map(escape_controls, line.split("\t"))))
