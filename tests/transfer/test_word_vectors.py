import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo.transfer.word_vectors import read_word_vectors

WORDS, TABLE = ["the", "Café", "\u00a0"], [[1, -0.5], [0.25, 2], [3e-5, 0]]
GLOVE = "the 1 -0.5\nCafé 0.25 2\n\u00a0 3e-05 0\n"


def binary(words, table, end=b"\n"):
    rows = (x.encode() + b" " + row.tobytes() + end for x, row in zip(words, table, strict=True))
    return b"%d %d\n" % table.shape + b"".join(rows)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_word_vectors(tmp_path / "a")

    return read


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "3 2\n" + GLOVE.replace("\n", " \n"),  # word2vec's text, and fastText's .vec
        "\ufeff3 2\r\n" + GLOVE.replace(" ", "\t").replace("\n", "\r\n") + "\r\n",
        gzip.compress(binary(WORDS, np.float32(TABLE))),
    ],
    ids=range(4),
)
def test_each_format(read, content):
    vectors = read(content)
    assert vectors.words == WORDS and np.array_equal(vectors.table, np.float32(TABLE))
    assert vectors(["café", "THE", "absent"]).tolist() == [TABLE[1], TABLE[0], [0, 0]]


@given(st.lists(st.sampled_from(b"\n 0a"), min_size=12, max_size=12), st.booleans())
def test_a_binary_vector_may_hold_spaces_and_line_breaks(read, values, breaks):
    table = np.frombuffer(b"".join(bytes([x, 0xCC, x, 0x3F]) for x in values), "<f4").reshape(3, 4)
    vectors = read(binary(WORDS, table, b"\n" * breaks))
    assert vectors.words == WORDS and np.array_equal(vectors.table, table)


@pytest.mark.parametrize("header", ["", "3 3\n"])
@pytest.mark.parametrize("first", ["ho chi", ". . .", "1990", "at 5 pm"])
def test_the_first_word_may_hold_spaces_or_numbers(read, header, first):
    vectors = read(f"{header}{first} 0.4 0.5 0.6\nfine 0.1 0.2 0.3\ndull 0.7 0.8 0.9\n")
    assert vectors.words == [first, "fine", "dull"]
    assert vectors(["dull"])[0] == pytest.approx([0.7, 0.8, 0.9])


def test_words_with_spaces_and_in_several_cases(read):
    vectors = read("us 1\n. . . 2\nUS 3\nus 4\n")
    assert vectors(["us", ". . .", "US", "Us"]).ravel().tolist() == [1, 2, 3, 1]


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "has no word vectors"),
        ("a 1 2\nb 1\n", "line 2, is not a word and 2 numbers"),
        ("a 1 2\nb 0.1 0.2 0.3\n", "line 2, is not a word and 2 numbers"),
        (GLOVE.replace("\n", "\r"), "line 1, holds a carriage return"),
        ("Plain text .\n", "line 1, is not a word"),
        ("a 1\nb nan\n", "gives 'b' a vector that is not finite"),
        ("4 2\n" + GLOVE, "has 3 vectors, but its first line promises 4"),
        (binary(WORDS, np.float32(TABLE))[:-3], "has 2 vectors"),
        (gzip.compress(GLOVE.encode())[:-9], "a is a damaged or incomplete compressed file"),
        (gzip.compress(GLOVE.encode())[:-8] + bytes(8), "a is a damaged"),
        (gzip.compress(b"")[:10] + b"\xff" * 20, "a is a damaged"),
        ("1 2\na 0,5 0,25\n", "line 2, is not a word and 2 numbers"),
        ("1 3\na 0.5 0.25\n", "line 2, is not a word and 3 numbers"),
        (b"\xba\x16\x4f\x2f\x0c\0", "Give the .vec file"),
        (b"PK\3\4", "zip archive"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("form", ["vec", "glove", "binary"])
def test_a_word_that_is_a_space(tmp_path, form, place):
    words, table = ["fine", "dull"], np.arange(1, 10, dtype="<f4").reshape(3, 3) / 8
    words.insert(place, " ")
    rows = [x.tobytes() if form == "binary" else " ".join(map(str, x)).encode() for x in table]
    lines = [word.encode() + b" " + row + b"\n" for word, row in zip(words, rows, strict=True)]
    (tmp_path / "vectors").write_bytes(b"3 3\n" * (form != "glove") + b"".join(lines))
    vectors = read_word_vectors(tmp_path / "vectors")
    assert vectors.words == words and np.array_equal(vectors.table, table)
