"""Files as people really have them are read rightly, or refused with the flag that reads them."""

import csv
import json
import os
import random
import sys

import pyarrow as pa
import pytest

from flash_elmo.characters import token_lists
from flash_elmo.cli import main
from flash_elmo.formats.inputs import Input
from tests.command import MODEL, embed, embedded, python
from tests.helpers import DATA, shared

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CASES = DATA / "cases"
PROTEIN = "MKTAYIAKQRQISFVKSHFSRQ"


def texts(found):
    return [" ".join(record.tokens) for record in found.records()]


@pytest.mark.parametrize(
    "name, flags, words",
    [
        ("raw_prose.txt", "", ["--tokenize", "--no-tokenize", "'door,'"]),
        ("no_text_column.csv", "", ["'id', 'review', 'label'", "--text-column"]),
        ("title_row.csv", "", ["line 1", "title above the header"]),
        ("bare_proteins.txt", "", ["--residues", "FASTA"]),
        ("aligned.fasta", "", ["line 4", "gap", "--drop-gaps"]),
        ("msa.a3m", "", ["line 5", "gap", "--drop-gaps"]),
        ("tokenised.txt", "--tokenize --language zz", ["'zz'"]),
        ("tokenised.txt", "--tokenize --no-tokenize", ["--no-tokenize cannot go with"]),
        ("tokenised.txt", "--tokenize --residues", ["--residues cannot go with"]),
        ("tokenised.txt", "--key-column id", ["--key-column is for CSV"]),
        ("tokenised.txt", "--drop-gaps", ["--drop-gaps needs FASTA or --residues"]),
        ("tokenised.txt", "--residues", ["line 1", "not a residue"]),
        ("short_comments.conll", "--residues", ["--residues is for text"]),
        ("aligned.fasta", "--drop-gaps --keep-gaps", ["--keep-gaps cannot go with"]),
    ],
)
def test_a_refusal_names_the_way_out_and_writes_nothing(tmp_path, capsys, name, flags, words):
    assert embed(CASES / name, tmp_path / "out.npz", *flags.split()) == 2
    error = capsys.readouterr().err
    assert [word for word in words if word not in error] == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "name, options, wanted",
    [
        ("quoted_commas.csv", {}, ["A fine film .", "A dull film ."]),
        (
            "semicolons_in_text.csv",
            {"text_column": "1"},
            ["Hello there ; my friend ; how are you", "Good night"],
        ),
        ("short_comments.conll", {}, ["The cat", "It ran"]),
        ("msa.a3m", {"drop_gaps": True}, [" ".join(PROTEIN), " ".join("MKTAYGSIAKQRQISFVKSH")]),
    ],
)
def test_a_case_is_read_whole(name, options, wanted):
    assert texts(Input(CASES / name, **options)) == wanted


@pytest.mark.parametrize(
    "command",
    [
        "score {raw}",
        "neighbors {raw} --in door --model {model}",
        "fill --file {raw} --word door",
        "train {raw} --out {out}",
        "fit {table} --out {out} --model {model}",
        "embed {tokenised} {out}.npz --warm-up {raw} --model {model}",
    ],
)
def test_every_command_refuses_raw_text_before_any_output(tmp_path, capsys, command):
    raw, table = CASES / "raw_prose.txt", tmp_path / "raw.tsv"
    table.write_text("text\tlabel\n" + "Well, it was fine!\tgood\nDull, dull, dull.\tbad\n" * 10)
    names = {"raw": raw, "table": table, "tokenised": CASES / "tokenised.txt", "model": MODEL}
    assert main([x.format(out=tmp_path / "out", **names) for x in command.split()]) == 2
    out, error = capsys.readouterr()
    assert out == "" and "--tokenize" in error and "--no-tokenize" in error
    assert list(tmp_path.iterdir()) == [table]


def test_either_flag_lets_raw_text_in(tmp_path):
    kept = embedded(CASES / "raw_prose.txt", tmp_path / "kept.npz", "--no-tokenize")
    cut = embedded(CASES / "raw_prose.txt", tmp_path / "cut.npz", "--tokenize")
    assert (kept["0"].shape[1], cut["0"].shape[1]) == (7, 9)


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/fd")
def test_raw_text_late_in_a_pipe_is_refused_before_the_first_record(tmp_path):
    out, into = os.pipe()
    os.write(into, b"a b\n" * 990 + (CASES / "raw_prose.txt").read_bytes())
    os.close(into)
    (tmp_path / "pipe").symlink_to(f"/dev/fd/{out}")
    with pytest.raises(ValueError, match="--no-tokenize"):
        next(Input(tmp_path / "pipe", refuse_raw=True).records())
    os.close(out)


def test_tokens_that_come_as_a_list_are_never_raw(source):
    tokens = ["door,", "left.", "said!", "what?"]
    listed = json.dumps({"tokens": tokens})
    for name, text in ("a.conll", "\n".join(tokens)), ("a.jsonl", listed):
        assert list(source(name, text, refuse_raw=True).sentences()) == [tokens]


def test_the_second_text_of_a_pair_may_be_the_raw_one(source):
    text = "text\tother\tlabel\n" + "a b\tWell, it was fine!\tx\n" * 3
    with pytest.raises(ValueError, match="--no-tokenize"):
        list(source("a.tsv", text, pair_column="other", refuse_raw=True).examples())


@pytest.mark.parametrize(
    "name",
    [
        "ewt/dev.txt",
        "news/heldout.txt",
        "news/train-0.txt.gz",
        "sst5/train.tsv",
        "sst5/test.tsv",
        "trec6/train.tsv",
        "trec6/test.tsv",
        "semcor/test.conll.gz",
        "wnut17/test.conll",
    ],
)
def test_no_tokenised_corpus_is_refused(name):
    assert next(Input(shared(name), refuse_raw=True).sentences())


@pytest.mark.parametrize("name", ["a.json", "a.txt", "a.jsonl", "a.csv"])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("array", [[{"text": "a b"}] * 99, ["a b", "c d"], [["a", "b"], ["c"]]])
def test_a_json_array_is_refused(source, name, indent, array):
    with pytest.raises(ValueError, match=r"is a JSON array.*JSON Lines"):
        texts(source(name, json.dumps(array, indent=indent)))


@pytest.mark.parametrize("name", ["a.txt", "a.seq", "a.csv", "a.tsv", "a.conll"])
def test_fasta_under_another_name_is_refused(source, name):
    with pytest.raises(ValueError, match="--input-format fasta"):
        texts(source(name, f">p1\n{PROTEIN}\n", text_column="1"))


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.txt", f"{PROTEIN}\n\n{PROTEIN}*\n"),
        ("a.txt", "sequence\n" + f"{PROTEIN.lower() * 3}\n" * 3),
        ("a.txt", "SIINFEKL\nGILGFVFTL\nNLVPMVATV\n"),
        ("a.csv", f"id,text\np1,{PROTEIN}\n"),
        ("a.jsonl", json.dumps({"text": f"--{PROTEIN}"})),
    ],
)
def test_bare_proteins_need_residues(source, name, text):
    with pytest.raises(ValueError, match="--residues"):
        texts(source(name, text))
    found = list(source(name, text, residues=True, drop_gaps=True).sentences())
    assert found and all(len(x) == 1 and x == x.upper() for tokens in found for x in tokens)


@pytest.mark.parametrize(
    "text",
    [
        "INTERNATIONALIZATION\nRESPONSIBILITY\n",
        "THE\nCAT\nSAT\nAND\nSLEPT\nALL\nDAY\n",
        "Donaudampfschiff\nRechtsschutzversicherung\n",
        "> He wrote that",
        "The cat sat .\nThe dog ran .\n\n" * 9,
        "the cat sat\nthe dog ran\n\n" * 9,
        '[ " Hello " ] he said\n',
        "BZh is no archive\n",
        "BZh9 neither\n",
    ],
)
def test_text_that_is_like_something_else_is_read(source, text):
    assert texts(source("a.txt", text)) == text.splitlines()


def test_plain_text_imports_no_decompressor(tmp_path):
    (tmp_path / "a.txt").write_text("But ( this ) is plain\n")
    code = (
        "import pathlib, sys; from flash_elmo.formats.inputs import Input;"
        "list(Input(pathlib.Path(sys.argv[1])).records()); print('xopen' in sys.modules)"
    )
    assert python(code, tmp_path / "a.txt").strip() == "False"


def test_a_protein_has_the_same_vectors_however_it_comes(tmp_path):
    aligned = embedded(CASES / "aligned.fasta", tmp_path / "a.npz", "--drop-gaps")
    bare = embedded(CASES / "bare_proteins.txt", tmp_path / "b.npz", "--residues")
    kept = embedded(CASES / "aligned.fasta", tmp_path / "c.npz", "--keep-gaps")
    assert aligned["aligned"] == pytest.approx(aligned["plain"], abs=1e-5)
    assert bare["0"] == pytest.approx(aligned["plain"], abs=1e-5)
    assert (bare["0"].shape[1], kept["aligned"].shape[1]) == (22, 38)


def test_residues_have_offsets(source):
    (found,) = source("a.txt", "m-k t\n", residues=True, drop_gaps=True, offsets=True).records()
    assert (found.tokens, found.offsets) == (["M", "K", "T"], [(0, 1), (2, 3), (4, 5)])


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_a_header_shows_the_delimiter_whatever_the_cells_hold(tmp_path, delimiter, columns):
    choose, pieces = random.Random(0), ["a", "b c", ",", ", ", ";", " ; ", '"', "\n", "1,5"]
    for _ in range(50):
        rows = [["x" + "".join(choose.choices(pieces, k=4)) for _ in range(columns)] for _ in "123"]
        rows[0][place := choose.randrange(columns)] = "text"
        with (tmp_path / "a.csv").open("w", newline="") as saved:
            csv.writer(saved, delimiter=delimiter).writerows(rows)
        assert [x.text for x in Input(tmp_path / "a.csv").records()] == [x[place] for x in rows[1:]]


@pytest.mark.parametrize(
    "text, wanted",
    [
        ("Hallo, Welt;gut\nGute Nacht;gut\n", ["Hallo, Welt", "Gute Nacht"]),
        ("Hallo, Welt;gut\nNacht, Welt;gut\n", ["Hallo, Welt", "Nacht, Welt"]),
        ("Hello ; there,good\nGood ; night,bad\n", ["Hello ; there", "Good ; night"]),
        ("Hello ; there\nGood night\n", ["Hello ; there", "Good night"]),
        ("Hello ; there\nGood ; night\n", ["Hello ; there", "Good ; night"]),
        ("Hello , world\nGood night\n", ["Hello , world", "Good night"]),
        ('"a, b; c"\n"d; e"\n', ["a, b; c", "d; e"]),
    ],
)
def test_a_table_without_a_header_cuts_no_text_short(source, text, wanted):
    assert texts(source("a.csv", text, text_column="1")) == wanted


@pytest.mark.parametrize("delimiter", ",;")
def test_csv_that_is_called_tsv_is_read(source, delimiter):
    assert texts(source("a.tsv", f'id{delimiter}text\n1{delimiter}"a, b"\n')) == ["a, b"]


def test_two_delimiters_that_fit_equally_are_refused(source):
    text = "a b;1,5\nc d;2,5\n"
    with pytest.raises(ValueError, match=r"line 1, can be divided at ',' or at ';'.*sep="):
        texts(source("a.csv", text, text_column="1"))
    assert texts(source("a.csv", "sep=;\n" + text, text_column="1")) == ["a b", "c d"]


def test_a_title_is_not_taken_for_a_row(source):
    for title in "Reviews of March\n", "Reviews of March,\n":
        with pytest.raises(ValueError, match=r"line 2.*header"):
            texts(source("a.csv", title + "text,label\na b,good\n", text_column="1"))


@pytest.mark.parametrize("line", ["# SYM", "# #", "# NOUN", "# B-tag", "#\tanything"])
def test_a_real_token_hash_is_kept(source, line):
    assert texts(source("a.conll", f"{line}\n1 NUM\n\nthe DET\ncat NOUN\n")) == ["# 1", "the cat"]


@pytest.mark.parametrize("comment, tag", [("# NEWS", "DET"), ("# 12", "DET"), ("# wiki", "det")])
def test_a_comment_that_may_be_a_token_is_refused(source, comment, tag):
    with pytest.raises(ValueError, match="line 3, may be a comment, or the token #"):
        texts(source("a.conll", f"a {tag}\n\n{comment}\nthe {tag}\n"))


def test_the_last_field_of_a_ragged_glue_row_is_its_gold_label(source):
    columns = {"text_column": "sentence1", "pair_column": "sentence2", "label_column": "gold_label"}
    rows = [x.split("\t") for x in (CASES / "glue_ragged.tsv").read_text().splitlines()[1:]]
    found = Input(CASES / "glue_ragged.tsv", **columns).examples()
    assert [(x.text, x.labels) for x in found] == [(row[1], row[-1:]) for row in rows]
    short = "sentence1\tsentence2\tlabel1\tlabel2\tlabel3\tgold_label\na\tb\tno\tyes\tyes\n"
    assert [x.labels for x in source("a.tsv", short, **columns).examples()] == [["yes"]]


def test_an_arrow_column_is_a_list_of_sentences():
    sentences = [["a", "b"], [], ["c"]]
    for column in pa.array(sentences), pa.chunked_array([sentences]), map(pa.array, sentences):
        assert token_lists(column, "batch") == sentences


@pytest.mark.parametrize(
    "name, text, options, said",
    [
        ("a.csv", "text\n" + f"{PROTEIN}\n" * 9 + "N/A\nMKT AY\n", {}, "--residues"),
        ("a.txt", f"{PROTEIN.lower()}\n" * 2, {}, "--residues"),
        ("a.txt", ">a\nMKTAYIAKQR QISFVKSHFS\n", {}, "--input-format fasta"),
        ("a.txt", 'id,review,label\n1,"Fine , really",pos\n', {}, "id,review,label"),
        ("a.txt", ";Review Text\n0;Fine\n", {}, "--input-format csv"),
        ("a.csv", "Hi there; my friend\nGood night; sleep well\n", {"text_column": "1"}, "sep=;"),
        ("a.csv", "Reviews of March\ntext\nA fine film\n", {"text_column": "1"}, "title"),
        ("a.txt", "یہ کتاب اچھی\u06d4\n" * 3, {"refuse_raw": True}, "--tokenize"),
    ],
)
def test_others_of_the_same_kinds_are_refused(source, name, text, options, said):
    with pytest.raises(ValueError, match=said):
        list(source(name, text, **options).records())


def test_a_raw_query_is_refused_as_a_raw_file_is(capsys):
    query = "--in", "Well, the door, it is open."
    assert main(["neighbors", str(CASES / "tokenised.txt"), *query, "--model", str(MODEL)]) == 2
    assert "--no-tokenize" in capsys.readouterr().err


def test_a_spreadsheet_s_list_of_targets(tmp_path, capsys):
    flags = "--words-file", (words := tmp_path / "words.csv")
    words.write_text('"minister",\nplan,\n')
    assert embed(CASES / "tokenised.txt", tmp_path / "a.npz", *flags) == 0
    assert "minister: 1 use" in capsys.readouterr().err
    words.write_text("minister,3\nplan,4\n")
    assert embed(CASES / "tokenised.txt", tmp_path / "b.npz", *flags) == 2
