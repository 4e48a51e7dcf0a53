"""Notices a file that is plainly not in the format as which it is being read."""

import re

from .conll import NOTE, SPAN_TAG, fields_of
from .text import FASTTEXT_LABEL

_STARTS = {
    "fasta": r"(?:[;#].*\n)*>.*(?:\n[A-Za-z*.-]+$|\Z)",
    "conllu": r"# (?:sent_id|text|newdoc|newpar|global\.columns)\b.*\n(?:#.*\n)*1[-\t]"
    r"|# sent_id = |1(?:-\d)?(?:[ \t]\S+){9}$",
    "jsonl": r'\{ *".*\}$|\[\s*\{\s*"',
    "tsv": r'(?i:(?:.*\t)?"?text"?\t|.*\t"?text"?$)',
    "csv": r'(?i:sep=.$|(?:[\w "]*[,;])*"?text"?(?:[,;][\w "]*)+$|(?:[\w "]*[,;])+ ?"?text"?$)',
}


def lookalike(lines: list[str]) -> str | None:
    """The format that a file's first lines, stripped, clearly have. None for plain text."""
    filled = [line for line in lines if line]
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
    if start.startswith("-DOCSTART-") or (is_even and len(rows) > 9 and "" in lines[1:-1]):
        return "conll"
    if len(filled) > 2 and len({line.count("\t") for line in filled}) == 1 and "\t" in filled[0]:
        return "tsv"
    return None
