"""Rank the words that could fill a blank or replace a word, from the text on both sides of it."""

import argparse
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ..files.lines import bad_line, name_of
from ..formats.inputs import Input
from ..formats.records import Record
from ..progress import Progress
from ..settings import CANDIDATES, TOP
from ..text import Tokenizer
from ..text.blanks import BLANK, blank_places, hide_blanks, restore_blanks
from .arguments import (
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    input_of,
    positive,
    raw_language,
    refuse_flags,
    refuse_raw_sentence,
    tokenizer,
    warm_up_sentences,
)
from .targets import add_target_arguments, prints_target, select, targets_of
from .terminal import cell, say

_FILE_FLAGS = (
    *("--input-format", "--text-column", "--key-column", "--split-char", "--id"),
    *("--split-sentences", "--unwrap", "--lemma", "--lemmas-file"),
)


class _Place(NamedTuple):
    record: Record
    sentences: list[list[str]]  # the record's tokens, divided
    position: int
    target: str | None = None  # None for a blank


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("sentence", nargs="?", help='with one blank, as in "The ___ barked ."')
    add("--file", type=Path, help="many sentences, or - for standard input")
    add = parser.add_argument
    add("--top", type=positive, help=f"words to show (default: {TOP}, or all of your own)")
    add(
        "--candidates",
        type=_candidates,
        default=CANDIDATES,
        help=f"how many words to try in each place (default: {CANDIDATES}), or your own words, as "
        "in is,are, or 0 for a quick ranking by what the two directions expect there",
    )
    add(
        "--unknown",
        choices=("spell", "unk"),
        default="spell",
        help="a word of your own that is outside the vocabulary gets the probability of <UNK> "
        "times that of its spelling, or with unk that of <UNK> alone (default: spell)",
    )
    add_target_arguments(parser)
    add_model_arguments(parser)
    add_warm_up_argument(parser)
    add_input_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..language.filling import TooMuchWork, finalists, with_marks_between
    from ..model import load

    places = _in_file(args) if args.file else _in_sentence(args)
    model = load(args.model, args.device, precision=args.precision)
    model.warm_up(warm_up_sentences(args))
    uses = [with_marks_between(x.sentences, x.position) for x in places]
    sentences, positions = [x.tokens for x in uses], [x.place for x in uses]
    try:
        rankings = model.fill_each(sentences, positions, args.top, args.candidates, args.unknown)
    except TooMuchWork as error:
        if args.file:
            raise bad_line(args.file, places[error.index].record.lines[0], error.problem) from None
        raise ValueError(f"The sentence {error.problem}") from None
    with Progress.on_terminal("places", len(places)) as bar:
        for (record, _, position, target), ranking in zip(places, bar.over(rankings), strict=True):
            before = [cell(record.key)] if args.file else []
            before += [str(position)] if args.file or target else []
            after = [cell(target)] if target and prints_target(args) else []
            bar.make_way()
            for word, probability in ranking:
                print(*before, f"{probability:.4f}", cell(word), *after, sep="\t")
    if isinstance(args.candidates, int):
        tried = min(args.candidates, len(model.vocabulary))
        if (kept := finalists(tried, args.top or TOP)) < tried:
            say(f"The shares are among the best {kept:,} of {tried:,} candidates.")
    return 0


def _candidates(text: str) -> int | list[str]:
    if len(words := text.replace(",", " ").split()) > 1:
        return words
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a whole number from 0, nor two or more words as in is,are"
        )
    return int(text)


def _in_sentence(args: argparse.Namespace) -> list[_Place]:
    refuse_flags(args, *_FILE_FLAGS, because="needs --file")
    cut, text = tokenizer(args), hide_blanks(args.sentence)
    refuse_raw_sentence(args, text)
    rules = Tokenizer(raw_language(args), args.tokenizer_version)
    sentences = list(map(restore_blanks, rules.in_sentences(text, cut(text))))
    record = Record("", list(chain.from_iterable(sentences)))
    if (uses := _uses_of_targets(args, None, iter([record]), lambda _: sentences)) is not None:
        return uses
    if len(blanks := blank_places(record.tokens)) != 1:
        raise ValueError(
            f"The sentence has {len(blanks)} blanks. Mark exactly one with {BLANK}, "
            "or give --word, or give a file with --file."
        )
    return [_Place(record, sentences, blanks[0])]


def _in_file(args: argparse.Namespace) -> list[_Place]:
    source = input_of(args, args.file)
    if (uses := _uses_of_targets(args, source, source.records(), source.sentences_of)) is not None:
        return uses
    places = []
    for record, sentences in _with_whole_blanks(source):
        if len(blanks := blank_places(record.tokens)) > 1:
            raise bad_line(args.file, record.lines[0], f"has {len(blanks)} blanks. Leave one.")
        places += [_Place(record, sentences, position) for position in blanks]
    if not places:
        raise ValueError(f"{name_of(args.file)} has no blank, written {BLANK}.")
    return places


def _with_whole_blanks(source: Input) -> Iterator[tuple[Record, list[list[str]]]]:
    for uncut in source.uncut():
        for record in source.cut(uncut._replace(text=uncut.text and hide_blanks(uncut.text))):
            sentences = list(map(restore_blanks, source.sentences_of(record)))
            yield record._replace(tokens=restore_blanks(record.tokens)), sentences


def _uses_of_targets(
    args: argparse.Namespace,
    source: Input | None,
    records: Iterator[Record],
    sentences_of: Callable[[Record], list[list[str]]],
) -> list[_Place] | None:
    """None if the flags name no word or lemma."""
    if not (targets := targets_of(args, source)):
        return None
    places = []
    for record, uses in select(targets, records):
        sentences = sentences_of(record)
        places += [_Place(record, sentences, *use) for use in uses]
    if not places:
        where = name_of(source.path) if source else "The sentence"
        wanted = "use of any target" if prints_target(args) else repr(args.word[0])
        is_cut = raw_language(args) or targets.by_lemma
        hint = "" if is_cut else " If the text is raw, add --tokenize."
        raise ValueError(f"{where} has no {wanted}.{hint}")
    return places
