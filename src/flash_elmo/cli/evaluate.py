"""Score a model that `fit` made on a labelled file, in all and for each class."""

import argparse
import json
from pathlib import Path

from .arguments import add_input_arguments, input_of
from .fit import add_labels_argument
from .predict import add_task_arguments, task_model
from .terminal import shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("test", type=Path, metavar="FILE", help="labelled, as for `fit`")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_labels_argument(parser)
    add_input_arguments(parser, labels=True, split=False, pairs=True)


def run(args: argparse.Namespace) -> int:
    source = input_of(args, args.test)
    report = task_model(args).evaluate(source, labels=args.labels)
    if args.json:
        print(json.dumps(report))
        return 0
    rows = [["class", "precision", "recall", "F1", "support"]]
    for name, figures in report["classes"].items():
        *rates, support = figures.values()
        rows.append([shown(name), *(f"{100 * rate:.2f}" for rate in rates), f"{support:,}"])
    width = max(len(row[0]) for row in rows)
    for name, *cells in rows:
        print(name.ljust(width), *(cell.rjust(9) for cell in cells))
    print(f"\n{report['metric']} {100 * report['score']:.2f} on {report['examples']:,} examples")
    return 0
