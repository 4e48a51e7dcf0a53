import numpy as np
import pytest

from flash_elmo import load
from flash_elmo.cli import main
from tests.command import write_text
from tests.helpers import TEXT

QUERY = ["I", "saw", "the", "cat"]
LINES = [[], *TEXT]


@pytest.fixture
def neighbors(odd_folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("flash_elmo.language.neighbors.SENTENCES_AT_ONCE", 5)

    def neighbors(*flags, lines=LINES, status=0):
        given = str(write_text(tmp_path / "text", lines)), "--in", " ".join(QUERY)
        assert main(["neighbors", *given, "--model", str(odd_folder), *flags]) == status
        said = capsys.readouterr()
        return said.err if status else [line.split("\t") for line in said.out.splitlines()]

    return neighbors


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def assert_ranked(found, wanted):
    wanted = sorted(wanted, key=lambda row: -row[0])[:10]
    assert [row[1:] for row in found] == [[str(n), " ".join(tokens)] for _, n, tokens in wanted]
    assert [float(row[0]) for row in found] == pytest.approx([row[0] for row in wanted], abs=1e-4)


def test_sentences_are_ranked_by_their_mean_vectors(neighbors, odd_folder):
    query, *means = (x.mean(axis=(0, 1)) for x in load(odd_folder).embed([QUERY, *TEXT]))
    assert_ranked(neighbors(), [(cosine(query, x), n + 2, TEXT[n]) for n, x in enumerate(means)])


def test_every_use_of_a_word_is_ranked_in_its_context(neighbors, odd_folder):
    query, *layers = load(odd_folder).embed([QUERY, *TEXT])
    wanted = [
        (cosine(query[1, 2], layers[n][1, i]), n + 2, [*tokens[:i], f"[{word}]", *tokens[i + 1 :]])
        for n, tokens in enumerate(TEXT)
        for i, word in enumerate(tokens)
        if word in ("the", "The")
    ]
    assert_ranked(neighbors("--word", "THE", "--layers", "1"), wanted)


def test_equals_come_in_order_and_escapes_are_shown(neighbors):
    found = neighbors("--top", "3", lines=[["\x07"], QUERY, QUERY])
    assert [row[1:] for row in found] == [
        ["2", "I saw the cat"],
        ["3", "I saw the cat"],
        ["1", r"\x07"],
    ]


@pytest.mark.parametrize(
    "flags, lines, message",
    [
        (["--word", "dog"], TEXT, "'dog' is not a token of --in"),
        (["--word", "cat"], [["dog"]], "has no token 'cat'"),
        (["--in", " "], TEXT, "--in has no tokens"),
        ([], [[]], "has no tokens"),
        (["--layers", "3"], TEXT, "layers are 0 to 2"),
    ],
)
def test_what_cannot_be_compared(neighbors, flags, lines, message):
    assert message in neighbors(*flags, lines=lines, status=2)
