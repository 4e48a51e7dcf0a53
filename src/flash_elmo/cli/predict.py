"""Print each text's label or tags, from a model that `fit` made."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..files.lines import Record
from ..formats.conll import conll_lines
from ..settings import PRECISIONS
from .arguments import add_input_arguments, input_of, positive, require_transfer
from .terminal import shown

if TYPE_CHECKING:
    from ..transfer.task_model import TaskModel


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("text", type=Path, help="a file of texts, or - for standard input")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print JSON Lines, with probabilities and spans")
    add("--conll", action="store_true", help="print a token a line, with its tag last")
    add_input_arguments(parser, pairs=True)


def add_task_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the --out of `fit`")
    add("--task", type=positive, default=1, help="which of several, in fit's order (default: 1)")
    add("--model", help="where the frozen biLM is, if it has moved")
    add("--device", default="cpu", help="a torch device (default: cpu)")
    add("--precision", choices=PRECISIONS, default="fp32", help="the biLM's (default: fp32)")


def task_model(args: argparse.Namespace) -> "TaskModel":
    require_transfer()
    from ..transfer import load

    return load(
        args.folder, args.task, model=args.model, device=args.device, precision=args.precision
    )


def run(args: argparse.Namespace) -> int:
    from ..batches import SENTENCES_AT_ONCE, groups_of

    source, task = input_of(args, args.text), task_model(args)
    if args.conll and task.kind == "classes":
        raise ValueError(f"--conll is for tags, but {args.folder} gives classes. Try --json.")
    language = source.language if args.tokenize else task.language or source.language
    source = replace(source, language=language, offsets=args.json)
    source = replace(source, tokenizer_version=task._tokenizer_version)  # noqa: SLF001
    has_ids = source.kind() == "fasta"
    if task.input == "protein" and source.kind() == "text":  # one sequence a line is right here
        source = replace(source, format="text")
    for records in groups_of(source.records(), SENTENCES_AT_ONCE):
        for record, answer in zip(records, task.predict(records), strict=True):
            if args.json:
                print(json.dumps({"key": record.key} | answer))
            elif args.conll:
                _print_conll(record, answer["tags"])
            else:
                _print_line(answer, [record.key] if has_ids else answer["tokens"])
    return 0


def _print_line(answer: dict[str, Any], text: list[str]) -> None:
    labels = answer["tags"] if "tags" in answer else [answer["label"] or ""]
    texts = [text, answer["pair"]] if "pair" in answer else [text]
    print(*(shown(" ".join(part)) for part in (labels, *texts) if any(texts)), sep="\t")


def _print_conll(record: Record, tags: list[str]) -> None:
    for line in conll_lines(record, tags) if tags else ():
        # A file must get the tokens as they were, even those that a terminal would obey.
        print("\t".join(map(shown, line.split("\t"))) if sys.stdout.isatty() else line)
