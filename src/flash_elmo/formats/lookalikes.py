"""Refuses a file that is plainly not in the format as which it would be read."""

import csv
import re
from pathlib import Path

from ..files.lines import name_of
from .conll import NOTE, SPAN_TAG, fields_of
from .text import FASTTEXT_LABEL

# How each format starts, in lines that are stripped and not blank.
_STARTS = {
    "fasta": r"(?:[;#].*\n)*(?:>.*\n)+(?:[A-Za-z*.-]+|[A-Z*.-]{10}[A-Z*. -]+)$",
    "conllu": r"# (?:sent_id|text|newdoc|newpar|global\.columns)\b.*\n(?:#.*\n)*1[-\t]"
    r"|# sent_id = |1(?:-\d)?(?:[ \t]\S+){9}$",
    "jsonl": r'\{ *"[^"]*" *:.*\}$',
    "json": r'(?:\[\s*)?\{\s*"[^"]*" *:|\[\s*(?:\[\s*)?"\S.*"(?:\s*\])*(?:,$|\Z)',
    "tsv": r'(?i:(?:.*\t)?"?text"?\t|.*\t"?text"?$)',
    "csv": r'(?i:sep=.$|(?:[\w "]*[,;])*"?text"?(?:[,;][\w "]*)+$|(?:[\w "]*[,;])+ ?"?text"?$)',
}
_NAME = r'"?[^\W\d](?:[\w .-]{0,40}\w)?"?'
_HEADER = re.compile(rf"(?:{_NAME})?([,;]){_NAME}(?:\1{_NAME})*")  # pandas leaves the first empty
_RESIDUES = re.compile(r"[.-]*[A-Za-z][A-Za-z*._-]*")
_UNMISTAKABLE = "fasta", "json", "jsonl", "fasttext"  # tables and CoNLL can look like each other


def require_format(path: Path, lines: list[str], kind: str, is_chosen: bool) -> None:
    """`lines` are the first ones, stripped. `is_chosen` is whether the user named the `kind`."""
    seems = _lookalike(lines)
    if seems == "json" and (kind == "jsonl" or not is_chosen):
        raise ValueError(
            f"{name_of(path)} is a JSON array or document. Save it as JSON Lines, with one object "
            'on each line, as to_json(orient="records", lines=True) does in pandas. '
            "If it is text, add --input-format text."
        )
    if not is_chosen and seems not in (None, kind) and (kind == "text" or seems in _UNMISTAKABLE):
        first = next(filter(None, lines))[:100]
        raise ValueError(
            f"{name_of(path)} would be read as {kind}, but seems to need --input-format {seems}. "
            f"Its first line is {first!r}. "
            f"If it really is {kind}, add --input-format {kind}."
        )


def are_proteins(texts: list[str]) -> bool:
    """Whether nearly every text is one run of letters, too long or too odd to be a word."""
    texts = [text for text in map(str.strip, texts) if text]
    runs = list(filter(_RESIDUES.fullmatch, texts))
    letters = "".join(runs)
    if len(runs) < 0.8 * len(texts) or len(letters) < 20 or len(set(letters)) <= 3:
        return False
    # Five letters name none of the twenty amino acids, and most lists of words have them.
    are_peptides = 100 * sum(map(letters.upper().count, "BJOUZ")) < len(letters)
    shortest = (8 if letters.isupper() else 15) if are_peptides else 30
    return len(letters) >= shortest * len(runs)


def _has_header_and_rows(lines: list[str]) -> bool:
    """Whether the first line is names joined by commas or semicolons, and the next ones fit it."""
    if len(lines) < 2 or not (header := _HEADER.fullmatch(lines[0])):
        return False
    rows = csv.reader([line[:10_000] for line in lines[:5]], delimiter=header[1])
    return len(set(map(len, rows))) == 1


def _lookalike(lines: list[str]) -> str | None:
    """The format that the lines clearly have. None for plain text."""
    filled = [line for line in lines if line]
    # Long lines lose their middles, so that the patterns take little time.
    start = "\n".join(line if len(line) < 400 else line[:200] + line[-200:] for line in filled)
    if filled and all(map(FASTTEXT_LABEL.search, filled[:5])):
        return "fasttext"
    rows = [fields_of(line) for line in filled if not NOTE.match(line)]
    is_even = len(rows) > 2 and len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    tags = [row[-1] for row in rows]
    if is_even and "O" in tags and all(map(SPAN_TAG.fullmatch, tags)):
        return "conll"
    for kind, pattern in _STARTS.items():
        if re.match(pattern, start, re.MULTILINE):
            return kind
    if _has_header_and_rows(filled):
        return "csv"
    # Sentences of equal length have even columns too, but they end in a word or a stop.
    has_tags = 2 * sum(tag == tag.upper() and tag not in ".?!" for tag in tags) > max(len(tags), 9)
    if start.startswith("-DOCSTART-") or (is_even and has_tags and "" in lines[1:-1]):
        return "conll"
    if len(filled) > 2 and len({line.count("\t") for line in filled}) == 1 and "\t" in filled[0]:
        return "tsv"
    return None
