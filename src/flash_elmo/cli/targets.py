"""The flags with which `embed`, `fill` and `neighbors` choose the uses of words."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from ..files.lines import bad_line, name_of, read_lines
from ..formats.inputs import Input
from ..formats.rows import rows_of
from ..text.languages import language_code
from ..text.targets import S, Selection, Targets
from .arguments import positive, refuse_flags
from .terminal import say


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "a word's uses", "Targets match in any letter case, by the rules of --language."
    ).add_argument
    add("--word", action="append", default=[], help="only this word's uses; may be repeated")
    add(
        "--lemma",
        action="append",
        default=[],
        help="only the uses of this lemma of CoNLL-U, as in play or play_VERB; may be repeated",
    )
    for flag, what in ("--words-file", "words"), ("--lemmas-file", "lemmas"):
        about = f"many {what}, one on each line"
        add(flag, action="append", default=[], type=Path, metavar="FILE", help=about)
    add("--max-uses", type=positive, metavar="N", help="an even sample of each target's uses")


def targets_of(
    args: argparse.Namespace, source: Input | None, stored_language: str | None = None
) -> Targets | None:
    """The targets that the flags give, if any. `source` is the file in which to look for them."""
    by_lemma = bool(args.lemma or args.lemmas_file)
    if by_lemma:
        refuse_flags(args, "--word", "--words-file", because="cannot go with lemmas")
        if source and source.kind() != "conllu":
            raise ValueError(
                f"Only CoNLL-U has lemmas, and {name_of(source.path)} is read as {source.kind()}. "
                "Give --word, or add --input-format conllu."
            )
    elif not (args.word or args.words_file):
        refuse_flags(args, "--max-uses", because="needs --word, --lemma or a file of them")
        return None
    if any(word.split() != [word] for word in args.word):
        raise ValueError("--word takes one word. Repeat the flag for several.")
    if not all(map(str.strip, args.lemma)):
        raise ValueError("--lemma is empty. Give a lemma, as in play or play_VERB.")
    listed = [name for path in target_files(args) for name in _read_targets(path)]
    given = args.language
    language = stored_language if given is None else language_code(given, stored_language)
    may_be_raw = not (args.tokenize or args.split_sentences or args.unwrap or args.no_tokenize)
    names = [*args.word, *args.lemma, *listed]
    return Targets(names, by_lemma, language, args.max_uses, may_be_raw)


def target_files(args: argparse.Namespace) -> list[Path]:
    return [*args.words_file, *args.lemmas_file]


def prints_target(args: argparse.Namespace) -> bool:
    """Whether a printed row ends with its target, which a lone --word makes needless."""
    return bool(len(args.word) > 1 or args.lemma or target_files(args))


def select(targets: Targets, records: Iterable[S]) -> Selection[S]:
    """Find the uses, and report each target's count."""
    report(selection := Selection(targets, records))
    return selection


def report(selection: Selection) -> None:
    for line in selection.report():
        say(line)


def _read_targets(path: Path) -> list[str]:
    names = []
    lines = read_lines(path)
    if path.suffix.lower() == ".csv":  # A spreadsheet may add quotes and empty columns.
        lines = ((n, "\t".join(x).strip()) for n, x in rows_of(path, lines, True, set()))
    for number, line in lines:
        if "\t" in line:
            raise bad_line(path, number, "has several columns. Give one target on each line.")
        if line:
            names.append(line)
    if not names:
        raise ValueError(f"{name_of(path)} is empty. Give one target on each line.")
    return names
