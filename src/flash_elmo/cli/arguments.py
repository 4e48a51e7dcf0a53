"""The options that several commands share."""

import argparse
import math
from collections.abc import Callable
from importlib.util import find_spec

from ..backends import PRECISIONS, Settings, usable_device
from ..checkpoints.published import MODELS
from ..checkpoints.sources import DEFAULT
from ..formats.layout import LAYERS
from ..formats.text import Tokenizer, moses
from ..language.scoring import LanguageModel


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=DEFAULT,
        help="a folder, a zip or its URL, two files or URLs as OPTIONS,WEIGHTS, a published model "
        f"({', '.join(MODELS)}), or an untrained seeded:original, :medium or :small "
        "(default: mini, the small English model in this package)",
    )
    parser.add_argument("--device", default="cpu", help="a torch device (default: cpu)")
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="fp32",
        help="the kernels' arithmetic (default: fp32)",
    )


def language_model(args: argparse.Namespace, stateful: bool = False) -> LanguageModel:
    settings = Settings(args.precision)
    return LanguageModel.load(args.model, usable_device(args.device), stateful, settings)


def add_tokenizer_arguments(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--tokenize", action="store_true", help="cut raw text into tokens by Moses' rules")
    add("--language", help="the two-letter code of the rules for --tokenize (default: en)")


def raw_language(args: argparse.Namespace) -> str | None:
    """None for text that is tokenised already."""
    if args.language is not None and not args.tokenize:
        raise ValueError("--language has no effect without --tokenize.")
    return (args.language or "en").lower() if args.tokenize else None


def tokenizer(args: argparse.Namespace) -> Tokenizer:
    language = raw_language(args)
    return moses(language) if language else str.split


def require_transfer() -> None:
    if not (find_spec("seqscore") and find_spec("sklearn")):
        raise ValueError("This command needs an extra: pip install 'flash-elmo[transfer]'.")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def layers(text: str) -> str:
    if text not in LAYERS and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not {', '.join(LAYERS)} or a layer's number")
    return text if text in LAYERS else str(int(text))


def _number(kind: type, valid: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not valid(value := kind(text)):
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return value

    return number


above_zero = _number(float, lambda x: 0 < x < math.inf, "a number above 0")
fraction = _number(float, lambda x: 0 <= x < 1, "a number from 0 and below 1")
seed = _number(int, lambda n: 0 <= n < 2**63, "a whole number from 0")
