"""Compare each available backend with the float64 reference, on your model and text."""

from __future__ import annotations

import argparse
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING

from ..formats.text import SAMPLE, read_sample
from ..settings import Settings
from .arguments import add_model_arguments, positive

if TYPE_CHECKING:
    from ..checkpoints.packed import PackedModel
    from ..diagnostics.allennlp_checks import Comparison, OldOutput
    from ..diagnostics.validate import Check
    from ..weights import Weights


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--text", type=Path, help="one tokenised sentence a line")
    parser.add_argument(
        "--max-tokens",
        type=positive,
        default=300,
        help="how much of the text to use (default: 300)",
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="OLD.hdf5",
        help="also compare with what `allennlp elmo` wrote for --text, over two batches or more",
    )
    parser.add_argument(
        "--batch-size", type=positive, help="the one that OLD.hdf5 was made with (default: 64)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def run(args: argparse.Namespace) -> int:
    from ..checkpoints.packed import PackedModel
    from ..checkpoints.sources import read_for_predicting

    found = read_for_predicting(args.model, with_softmax=False)
    if isinstance(found, PackedModel):
        return _validate_packed(args, found)
    args.precision = args.precision or "fp32"
    return _validate_weights(args, found[0])


def _validate_packed(args: argparse.Namespace, packed: PackedModel) -> int:
    """It lacks the weights that the reference needs, so it is checked to be as it was written."""
    from ..model import Model

    packed.require(args.device, args.precision, "auto")
    if args.text or args.against:
        raise packed.refusal("be compared on a text")
    origin, is_intact = packed.origin, True
    try:
        packed.verify()
    except ValueError:
        is_intact = False
    if is_intact:  # this runs the kernels' first-use check
        Model(packed.name, packed, Settings(origin.precision))
    if args.json:
        print(json.dumps({"model": packed.name, "ok": is_intact, **origin._asdict()}, indent=2))
    elif is_intact:
        print(
            f"{packed.name!r} has the right checksum, and the {origin.precision} kernels pass "
            "their own check. To compare its vectors with the reference, validate "
            f"{origin.source!r} with --precision {origin.precision}."
        )
    else:
        print(f"{packed.name!r} is damaged: its checksum is wrong. Copy or pack it again.")
    return 0 if is_intact else 1


def _validate_weights(args: argparse.Namespace, weights: Weights) -> int:
    from ..backends import available, placed, usable_device
    from ..checkpoints.sources import label
    from ..diagnostics import allennlp_checks
    from ..diagnostics.validate import Validator
    from ..model import Model

    old = _old_output(args)
    sentences = read_sample(args.text or SAMPLE, args.max_tokens)
    device = usable_device(args.device)
    backends = available(device, args.precision)
    if not backends:
        raise ValueError(f"There are no {args.precision} kernels to validate on {args.device}.")
    english = allennlp_checks.is_published_english(args.model)
    against = distance = None
    if old or english:
        engine = Model("", placed(weights, device), Settings(args.precision), stateful=True)
        against = old.compare(engine, args.precision) if old else None
        distance = allennlp_checks.published_distance(engine, args.precision) if english else None
        del engine
    validator = Validator(weights, sentences)
    checks = [check for backend in backends for check in validator.check(backend)]
    old_checks = against.checks if against else []
    results = [check.error.ok for check in checks + old_checks]
    results += [distance.ok] if distance else []
    model, tokens, failed = label(args.model), sum(map(len, sentences)), results.count(False)
    if args.json:
        rows = [_as_json(check) for check in checks + old_checks]
        report = {"model": model, "tokens": tokens, "ok": not failed, "checks": rows}
        if against:
            report["against"] = {"lines": against.lines, "first_mismatch": against.first_mismatch}
        if distance:
            report["published_distance"] = distance._asdict()
        print(json.dumps(report, indent=2))
    else:
        print(f"{model!r}, {tokens} tokens, against the float64 reference\n")
        _print_table(checks)
        if old and against:
            _print_against(args.against, old.batch_size, against)
        if distance:
            print(
                f"\nDistance from apple to carrot: {distance.ours:.6f}, published as "
                f"{distance.published:.6f}  {'ok' if distance.ok else 'MISMATCH'}"
            )
        print(f"\n{failed} of {len(results)} checks failed." if failed else "\nAll checks passed.")
    return 1 if failed else 0


def _old_output(args: argparse.Namespace) -> OldOutput | None:
    from ..diagnostics.allennlp_checks import OldOutput

    if not args.against:
        if args.batch_size:
            raise ValueError("--batch-size describes the file of --against, which is not given.")
        return None
    if not args.text:
        raise ValueError("--against needs --text, the file that `allennlp elmo` read.")
    return OldOutput(args.against, args.text, args.batch_size, args.max_tokens)


def _print_against(path: Path, batch_size: int, against: Comparison) -> None:
    print(f"\n{against.lines} lines in batches of {batch_size}, against {str(path)!r}\n")
    _print_table(against.checks)
    if line := against.first_mismatch:
        cause = "another model" if line == 1 else "another --batch-size"
        print(f"\nLine {line} is the first to differ. Was the file made with {cause}?")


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
