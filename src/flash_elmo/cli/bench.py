"""Time flash-elmo on your model and machine, against AllenNLP and ONNX Runtime if installed."""

import argparse
import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from ..settings import PRECISIONS
from .arguments import add_model_argument, positive, refuse_flags
from .text_sample import add_text_arguments, text_input

T = TypeVar("T")
_IMAGES = ".png", ".svg", ".pdf"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_list(flag: str, item: Callable[[str], object], about: str) -> None:
        parser.add_argument(flag, type=_list_of(item), action="extend", metavar="LIST", help=about)

    add_model_argument(parser)
    add = parser.add_argument
    add("--device", default="cpu", help="a torch device (default: cpu)")
    add_text_arguments(parser, "a made-up text", max_tokens=4000)
    add_list("--precision", _precision, "such as fp32,int8 (default on a CPU: fp32,int16,int8)")
    add_list("--threads", positive, "such as 1,2 (default: as many as the kernels would use)")
    add_list(
        "--batch", _batch_size, "sentences a call, or all for the whole text (default: 1,64,all)"
    )
    add("--repeat", type=positive, default=3, help="how many turns each gets (default: 3)")
    add("--json", action="store_true", help="print JSON in place of Markdown")
    add("--plot", type=Path, metavar="FILE", help=f"draw the speeds, as {' or '.join(_IMAGES)}")
    add("--force", action="store_true", help="replace the file of --plot if it exists")


def run(args: argparse.Namespace) -> int:
    from ..diagnostics.bench import sweep
    from ..diagnostics.bench.markdown import markdown
    from ..diagnostics.bench.workloads import read_text

    with _claim_chart(args) as chart_path:
        text, reading_seconds = read_text(text_input(args), args.max_tokens)
        plan = sweep.Plan(
            args.model,
            text,
            reading_seconds,
            device=args.device,
            precisions=_distinct(args.precision),
            threads=_distinct(args.threads),
            batch_sizes=_distinct(args.batch or [1, 64, "all"]),
            repeat=args.repeat,
        )
        report = sweep.run(plan)
        print(json.dumps(report, indent=2) if args.json else markdown(report), flush=True)
        if chart_path:
            from ..diagnostics.bench.chart import draw

            draw(report, chart_path, args.plot.suffix[1:].lower())
    return 0


def _claim_chart(args: argparse.Namespace) -> AbstractContextManager[Path | None]:
    """Whatever would keep the chart from being written is refused before anything is timed."""
    from ..files.destination import check_free, require_apart, whole_or_nothing

    if not args.plot:
        refuse_flags(args, "--force", because="has no effect without --plot")
        return nullcontext()
    if args.plot.suffix.lower() not in _IMAGES:
        raise ValueError(f"The name {args.plot} must end in {' or '.join(_IMAGES)}.")
    if not find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib: pip install matplotlib")
    require_apart([args.plot], [args.text] if args.text else [])
    return whole_or_nothing(args.plot, lambda: check_free(args.plot, args.force))


def _list_of(item: Callable[[str], T]) -> Callable[[str], list[T]]:
    return lambda text: [item(part.strip()) for part in text.split(",")]


def _distinct(values: list[T] | None) -> list[T]:
    return list(dict.fromkeys(values or []))


def _precision(text: str) -> str:
    if text not in PRECISIONS:
        raise argparse.ArgumentTypeError(f"{text!r} is none of {', '.join(PRECISIONS)}")
    return text


def _batch_size(text: str) -> int | str:
    return text if text == "all" else positive(text)
