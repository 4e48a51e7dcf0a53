"""Reads a run's text. A resumed run reads it by the rules with which the run began."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ..characters import TokenLists
from ..formats.inputs import Input
from ..progress import Progress
from ..text import VERSION, language_code
from .corpus import Corpus, hold_out, read_corpus

_UNRECORDED = 2, 1  # the tokeniser's versions from before a training state recorded its own


class Text(NamedTuple):
    corpus: Corpus
    held_out: TokenLists
    tokenizer_version: int


def read_text(
    files: list[Input],
    held_out: Input | None,
    folder: Path,
    saved: dict[str, Any] | None,
    progress: bool,
) -> Text:
    """`saved` is the state to resume from, and the corpus's temporary file goes into `folder`."""
    if saved is None:
        return _read(files, held_out, folder, progress)
    can_retry = all(x.language and x.path.is_file() for x in filter(None, [*files, held_out]))
    versions = [saved["tokenizer_version"]] if "tokenizer_version" in saved else _UNRECORDED
    for version in versions:
        if version > VERSION:
            raise ValueError(f"{folder} was begun by a newer flash-elmo. Upgrade to resume it.")
        earlier = [_as_begun(source, version) for source in files]
        text = _read(earlier, held_out and _as_begun(held_out, version), folder, progress)
        if text.corpus.checksum == saved["identity"]["the corpus"] or not can_retry:
            break
    return text


def _as_begun(source: Input, version: int) -> Input:
    """The corpus's checksum confirms the reading, so raw text is not refused."""
    source = replace(source, tokenizer_version=version, refuse_raw=False)
    if version in _UNRECORDED:  # Then a language kept its spelling, and a gap was a token.
        return replace(source, keep_gaps=not source.drop_gaps)
    return replace(source, language=source.language and language_code(source.language))


def _read(files: list[Input], held_out_file: Input | None, folder: Path, progress: bool) -> Text:
    sentences = chain.from_iterable(source.sentences() for source in files)
    held_out = list(held_out_file.sentences()) if held_out_file else []
    if held_out_file and not held_out:
        raise ValueError(f"{held_out_file.path} has no tokens.")
    with Progress(progress, "sentences", desc="Reading", delay=2, leave=False) as bar:
        kept = sentences if held_out else hold_out(sentences, held_out)
        corpus = read_corpus(bar.over(kept), folder)
    return Text(corpus, held_out, files[0].tokenizer_version)
