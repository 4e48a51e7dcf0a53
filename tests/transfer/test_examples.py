"""The examples, run as a user would, on `mini`."""

import itertools
import subprocess
import sys

import pytest

from tests.command import write_text
from tests.helpers import ROOT

pytestmark = pytest.mark.slow


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]


def test_classifying_texts(tmp_path):
    things = ["bridge", "church", "wall", "ship", "castle", "road", "house", "dam", "mill", "pier"]
    rows = (f'HUM,"Who built the {x}, then?"\nNUM,How long is the {x}?\n' for x in things)
    (tmp_path / "a.csv").write_text("label,text\n" + "".join(rows))
    said = example("classify_texts.py", tmp_path / "a.csv", "How tall is it?", "Who wrote it?")
    assert [row[0] for row in said] == ["accuracy 100.0% on 4 held-out rows", "NUM", "HUM"]


def test_word_senses(tmp_path):
    book = (
        "His latest play opens at the\ntheatre tonight. They will play in the league.\n\n"
        "“She wrote a new play about the war.” We hope to play against Spain."
    )
    (tmp_path / "book").write_text(book, encoding="utf-8")
    said = example("word_senses.py", tmp_path / "book", "play", tmp_path / "plot.png")
    assert said[0][0] == said[2][0] != said[1][0] == said[3][0]
    assert [int(row[1]) for row in said] == [i for i in range(len(book)) if book[i:][:4] == "play"]
    assert "film" in said[0][3:] and "fight" in said[3][3:]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_tagging_entities(tmp_path):
    names = ["John Smith", "Mary Jones", "Peter Brown", "Anna White", "David Green"]
    tags = ["B-PER", "L-PER", "O", "O", "U-LOC", "O"]
    for file, places in ("train", ["Paris", "London", "Berlin", "Madrid"]), ("test", ["Tokyo"]):
        texts = (f"{x} went to {y} .".split() for x, y in itertools.product(names, places))
        write_text(
            tmp_path / file, [x for text in texts for x in [*zip(text, tags, strict=True), []]]
        )
    files = (tmp_path / name for name in ("train", "test", "tagger"))
    said = example("tag_entities.py", *files, "Ada Berg flew to Rome.")
    assert ["span F1 100.0% on the test file"] in said
    assert [row[:3] for row in said[-2:]] == [["PER", "0", "Ada Berg"], ["LOC", "17", "Rome"]]
