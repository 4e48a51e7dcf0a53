"""Compare each available backend with the float64 reference, on your model and text."""

import argparse
import json
import math
from pathlib import Path

from ..backends import available, usable_device
from ..formats.text import SAMPLE, read_sample
from ..sources import label, read_model
from ..validate import Check, Validator
from .arguments import add_model_arguments, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--text", type=Path, default=SAMPLE, help="one tokenised sentence a line")
    parser.add_argument(
        "--max-tokens",
        type=positive,
        default=300,
        help="how much of the text to use (default: 300)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def run(args: argparse.Namespace) -> int:
    sentences = read_sample(args.text, args.max_tokens)
    backends = available(usable_device(args.device), args.precision)
    if not backends:
        raise ValueError(f"There are no {args.precision} kernels to validate on {args.device}.")
    validator = Validator(read_model(args.model), sentences)
    checks = [check for backend in backends for check in validator.check(backend)]
    model, tokens = label(args.model), sum(map(len, sentences))
    failed = sum(not check.error.ok for check in checks)
    if args.json:
        rows = [_as_json(check) for check in checks]
        print(
            json.dumps(
                {"model": model, "tokens": tokens, "ok": not failed, "checks": rows}, indent=2
            )
        )
    else:
        print(f"{model!r}, {tokens} tokens, against the float64 reference\n")
        _print_table(checks)
        print(f"\n{failed} of {len(checks)} checks failed." if failed else "\nAll checks passed.")
    return 1 if failed else 0


def _as_json(check: Check) -> dict[str, object]:
    numbers = {key: x if math.isfinite(x) else None for key, x in check.error._asdict().items()}
    return {"backend": check.backend, "check": check.name, **numbers}


def _print_table(checks: list[Check]) -> None:
    row = "{:<22} {:<18} {:>9} {:>9} {:>12} {:>13}  {}".format
    print(row("backend", "check", "largest", "relative", "mean cosine", "worst cosine", "result"))
    for backend, name, error in checks:
        sizes = f"{error.largest:.1e}", f"{error.relative:.1e}"
        cosines = f"{error.mean_cosine:.6f}", f"{error.worst_cosine:.6f}"
        print(row(backend, name, *sizes, *cosines, "ok" if error.ok else "MISMATCH"))
