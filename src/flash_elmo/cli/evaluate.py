"""Score a model that `fit` made on a labelled file, in all and for each class."""

import argparse
import json
import math
from pathlib import Path

from .arguments import add_input_arguments
from .fit import add_labels_argument
from .predict import add_task_arguments, task_input, task_model
from .terminal import shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("test", type=Path, metavar="FILE", help="labelled, as for `fit`")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_labels_argument(parser)
    add_input_arguments(parser, labels=True, split=False, pairs=True, allow_raw=True)


def run(args: argparse.Namespace) -> int:
    task = task_model(args)
    source = task_input(args, task, args.test)
    report = task.evaluate(source, labels=args.labels, no_tokenize=args.no_tokenize)
    if args.json:  # JSON has no NaN, which is the correlation of scores that do not vary.
        undefined = [name for name, x in report.items() if isinstance(x, float) and math.isnan(x)]
        print(json.dumps(report | dict.fromkeys(undefined)))
        return 0
    if task.kind == "scores":
        print(
            f"Pearson {report['pearson']:.3f}, Spearman {report['spearman']:.3f} and "
            f"RMSE {report['rmse']:.4g} on {report['examples']:,} examples"
        )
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
