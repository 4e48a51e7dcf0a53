"""Rank the words that could fill a blank or replace a word, from the text on both sides of it."""

import argparse
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ..files.lines import bad_line, name_of
from ..progress import Progress
from ..settings import CANDIDATES, MAX_FILL_TOKENS, TOP
from .arguments import (
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    input_of,
    positive,
    tokenizer,
    warm_up_sentences,
)
from .terminal import shown

_BLANK = "___"
_TOO_LONG = f"has more than {MAX_FILL_TOKENS} tokens."
Use = tuple[list[str], list[str], int]  # the columns that name it, its sentence and its position


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("sentence", nargs="?", help='with one blank, as in "The ___ barked ."')
    add("--file", type=Path, help="many sentences, or - for standard input")
    add = parser.add_argument
    add("--word", help="in place of blanks, replace each use of this word, in any letter case")
    add("--top", type=positive, help=f"words to show (default: {TOP}, or all of your own)")
    add(
        "--candidates",
        type=_candidates,
        default=CANDIDATES,
        help=f"how many words to try in each place (default: {CANDIDATES}), "
        "or your own words, as in is,are",
    )
    add_model_arguments(parser)
    add_warm_up_argument(parser)
    add_input_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..model import load

    uses = list(_in_file(args) if args.file else _in_sentence(args))
    if not uses:
        wanted = repr(args.word) if args.word else f"blank, written {_BLANK}"
        hint = "" if args.tokenize or not args.word else " If the text is raw, add --tokenize."
        raise ValueError(
            f"{name_of(args.file) if args.file else 'The sentence'} has no {wanted}.{hint}"
        )
    model = load(args.model, args.device, precision=args.precision)
    model.warm_up(warm_up_sentences(args))
    names, sentences, places = map(list, zip(*uses, strict=True))
    rankings = model.fill_each(sentences, places, args.top, args.candidates)
    with Progress.on_terminal("places", len(uses)) as bar:
        for columns, ranking in zip(names, bar.over(rankings), strict=True):
            bar.make_way()
            for word, probability in ranking:
                print(*map(shown, columns), f"{probability:.4f}", shown(word), sep="\t")
    return 0


def _candidates(text: str) -> int | list[str]:
    if len(words := text.replace(",", " ").split()) > 1:
        return words
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a whole number from 1, nor two or more words as in is,are"
        )
    return int(text)


def _in_sentence(args: argparse.Namespace) -> Iterator[Use]:
    if args.input_format or args.text_column or args.split_sentences or args.unwrap:
        raise ValueError("The flags for formats, columns and splitting need --file.")
    cut, sides = tokenizer(args), re.split("_{3,}", args.sentence)
    if args.word:
        tokens = cut(args.sentence)
        uses = [([str(at)], tokens, at) for at in _places(tokens, args.word)]
    elif len(sides) == 2:
        before, after = map(cut, sides)
        uses = [([], tokens := [*before, _BLANK, *after], len(before))]
    else:
        raise ValueError(
            f"The sentence has {len(sides) - 1} blanks. Mark exactly one with {_BLANK}, "
            "or give --word, or give a file with --file."
        )
    if len(tokens) - 1 > MAX_FILL_TOKENS:
        raise ValueError(f"The sentence {_TOO_LONG} Give a shorter one.")
    return iter(uses)


def _in_file(args: argparse.Namespace) -> Iterator[Use]:
    for record in input_of(args, args.file).records():
        tokens = record.tokens
        if not args.word:  # --tokenize makes a token of each underscore
            tokens = re.sub("_(?: ?_){2,}", f" {_BLANK} ", " ".join(tokens)).split()
        places = _places(tokens, args.word or _BLANK)
        if len(places) > 1 and not args.word:
            raise bad_line(args.file, record.lines[0], f"has {len(places)} blanks. Leave one.")
        if places and len(tokens) - 1 > MAX_FILL_TOKENS:
            raise bad_line(args.file, record.lines[0], f"{_TOO_LONG} Try --split-sentences.")
        yield from (([record.key, str(at)], tokens, at) for at in places)


def _places(tokens: list[str], word: str) -> list[int]:
    wanted = _folded(word)
    return [i for i, token in enumerate(tokens) if _folded(token) == wanted]


def _folded(word: str) -> str:
    return unicodedata.normalize("NFC", word).casefold()
