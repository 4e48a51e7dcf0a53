"""Users' text in a printed table stays text, and the manual's function restores it."""

import random
import re
from pathlib import Path

import pytest

from flash_elmo.cli.terminal import cell

MANUAL = Path(__file__).parents[2] / "docs" / "files.md"


@pytest.mark.parametrize(
    "text", ["=SUM(A1:A9)", "+cmd|'/c'!A0", "-2+3", "@user", "-LRB-", " =A1", '"=A1"', "=1"]
)
def test_a_formula_gets_an_apostrophe(text):
    assert cell(text) == f"'{text}"


@pytest.mark.parametrize(
    "text",
    ["-5", "+3.5", "-1,000", "-1e-5", "-2%", "-", "--", "=", "@", "-_-", "'s", "1\\/2", "\\", ""],
)
def test_numbers_punctuation_and_words_are_untouched(text):
    assert cell(text) == text


def test_control_characters_are_spelled_out():
    assert cell("a\rb\x1b[2J\t\x9b\u202e") == r"a\x0db\x1b[2J\x09\x9b\u202e"


def test_the_manuals_function_restores_any_text():
    names = {}
    exec(re.search(r"```python\n(import re\n.*?)```", MANUAL.read_text("utf-8"), re.S)[1], names)
    pieces = [*"'\"=+-@ \\\r\n\t\x1b\u2028a5.é", "x1b", "u2028", "x5c"]
    choose = random.Random(0)
    for _ in range(20_000):
        text = "".join(choose.choices(pieces, k=choose.randrange(6)))
        assert cell(text).isprintable()
        assert names["original"](cell(text)) == text
