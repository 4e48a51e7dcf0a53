"""Say what a model is, and which kernels, precision and threads it runs on here."""

import argparse
import json

from .arguments import add_model_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON in place of the list")


def run(args: argparse.Namespace) -> int:
    from ..diagnostics import facts
    from ..model import load

    model = load(args.model, args.device, precision=args.precision, softmax=False, sha256=True)
    about = facts.about(model.info, args.model, model.sha256)
    print(json.dumps(about, indent=2) if args.json else "\n".join(facts.lines(about)))
    return 0
