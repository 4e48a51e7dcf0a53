from itertools import product

import pytest

from flash_elmo.cli import main
from tests.command import write_text
from tests.training.runs import NOISES, toy_language

LINES = [["The", "cow", "mooed", "."], [], ["The", "dog", "barked", "."]]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """In the current folder: classes.tsv, tags.conll and text."""
    monkeypatch.chdir(tmp_path)
    table, tagged = [["label\ttext"]], []
    for tokens in toy_language(60):
        is_pet = tokens[1] in ("dog", "cat")
        table.append(["pet\t" if is_pet else "wild\t", *tokens])
        tags = "O S-pet O O" if is_pet else "O B-wild E-wild O"
        tagged += [*zip(tokens, tags.split(), strict=True), []]
    for name, rows in ("classes.tsv", table), ("tags.conll", tagged), ("text", LINES):
        write_text(tmp_path / name, rows)
    return tmp_path


@pytest.fixture
def pairs(files):
    """pairs.tsv, in which neither text alone tells the label, and their order matters."""
    rows = []
    for (a, x), (b, y) in product(NOISES.items(), repeat=2):
        label = "same" if a == b else "before" if a < b else "after"
        rows.append(f"The {a} {x} .\t{b} {y}\t{label}\n")
    (files / "pairs.tsv").write_text("first\tsecond\tlabel\n" + "".join(rows * 4))
    return "--text-column", "first", "--pair-column", "second"


@pytest.fixture
def run(files, capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        said = capsys.readouterr()
        return said.err if status else said.out.splitlines()

    return run
