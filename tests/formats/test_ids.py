"""A table's own ids as keys, and labels that are joined to proteins by their ids."""

import json
import pickle
import re

import pandas as pd
import pytest

from flash_elmo.cli import main
from tests.command import embedded
from tests.helpers import DATA, ROOT

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PROTEINS = ">sp|P1|ONE\nMKT\nAY\n>p2 second\nGG\n"


def test_the_commands_use_a_tables_own_ids(tmp_path, capsys):
    table, flags = DATA / "cases" / "own_ids.csv", ["--tokenize", "--key-column", "id"]
    assert list(embedded(table, tmp_path / "out.npz", *flags)) == ["a7", "b2", "c9", "d1"]
    assert main(["score", str(table), "--json", *flags]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [json.loads(line)["key"] for line in lines] == ["a7", "b2", "c9", "d1"]


@pytest.mark.parametrize(
    "name, text, column",
    [
        ("a.csv", "Text;ID\na b; 007\n;x y\n", "id"),
        ("a.csv", ",text\n007,a b\nx y,\n", "1"),
        ("a.tsv", "id\ttext\n007\ta b\nx y\n", "ID"),
        ("a.jsonl", '{"id": "007", "text": "a b"}\n{"id": "x y", "tokens": []}', "id"),
    ],
)
def test_ids_are_keys(source, name, text, column):
    found = source(name, text, key_column=column).records()
    assert [record[:2] for record in found] == [("007", ["a", "b"]), ("x y", [])]


def test_a_sentences_key_starts_with_its_rows_id(source):
    found = source("a.csv", "id,text\na7,He left. She sat.", key_column="id", split_sentences=True)
    assert [record.key for record in found.records()] == ["a7.0", "a7.1"]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.csv", "id,text\n1,a\n2,b\n1,c\n", "line 4, repeats the id '1' of line 2"),
        ("a.csv", "id,text\n1,a\n ,b\n", "line 3, has no id"),
        ("a.csv", "name,text\n1,a\n", "has 'name', 'text'.*--key-column"),
        ("a.jsonl", '{"id": 1, "text": "a"}\n{"id": "1", "text": "b"}', "line 2, repeats"),
        ("a.jsonl", '{"id": null, "text": "a"}', "line 1, has no id"),
    ],
)
def test_ids_that_cannot_be_keys_are_refused(source, name, text, message):
    with pytest.raises(ValueError, match=message):
        list(source(name, text, key_column="id").records())


def test_the_manuals_join_puts_each_score_on_its_row(tmp_path, monkeypatch):
    texts = ["One cat.", "", "N/A", "  ", "=1+1 null", 'Two, "big"\ndogs.', "text", "Three mice."]
    pd.DataFrame({"text": texts, "key": "same"}).to_csv(tmp_path / "stimuli.csv", index=False)
    page = (ROOT / "docs" / "files.md").read_text("utf-8")
    code = re.findall(r"```python\n(.*?)```", page[: page.index("## Stored vectors")], re.S)
    monkeypatch.chdir(tmp_path)

    def run(command, stdout, check):
        with monkeypatch.context() as patched:
            patched.setattr("sys.stdout", stdout)
            assert main(command[1:]) == 0

    monkeypatch.setattr("subprocess.run", run)
    exec("".join(code), names := {})
    assert list(names["scores"]["text"]) == texts
    assert list(names["scores"]["forward"].notna()) == [bool(x.strip()) for x in texts]
    joined = names["tokens"].groupby("text")["token"].sum()
    assert dict(joined) == {x: "".join(x.split()) for x in texts if x.strip()}


def test_records_can_be_cut_apart_from_their_file(source):
    given = source("a.txt", "He left. She sat.\n\nIt's late.\n", split_sentences=True)
    whole, uncut = list(given.records()), list(given.uncut())
    given.path.unlink()
    given, uncut = pickle.loads(pickle.dumps((given, uncut)))
    assert [x for record in uncut for x in given.cut(record)] == whole and len(whole) == 3


def test_a_treebank_gives_lemmas_and_parts_of_speech(source):
    (found,) = source("a.conllu", "1\tsaid\tsay\tVERB" + "\t_" * 6).records()
    assert (found.tokens, found.lemmas, found.parts_of_speech) == (["said"], ["say"], ["VERB"])


def test_a_table_gives_each_protein_a_label(source):
    table = source("a.csv", "label,ID\nx,P1\ny,>p2\nx,P1\nz,p3\n").path
    found = source("a.fasta", PROTEINS).with_labels(table)
    assert [(x.labels, x.lines, x.rows) for x in found] == [(["x"], [2], None), (["y"], [3], None)]


@pytest.mark.parametrize("header", ["sp|P1|ONE", "P1", "P1 SET=train"])
def test_fasta_gives_each_residue_a_label(source, header):
    labels = source("labels.FA", f">p2\r\n01\r\n\r\n>{header}\r\nHh-\r\n. C\r\n").path
    table = source("a.csv", "id,text\nP1,MKTAY\np2,GG\n", residues=True, key_column="id")
    for proteins in source("a.fasta", PROTEINS), table:
        first, second = proteins.with_labels(labels)
        assert (first.labels, first.lines) == (list("Hh-.C"), [4] * 5)
        assert second.rows == [["G", "0"], ["G", "1"]]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("l.fasta", ">P1\nHHHH\n>p2\nCC\n", "l.fasta, line 1, has 4 labels for the 5 residues"),
        ("l.fasta", ">P1\nHHHHH\n", "a.fasta, line 4, has the id 'p2', which is not in"),
        ("l.fasta", ">p2\nCC\n>p2\nCH\n", "line 3, gives 'p2' another label than line 1"),
        ("l.csv", "id,label\np2,x\np2,y\n", "line 3, gives 'p2' another label than line 2"),
        ("l.csv", "id,label\np2,\n", "l.csv, line 2, has no label"),
        ("l.txt", "", "must end in .csv, .tsv, .jsonl or .fasta"),
    ],
)
def test_labels_that_do_not_fit_are_refused(source, name, text, message):
    with pytest.raises(ValueError, match=message):
        list(source("a.fasta", PROTEINS).with_labels(source(name, text).path))
