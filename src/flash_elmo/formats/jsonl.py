"""JSON Lines: an object a line, with a text and its label, or with lists of tokens and tags."""

import json
import math
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..files.lines import NOT_TEXT, Lines, bad_line
from .columns import Columns, listed, plain
from .records import Record

TEXT_KEYS, _LABEL_KEYS = ("text", "tokens"), ("label", "tags")


def read_jsonl(path: Path, lines: Lines, wanted: Columns) -> Iterator[Record]:
    spellings: dict[float, str] = {}
    for count, (number, line) in enumerate(x for x in lines if x[1]):
        try:
            fields = fields_in(line)
            label = _label(fields, wanted.label, spellings) if wanted.labelled else None
            record = _record(fields, label, wanted)
            if wanted.pair:
                record = record._replace(pair=_pair(fields, wanted)._replace(lines=[number]))
            key = _field(fields, wanted.key, (), "--key-column") if wanted.key else count
            record = record._replace(key=_string(key).strip())
        except ValueError as error:
            raise bad_line(path, number, str(error)) from None
        yield record._replace(lines=[number] * len(record.rows or [0]))


def fields_in(line: str) -> dict[str, Any]:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise ValueError("is not a JSON object. JSON Lines has one whole object on each line.")
    return {plain(key): value for key, value in fields.items()}


def _label(fields: dict[str, Any], key: str | None, spellings: dict[float, str]) -> Any:
    """A label or a list of them. A number keeps its first spelling, so 1.0 after 1 is one class."""

    def spelled(value: Any) -> Any:
        is_number = isinstance(value, int | float)
        return spellings.setdefault(value, _string(value)) if is_number else value

    label = _field(fields, key, _LABEL_KEYS, "--label-column")
    return list(map(spelled, label)) if isinstance(label, list) else spelled(label)


def _pair(fields: dict[str, Any], wanted: Columns) -> Record:
    if plain(wanted.pair or "") in (plain(wanted.text or "text"), plain(wanted.label or "label")):
        raise ValueError("has one key for --pair-column and for the text or the label.")
    text = _field(fields, wanted.pair, (), "--pair-column")
    return _record({"text": text}, None, Columns(None, None, labelled=False))


def _record(fields: dict[str, Any], label: Any, wanted: Columns) -> Record:
    keys = TEXT_KEYS[::-1] if isinstance(label, list) else TEXT_KEYS  # tags belong to the tokens
    text = _field(fields, wanted.text, keys, "--text-column")
    if not isinstance(text, list):
        if isinstance(label, list) and len(label) != 1:
            raise ValueError(
                "has a list of labels. A text has one, and tags need a list of tokens."
            )
        labels = [_string(label[0] if isinstance(label, list) else label)]
        return Record("", [], labels if wanted.labelled else None, text=_string(text))
    tokens = list(map(_string, text))
    if not all(token.strip(string.whitespace) for token in tokens):  # a wide space is a token
        raise ValueError("has an empty token.")
    if not isinstance(label, list):
        return Record("", tokens, [_string(label)] if wanted.labelled else None)
    if len(label) != len(tokens):
        raise ValueError(f"has {len(tokens)} tokens, but {len(label)} tags.")
    tags = list(map(_string, label))
    return Record("", tokens, tags, rows=[list(row) for row in zip(tokens, tags, strict=True)])


def _field(fields: dict[str, Any], chosen: str | None, usual: tuple[str, ...], flag: str) -> Any:
    keys = [plain(chosen)] if chosen else usual
    for key in keys:
        if key in fields:
            return fields[key]
    raise ValueError(f"has no key {keys[0]!r}. Choose among {listed([*fields])} with {flag}.")


def _string(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ValueError("has a list or an object where a text, a token, a label or an id belongs.")
    if value is None or (isinstance(value, float) and math.isnan(value)):  # pandas' missing value
        return ""
    text = value if isinstance(value, str) else json.dumps(value)
    if wrong := NOT_TEXT.search(text):
        raise ValueError(f"has {wrong[0]!a}, which is not a character of any text.")
    return text
