import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo.files.lines import MAX_LINE_CHARACTERS, MAX_TOKENS
from flash_elmo.formats.inputs import Input
from tests.helpers import DATA, shared

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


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
    "in.conll": (
        "-DOCSTART- -X- O\n\n# id = 1\nAda NNP B-PER\n# SYM O\n\n\n1 CD O\n",
        [("0", ["Ada", "#"]), ("1", ["1"])],
    ),
    "in.csv": (
        'id,Text\n7,"a, b\nc"\n8,\n,\n9,d\n',
        [("0", ["a,", "b", "c"]), ("1", []), ("2", ["d"])],
    ),
    "in.tsv": ('text\tid\n" a\t7\n"b\n\nc"\t8\n', [("0", ['"', "a"]), ("1", ["b", "c"])]),
    "in.jsonl": (
        '{"text": "a b", "n": 1}\n\n{"text": null}\n{"tokens": ["c d", "\\u00e9"]}\n',
        [("0", ["a", "b"]), ("1", []), ("2", ["c d", "é"])],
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
    "bz2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "unpacked gzip": str.encode,
    "joined gzips": lambda text: (
        gzip.compress(text[:9].encode()) + gzip.compress(text[9:].encode())
    ),
}


@pytest.fixture
def records(tmp_path):
    def records(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [record[:2] for record in Input(path, **options).records()]

    return records


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("saved", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(records, name, saved):
    text, wanted = SAMPLES[name]
    name = name.upper() + ".gz" if "gzip" in saved else name
    name += f".{saved}" if saved in ("bz2", "xz") else ""
    if saved == "padded" and name in ("in.csv", "in.tsv"):  # padding would change a quoted cell
        text, wanted = "id\ttext\n7\ta\n", [("0", ["a"])]
    assert records(name, SAVED[saved](text)) == wanted


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("in.txt", b"fine\ncaf\xe9\n", "line 2, is not UTF-8"),
        ("in.txt", "a b\n".encode("utf-16"), "line 1, is not UTF-8"),
        ("in.txt", gzip.compress(b"a b\n" * 99, mtime=0)[:-9], "is a damaged or incomplete"),
        ("in.txt", bz2.compress(b"a b\n")[:-9] + bytes(20), "is a damaged or incomplete"),
        ("in.txt", lzma.compress(b"a b\n")[:-9], "is a damaged or incomplete"),
        ("in.txt", (DATA / "outputs" / "v1.hdf5").read_bytes(), "is an HDF5 file"),
        ("in.conll", "1 Ada\n2 left\n\n1 Go\n", "line 1, starts with the word's .*--text-column 2"),
        ("in.conll", "B-PER Ada\nO left\n", "line 1, starts with a tag.*--text-column 2"),
        ("in.conll", word(1, "a"), "line 1, looks like CoNLL-U.*--input-format conllu"),
        ("in.csv", "id,text\n1,a, b\n", "line 2, has more fields"),
        ("in.csv", "id,text\n1,a\nid,text\n", "line 3, repeats the header"),
        ("in.jsonl", '{"text": "a"}\n{"text": \n', "line 2, is not a JSON object"),
        ("in.jsonl", '{"text": "a"}\n{"body": "b"}', "line 2, has no key 'text'.*'body'.*--text-c"),
        ("in.jsonl", '{"text": "\\ud83d"}', "line 1, has '.ud83d', which is not a character"),
        ("in.jsonl", '{"text": [["a"]]}', "line 1, has a list or an object"),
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
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_bad_file_is_refused_by_name_and_line(records, name, content, message):
    with pytest.raises(ValueError, match=f"{name},? {message}"):
        records(name, content)


def test_a_sequence_at_the_limit_is_read(records):
    assert len(records("in.txt", "a " * MAX_TOKENS)[0][1]) == MAX_TOKENS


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
    assert [record[:2] for record in Input(path).records()] == wanted


@pytest.mark.parametrize(
    "language, line, tokens",
    [
        ("en", "“It isn\u2019t Mr. Li's,” at B&Bs.", "\" It isn 't Mr. Li 's , \" at B & Bs ."),
        ("en", "A well-known cafe\u0301\u00a0(1,000.5)", "A well-known café ( 1,000.5 )"),
        ("en", "", ""),
        ("en", "him\u2060 —there", "him - there"),
        ("fr", "L'eau coule.", "L' eau coule ."),
    ],
)
def test_raw_text_is_cut_by_the_rules_of_moses(records, language, line, tokens):
    assert records("in.txt", line + "\n", language=language) == [("0", tokens.split())]


@pytest.mark.parametrize("name", ["unnamed", "in.txt"])
@pytest.mark.parametrize(
    "text, kind",
    [
        (">p1 a\nMKT\n", "fasta"),
        ("# sent_id = 1\n", "conllu"),
        (word(1, "a"), "conllu"),
        ("Ada B-PER\nleft O\n. O\n", "conll"),
        ("the DET\ndog NOUN\nran VERB\n\n" * 4, "conll"),
        ("label,text\n1,a b\n", "csv"),
        ("label\ttext\n1\ta b\n", "tsv"),
        ("1\ta b\n0\tc\n1\td e f\n", "tsv"),
        ('{"text": "a b"}\n', "jsonl"),
        ("__label__x a b\n", "fasttext"),
    ],
)
def test_another_format_taken_for_text_is_refused(records, name, text, kind):
    with pytest.raises(ValueError, match=f"--input-format {kind}\\."):
        records(name, text)
    found = records(name, text, format="text")
    assert [tokens for _, tokens in found] == [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(
    "text",
    ["a b\n" * 20, "> He wrote , and\nI reply .\n", "text\nword\n", "1 2 3\n", "{ a }\n", ""],
)
def test_text_that_is_a_little_like_another_format_is_left_in_peace(records, text):
    assert len(records("in.txt", text)) == text.count("\n")


@pytest.mark.parametrize(
    "name, text",
    [
        ("in.csv", "id,body\n1,a b\n"),
        ("in.tsv", "id\tbody\n1\ta b\n"),
        ("in.jsonl", '{"body": "a b"}'),
    ],
)
def test_a_table_without_a_text_column_is_refused_until_one_is_chosen(records, name, text):
    assert records(name, text, text_column="Body") == [("0", ["a", "b"])]
    with pytest.raises(ValueError, match=r"'body'.*--text-column"):
        records(name, text)


def test_a_column_by_its_number(records):
    wanted = [("0", ["a", "b"])]
    assert records("in.csv", "1,a b\n", text_column="2") == wanted
    assert records("in.csv", "label,body\n1,a b\n", text_column="2") == wanted
    assert records("in.conll", "1 a\n2 b\n", text_column="2") == wanted
    assert records("in.conllu", word(1, "a"), text_column="ID") == [("0", ["1"])]
    with pytest.warns(UserWarning, match="If it is a header"):
        records("in.csv", "id,body\n1,a b\n", text_column="2")
    with pytest.raises(ValueError, match=r"no column '3'.*from 1 to 2"):
        records("in.csv", "1,a b\n", text_column="3")


def test_an_empty_text_that_pandas_wrote_keeps_its_row(records):
    assert records("in.csv", 'text\na\n""\n\nb\n') == [("0", ["a"]), ("1", []), ("2", ["b"])]


def test_a_fasta_id_that_is_a_description_is_pointed_out_once(records):
    text = ">9ZZA_1|Chain A|Kinase\nMK\n>XP_1.1 made-up A|B subunit\nGG\n"
    with pytest.warns(UserWarning, match="--split-char ' ' --id 0") as warned:
        assert [key for key, _ in records("in.fa", text)] == ["Chain A", "B subunit"]
    assert len(warned) == 1 and len(records("in.fa", text, id_field=1)) == 2


def test_sentences_need_no_distinct_ids(tmp_path):
    (tmp_path / "in.fa").write_text(">a\nMK\n>a\n>a\nT\n")
    assert list(Input(tmp_path / "in.fa").sentences()) == [["M", "K"], ["T"]]


def test_an_archive_or_a_folder_is_refused_as_what_it_is(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "a b\n")
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"), io.BytesIO())
    for name, what in ("a.zip", "zip archive"), ("a.tar.gz", "tar archive"), (".", "folder"):
        with pytest.raises((ValueError, OSError), match=f"is a {what}"):
            list(Input(tmp_path / name).records())


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe_is_read_once(tmp_path):
    out, into = os.pipe()
    os.write(into, gzip.compress(b"text,id\na b,1\n"))
    os.close(into)
    (tmp_path / "in.csv").symlink_to(f"/dev/fd/{out}")
    assert list(Input(tmp_path / "in.csv").sentences()) == [["a", "b"]]
    os.close(out)


@pytest.mark.parametrize("saved", ["plain", "bom", "crlf"])
@pytest.mark.parametrize(
    "options, keys",
    [
        ({"offsets": True}, "0 1 2 3"),
        ({"offsets": True, "language": "en"}, "0 1 2 3"),
        ({"split_sentences": True}, "0.0 1.0 1.1 3.0"),
        ({"split_sentences": True, "unwrap": True}, "0.0 0.1 3.0"),
    ],
)
def test_offsets_find_the_tokens_in_the_file(tmp_path, saved, options, keys):
    text = "  Zoë stood by the\ndoor. He sat.\n \n\ufeffThen he left.\n"
    (tmp_path / "in.txt").write_bytes(SAVED[saved](text))
    found = list(Input(tmp_path / "in.txt", **options).records())
    assert [record.key for record in found] == keys.split()
    for record in found:
        assert [text[record.start :][start:end] for start, end in record.offsets] == record.tokens


def test_a_treebank_gives_the_same_words_as_its_text():
    treebank, text = Input(shared("ewt/dev.conllu")), Input(shared("ewt/dev.txt"))
    assert list(treebank.sentences()) == list(text.sentences())
