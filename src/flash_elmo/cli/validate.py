"""Compare each available backend with the float64 reference, on your model and text."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from ..formats.inputs import Input
from .arguments import add_model_arguments, positive, refuse_flags
from .text_sample import READING_FLAGS, add_text_arguments, text_input

if TYPE_CHECKING:
    from ..diagnostics.allennlp_checks import Comparison
    from ..diagnostics.validate import Check
    from ..diagnostics.verdict import PackedVerdict, Verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_text_arguments(parser, "a short sample", max_tokens=300)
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
    from ..diagnostics.verdict import PackedVerdict, validate

    if args.against:
        from ..diagnostics.allennlp_checks import OldOutput

        text: Input | None = _as_allennlp_read_it(args)
        old = OldOutput(args.against, args.text, args.batch_size, args.max_tokens)
    else:
        because = "describes the file of --against, which is not given"
        refuse_flags(args, "--batch-size", because=because)
        text, old = text_input(args), None
    verdict = validate(args.model, args.device, args.precision, text, args.max_tokens, old)
    if args.json:
        print(json.dumps(verdict.as_json(), indent=2))
    elif isinstance(verdict, PackedVerdict):
        _print_packed(verdict)
    else:
        _print_verdict(verdict, args.against)
    return 0 if verdict.ok else 1


def _as_allennlp_read_it(args: argparse.Namespace) -> Input:
    """That is a line at a time and cut at white space, whatever the file is called or holds."""
    if not args.text:
        raise ValueError("--against needs --text, the file that `allennlp elmo` read.")
    because = "cannot go with --against, which reads --text as `allennlp elmo` did"
    refuse_flags(args, *READING_FLAGS, because=because)
    if args.input_format not in (None, "text"):
        refuse_flags(args, "--input-format", because=because)
    return Input(args.text, "text")


def _print_packed(verdict: PackedVerdict) -> None:
    name, origin = verdict.name, verdict.origin
    if verdict.ok:
        print(
            f"{name!r} has the right checksum, and the {origin.precision} kernels pass "
            "their own check. To compare its vectors with the reference, validate "
            f"{origin.source!r} with --precision {origin.precision}."
        )
    else:
        print(f"{name!r} is damaged: its checksum is wrong. Copy or pack it again.")


def _print_verdict(verdict: Verdict, old_path: Path) -> None:
    print(f"{verdict.info['model']!r}, {verdict.tokens} tokens, against the float64 reference\n")
    _print_table(verdict.checks)
    if verdict.against:
        _print_against(verdict.against, old_path)
    if distance := verdict.distance:
        print(
            f"\nDistance from apple to carrot: {distance.ours:.6f}, published as "
            f"{distance.published:.6f}  {'ok' if distance.ok else 'MISMATCH'}"
        )
    failed, total = verdict.outcomes.count(False), len(verdict.outcomes)
    print(f"\n{failed} of {total} checks failed." if failed else "\nAll checks passed.")


def _print_against(against: Comparison, path: Path) -> None:
    print(f"\n{against.lines} lines in batches of {against.batch_size}, against {str(path)!r}\n")
    _print_table(against.checks)
    if line := against.first_mismatch:
        cause = "another model" if line == 1 else "another --batch-size"
        print(f"\nLine {line} is the first to differ. Was the file made with {cause}?")


def _print_table(checks: list[Check]) -> None:
    row = "{:<22} {:<18} {:>9} {:>9} {:>12} {:>13}  {}".format
    print(row("backend", "check", "largest", "relative", "mean cosine", "worst cosine", "result"))
    for backend, name, error in checks:
        sizes = f"{error.largest:.1e}", f"{error.relative:.1e}"
        cosines = f"{error.mean_cosine:.6f}", f"{error.worst_cosine:.6f}"
        print(row(backend, name, *sizes, *cosines, "ok" if error.ok else "MISMATCH"))
