import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo.formats.inputs import Input, format_of
from flash_elmo.formats.lines import MAX_LINE_CHARACTERS, MAX_TOKENS
from tests.helpers import shared


def word(word_id, form):
    return f"{word_id}\t{form}" + "\t_" * 8 + "\n"


SAMPLES = {
    "in.txt": (
        "Zoë saw 猫 .\n\n# 1 > 2\n",
        [("0", ["Zoë", "saw", "猫", "."]), ("1", []), ("2", ["#", "1", ">", "2"])],
    ),
    "in.conllu": (
        f"# sent_id = a\n{word('1-2', 'du')}{word(1, 'de')}{word(2, 'le')}{word('2.1', 'x')}"
        f"{word(3, '10 000')}\n\n# text = #\n{word(1, '#')}",
        [("0", ["de", "le", "10 000"]), ("1", ["#"])],
    ),
    "in.fasta": (
        "; a note\n>sp|P1|ONE first\nmk t\nAY*\n\n>p2 second\n>p3\nMKT\n",
        [("P1", list("MKTAY*")), ("p2", []), ("p3", list("MKT"))],
    ),
}
SAVED = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "padded": lambda text: text.replace("\n", " \t\n").encode(),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "joined gzips": lambda text: (
        gzip.compress(text[:9].encode()) + gzip.compress(text[9:].encode())
    ),
}


@pytest.fixture
def records(tmp_path):
    def records(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(Input(path, format_of(path), **options).records())

    return records


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("saved", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(records, name, saved):
    text, wanted = SAMPLES[name]
    name = name.upper() + ".gz" if "gzip" in saved else name
    assert records(name, SAVED[saved](text)) == wanted


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("in.txt", b"fine\ncaf\xe9\n", "line 2, is not UTF-8"),
        ("in.txt", "a b\n".encode("utf-16"), "line 1, is not UTF-8"),
        ("in.txt", gzip.compress(b"a b\n" * 99, mtime=0)[:-9], "is a damaged or incomplete gzip"),
        ("in.txt", "a\n" + "b" * (MAX_LINE_CHARACTERS + 1), "line 2, is longer than 1,000,000"),
        ("in.txt", "a " * (MAX_TOKENS + 1), "line 1, takes a sequence past 250,000"),
        ("in.conllu", "1 a _ _ _ _ _ _ _ _\n", "line 1, is not CoNLL-U"),
        ("in.conllu", word(1, "a") + word(1, "b"), "line 2, has the ID '1' where 2 belongs"),
        ("in.fasta", "MKT\n>p1\n", "line 1, comes before any FASTA header"),
        ("in.fasta", ">p1\nMKT>p2\nMKT\n", "line 2, has '>', which is not a residue"),
        ("in.fasta", ">\nMKT\n", "line 1, has no id"),
        ("in.fasta", ">" + "p" * 10_001, "line 1, has an id of over 10,000"),
        ("in.fasta", ">p1\nMKT\n>p2\nA\n>p1\nAY\n", "line 5, repeats the id 'p1' of line 1"),
        ("in.fasta", ">p1\n" + ("A" * 1000 + "\n") * 300, "line 252, takes a sequence past"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_bad_file_is_refused_by_name_and_line(records, name, content, message):
    with pytest.raises(ValueError, match=f"{name},? {message}"):
        records(name, content)


def test_a_sequence_at_the_limit_is_read(records):
    assert len(records("in.txt", "a " * MAX_TOKENS)[0].tokens) == MAX_TOKENS


@pytest.mark.parametrize(
    "header, options, key",
    [
        ("p1", {}, "p1"),
        ("p1", {"id_field": 0}, "p1"),
        ("p1 a kinase", {}, "p1"),
        ("p1 a kinase", {"id_field": 0}, "p1 a kinase"),
        ("sp|Q8|TITIN x", {}, "Q8"),
        ("sp|Q8|TITIN x", {"id_field": 2}, "TITIN x"),
        ("sp|Q8|TITIN x", {"id_field": -1}, "sp|Q8|TITIN x"),
        ("sp|Q8|TITIN x", {"id_field": 0, "split_char": " "}, "sp|Q8|TITIN"),
    ],
)
def test_fasta_ids(records, header, options, key):
    assert records("in.fa", f">{header}\nMKT\n", **options) == [(key, list("MKT"))]


def test_a_missing_field_names_the_header_and_the_flag(records):
    with pytest.raises(ValueError, match=r"header 'p1'.*--id"):
        records("in.fa", ">p1\nMKT\n", id_field=1)


def test_fasta_files_joined_with_their_byte_order_marks(records):
    joined = ">a\nM\n".encode("utf-8-sig") + ">b\nK\n".encode("utf-8-sig")
    assert records("in.fa", joined) == [("a", ["M"]), ("b", ["K"])]


@given(st.lists(st.text("ACDEFxyz", max_size=40), max_size=6), st.integers(1, 20))
def test_fasta_wrapped_at_any_width(tmp_path_factory, proteins, width):
    path = tmp_path_factory.mktemp("wrapped") / "in.fasta"
    with path.open("w") as file:
        for number, protein in enumerate(proteins):
            lines = [protein[start : start + width] for start in range(0, len(protein), width)]
            print(f">p{number}", *lines, sep="\n", file=file)
    wanted = [(f"p{number}", list(protein.upper())) for number, protein in enumerate(proteins)]
    assert list(Input(path, "fasta").records()) == wanted


@pytest.mark.parametrize(
    "language, line, tokens",
    [
        ("en", "“It isn\u2019t Mr. Li's,” at B&Bs.", "\" It isn 't Mr. Li 's , \" at B & Bs ."),
        ("en", "A well-known cafe\u0301\u00a0(1,000.5)", "A well-known café ( 1,000.5 )"),
        ("en", "", ""),
        ("fr", "L'eau coule.", "L' eau coule ."),
    ],
)
def test_raw_text_is_cut_by_the_rules_of_moses(records, language, line, tokens):
    assert records("in.txt", line + "\n", language=language) == [("0", tokens.split())]


@pytest.mark.parametrize("start", [">p1\n", "# sent_id = 1\n", word(1, "a")])
def test_another_format_taken_for_text_is_pointed_out(records, start):
    with pytest.warns(UserWarning, match="--input-format"):
        records("unnamed", start)


def test_a_treebank_gives_the_same_words_as_its_text():
    treebank, text = Input(shared("ewt/dev.conllu"), "conllu"), Input(shared("ewt/dev.txt"))
    assert list(treebank.records()) == list(text.records())
