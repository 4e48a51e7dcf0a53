"""The options that several commands share."""

import argparse
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from ..checkpoints.published import MODELS
from ..files.lines import name_of
from ..formats.fasta import residues_of
from ..formats.inputs import FORMATS, TABLES, TOKENISED, Input, format_of
from ..layout import LAYERS
from ..settings import DEFAULT_MODEL, PRECISIONS
from ..text import VERSION, Tokenizer, language_code
from ..text.raw import sign_of_raw_text

N = TypeVar("N", int, float)
_TARGETS = "word", "lemma", "words_file", "lemmas_file"
_EXTRAS = {  # the modules that each installs
    "dask": ["distributed"],
    "onnx": ["onnx"],
    "tensorflow": ["tensorflow"],
    "transfer": ["seqscore", "sklearn"],
}


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=DEFAULT_MODEL,
        help="a folder, a zip, a packed file or its URL, two files or URLs as OPTIONS,WEIGHTS, "
        f"a published model ({', '.join(MODELS)}), "
        "or an untrained seeded:original, :medium or :small "
        "(default: mini, the small English model in this package)",
    )


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("--device", default="cpu", help="a torch device (default: cpu)")
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        help="the kernels' arithmetic (default: a packed file's own, and otherwise fp32)",
    )


def add_input_arguments(
    parser: argparse.ArgumentParser,
    labels: bool = False,
    split: bool = True,
    pairs: bool = False,
    allow_raw: bool = False,
) -> None:
    """Add the flags that say how to read a file.

    `labels` and `pairs` are for a command that reads them, and `split` offers to split raw text.
    With `allow_raw`, plainly raw text needs neither --tokenize nor --no-tokenize.
    """
    # Something stored has its own version of the rules, and its own spelling of the language.
    parser.set_defaults(tokenizer_version=VERSION, stored_language=None, allow_raw=allow_raw)
    group = parser.add_argument_group("input", "Files are UTF-8, and may be compressed.")
    add, usual = group.add_argument, "conll" if labels else "text"
    add("--input-format", choices=FORMATS, help=f"(default: by the file's name, or else {usual})")
    about = "a name, or a number from 1 (default: {}, or CoNLL's {} column)"
    add_column = partial(add, action=Once, metavar="COLUMN")
    add_column("--text-column", help=about.format("text", "first"))
    if pairs:
        add_column("--pair-column", help="the second text, in a table of sentence pairs")
    if labels:
        add_column("--label-column", help=about.format("label", "last"))
    add_column("--key-column", help="a table's own ids, to use as keys (default: row numbers)")
    add("--tokenize", action="store_true", help="cut raw text into tokens by Moses' rules")
    add("--no-tokenize", action="store_true", help="cut at white space alone, even if it seems raw")
    add("--language", help="whose rules --tokenize uses, as in fr, fr-CA or French (default: en)")
    if split:
        add("--split-sentences", action="store_true", help="--tokenize, with a record a sentence")
        add("--unwrap", action="store_true", help="--split-sentences, joining hard-wrapped lines")
    add("--residues", action="store_true", help="read each letter as a token, as in FASTA")
    add("--drop-gaps", action="store_true", help="leave out an alignment's - and .")
    add("--keep-gaps", action="store_true", help="read them as tokens, for a model that knows them")
    add("--split-char", help="what separates the fields of a FASTA header (default: |)")
    add(
        "--id",
        type=_number(int, lambda n: n >= -1, "a whole number from 0, or -1"),
        help="the header's field that is the key, from 0, or -1 for all of it "
        "(default: 1, or the first word of a header with one field)",
    )


def refuse_flags(args: argparse.Namespace, *flags: str, because: str) -> None:
    """Refuse the first of these flags that was given. `because` ends the sentence that it starts.

    Each flag's default must be None, False or an empty list.
    """
    for flag in flags:
        value = getattr(args, flag.removeprefix("--").replace("-", "_"), None)
        if value is not None and value is not False and value != []:
            raise ValueError(f"{flag} {because.removesuffix('.')}.")


def raw_language(args: argparse.Namespace) -> str | None:
    """The language whose rules cut the text, or None if it needs none."""
    if not (args.tokenize or _splits(args)):
        # The language also decides how the chosen words match in letter case.
        if not any(getattr(args, name, None) for name in _TARGETS):
            refuse_flags(args, "--language", because="has no effect without --tokenize")
        return None
    because = "cannot go with --tokenize or --split-sentences"
    refuse_flags(args, "--no-tokenize", "--residues", because=because)
    if args.language is None:
        return args.stored_language or "en"
    return language_code(args.language, args.stored_language)


def refuse_raw_sentence(args: argparse.Namespace, text: str) -> None:
    """For a sentence that is given as an argument, as the reader does for a file."""
    if not (raw_language(args) or args.no_tokenize or args.residues) and sign_of_raw_text([text]):
        raise ValueError(
            "The sentence seems to be raw text, as punctuation is joined to its words. "
            "Add --tokenize to cut it into tokens, or --no-tokenize to read it as it is."
        )


def tokenizer(args: argparse.Namespace) -> Callable[[str], list[str]]:
    """What cuts a sentence that is given as an argument."""

    def residues(text: str) -> list[str]:
        try:
            return residues_of(text, args.drop_gaps, args.keep_gaps)
        except ValueError as error:
            raise ValueError(f"The sequence {error}") from None

    words = Tokenizer(raw_language(args), args.tokenizer_version)
    return residues if args.residues else words


def input_of(args: argparse.Namespace, path: Path, shares_flags: bool = False) -> Input:
    """This file as the flags say to read it. A useless flag is refused, unless it is shared."""
    source = _input(args, path)
    if shares_flags:
        return source
    kind = source.kind(labelled="label_column" in args)
    instead = f"but {name_of(path)} is read as {kind}. Say what it is with --input-format"
    if kind != "fasta":
        refuse_flags(args, "--split-char", "--id", because=f"is for FASTA, {instead}")
    if kind in ("text", "fasttext"):
        refuse_flags(args, "--text-column", "--label-column", because=f"needs columns, {instead}")
    if kind not in TABLES and not getattr(args, "labels", None):
        refuse_flags(args, "--key-column", because=f"is for CSV, TSV and JSON Lines, {instead}")
    if kind in TOKENISED:
        refuse_flags(args, "--unwrap", "--split-sentences", because=f"is for raw text, {instead}")
    if kind in ("conll", "conllu"):
        refuse_flags(args, "--residues", because=f"is for text and tables, {instead}")
    if not source.is_protein and not args.allow_raw:
        refuse_flags(args, "--drop-gaps", "--keep-gaps", because="needs FASTA or --residues")
    return source


def further_input(args: argparse.Namespace, path: Path) -> Input:
    """A second file, which is read as the main input is, unless its name gives a format."""
    source = _input(args, path)
    return replace(source, format=None) if format_of(path) not in (None, source.format) else source


def add_warm_up_argument(parser: argparse._ActionsContainer) -> None:
    about = "start from the state that this text leaves"
    parser.add_argument("--warm-up", type=Path, metavar="FILE", help=about)


def warm_up_sentences(args: argparse.Namespace) -> list[list[str]]:
    if args.warm_up is None:
        return []
    sentences = list(further_input(args, args.warm_up).sentences())
    if not sentences:
        warnings.warn(f"{name_of(args.warm_up)} has no tokens to warm up on.", stacklevel=2)
    return sentences


def _input(args: argparse.Namespace, path: Path) -> Input:
    if args.split_char == "":
        raise ValueError("--split-char cannot be empty.")
    if args.drop_gaps:
        refuse_flags(args, "--keep-gaps", because="cannot go with --drop-gaps")
    return Input(
        path,
        format=args.input_format,
        language=raw_language(args),
        split_char=args.split_char or "|",
        id_field=args.id,
        text_column=args.text_column,
        label_column=getattr(args, "label_column", None),
        pair_column=getattr(args, "pair_column", None),
        key_column=args.key_column,
        split_sentences=_splits(args),
        unwrap=getattr(args, "unwrap", False),
        tokenizer_version=args.tokenizer_version,
        residues=args.residues,
        drop_gaps=args.drop_gaps,
        keep_gaps=args.keep_gaps,
        refuse_raw=not (args.no_tokenize or args.allow_raw),
    )


def _splits(args: argparse.Namespace) -> bool:
    return "unwrap" in args and (args.split_sentences or args.unwrap)


def require_extra(extra: str) -> None:
    if not all(map(find_spec, _EXTRAS[extra])):
        raise ValueError(f"This command needs an extra: pip install 'flash-elmo[{extra}]'.")


class Once(argparse.Action):
    """For a flag that takes one value, where argparse would silently keep the last of several."""

    def __call__(self, _: object, args: argparse.Namespace, value: object, __: object = "") -> None:
        if (earlier := getattr(args, self.dest)) not in (None, value):
            raise argparse.ArgumentError(self, f"takes one value, not {earlier!r} and {value!r}")
        setattr(args, self.dest, value)


def layers(text: str) -> str:
    if text not in LAYERS and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not {', '.join(LAYERS)} or a layer's number")
    return text if text in LAYERS else str(int(text))


def _number(kind: type[N], is_valid: Callable[[N], bool], wanted: str) -> Callable[[str], N]:
    """An argparse type for numbers in a range, which `wanted` describes."""

    def number(text: str) -> N:
        with suppress(ValueError):
            if is_valid(value := kind(text)):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return number


positive = _number(int, lambda n: n >= 1, "a whole number from 1")
seed = _number(int, lambda n: 0 <= n < 2**63, "a whole number from 0")
above_zero = _number(float, lambda x: 0 < x < math.inf, "a number above 0")
fraction = _number(float, lambda x: 0 <= x < 1, "a number from 0 and below 1")
