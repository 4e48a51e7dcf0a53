import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from tqdm import tqdm

from flash_elmo import load
from flash_elmo.checkpoints import seeded
from flash_elmo.cli import main
from tests.command import MODEL, description, embed, write_fasta, write_text
from tests.helpers import DATA, ROOT, TEXT, TINY

QUERY = ["I", "saw", "the", "cat"]
LINES = [[], *TEXT]


@pytest.fixture
def neighbors(odd_folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("flash_elmo.neighbors.SENTENCES_AT_ONCE", 5)
    monkeypatch.setattr("flash_elmo.neighbors._COMPARED_AT_ONCE", 12)

    def neighbors(*flags, lines=LINES, status=0):
        given = str(write_text(tmp_path / "text", lines)), "--in", " ".join(QUERY)
        assert main(["neighbors", *given, "--model", str(odd_folder), *flags]) == status
        said = capsys.readouterr()
        return said.err if status else [line.split("\t") for line in said.out.splitlines()]

    return neighbors


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize("corpus", ["in.txt", "out.hdf5"])
def test_only_a_terminal_is_shown_progress(tmp_path, capsys, monkeypatch, corpus, is_terminal):
    text = write_text(tmp_path / "in.txt", [["a", "cat"], [], ["a", "dog"]])
    assert embed(text, tmp_path / "out.hdf5", "--tokenize") == 0
    monkeypatch.setattr("tqdm.tqdm", lambda **x: tqdm(**x | {"delay": 0, "mininterval": 0}))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    flags = "--in", "cat", "--word", "cat", "--model", str(MODEL)
    assert main(["neighbors", str(tmp_path / corpus), *flags]) == 0
    said = capsys.readouterr()
    assert "[cat]" in said.out
    assert "3 records" in said.err if is_terminal else said.err == "flash-elmo: cat: 1 use\n"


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
        (["--word", "dog"], [["dog"]], "--in has no token 'dog'"),
        (["--word", "cat"], [["dog"]], "has no token 'cat'"),
        (["--in", " "], TEXT, "--in has no tokens"),
        ([], [[]], "has no tokens"),
        (["--layers", "3"], TEXT, "layers are 0 to 2"),
    ],
)
def test_what_cannot_be_compared(neighbors, flags, lines, message):
    assert message in neighbors(*flags, lines=lines, status=2)


@pytest.fixture
def run(capsys):
    def run(*given, status=0):
        assert main(list(map(str, given))) == status
        said = capsys.readouterr()
        return said.err if status else [line.split("\t") for line in said.out.splitlines()]

    return run


@pytest.mark.parametrize(
    "name, stored, asked",
    [
        ("a.hdf5", [], []),
        ("a.npz", ["--layers", "top", "--pool", "mean"], ["--layers", "top"]),
        ("a.parquet", ["--pool", "mean"], ["--layers", "all"]),
        ("a.parquet", [], ["--word", "the"]),
        ("a.h5", ["--pool", "mean", "--matrix"], []),
        ("a.npz", ["--word", "the", "--word", "a"], ["--word", "the", "--layers", "1"]),
        ("a.h5", ["--word", "the", "--layers", "2"], ["--word", "the", "--layers", "2"]),
        ("a.npz", ["--word", "the", "--word", "a", "--matrix"], ["--word", "the"]),
    ],
)
def test_stored_vectors_give_what_their_text_gives(run, tmp_path, name, stored, asked):
    text, warm = write_text(tmp_path / "text", LINES), write_text(tmp_path / "warm", TEXT[:1])
    made = "--model", MODEL, "--warm-up", warm
    run("embed", text, tmp_path / name, *made, *stored)
    asked = "--in", " ".join(QUERY), "--top", "99", *asked
    wanted, found = run("neighbors", text, *made, *asked), run("neighbors", tmp_path / name, *asked)
    assert wanted != run("neighbors", text, *made[:2], *asked)
    assert [int(row[1]) + 1 for row in found] == [int(row[1]) for row in wanted]
    assert [float(x[0]) for x in found] == pytest.approx([float(x[0]) for x in wanted], abs=2e-4)


@pytest.mark.parametrize("name", ["v1.hdf5", "v1.npz", "v1.parquet", "v2.hdf5", "v2-matrix.hdf5"])
def test_every_stored_format_is_searched(run, name):
    sentence = (DATA / "outputs" / "in.txt").read_text(encoding="utf-8").splitlines()[2]
    asked = [sentence] if "v1" in name else ["Then the case closed.", "--word", "case"]
    found = run("neighbors", DATA / "outputs" / name, "--model", MODEL, "--in", *asked)
    assert found[0][:2] == ["1.0000", "2" if "v1" in name else "3.0"]


SPACED = DATA / "outputs" / "spaces.conllu"
CHOSEN = "--word", "fans", "--word", "play"


@pytest.mark.parametrize("name", ["v3.hdf5", "out.hdf5", "out.npz", "out.parquet"])
def test_tokens_with_spaces_are_stored_whole(run, tmp_path, name):
    """v3.hdf5 was made as the others are here."""
    stored = DATA / "outputs" / name if name == "v3.hdf5" else tmp_path / name
    if not stored.exists():
        run("embed", SPACED, stored, "--model", MODEL, *CHOSEN)
    asked = "--model", MODEL, "--in", "the fans play", "--word", "fans"
    found = run("neighbors", stored, *asked)
    assert found == run("neighbors", SPACED, *asked)
    assert {row[2] for row in found} == {"10 000 [fans] play here", "fans club [fans]"}
    assert description(stored)["format_version"] == (3 if name == "v3.hdf5" else 4)


def test_joined_tokens_of_version_2_are_recovered_or_refused(run, tmp_path):
    """The first release made this file as above."""
    stored = shutil.copy(DATA / "outputs" / "v2-spaces.hdf5", tmp_path)
    asked = "--model", MODEL, "--in", "the fans play", "--word", "fans"
    assert "record 1 cannot be recovered" in run("neighbors", stored, *asked, status=2)
    with h5py.File(stored, "r+") as file:
        del file["1"]  # in which a piece of a token is the word itself
    wanted = [row for row in run("neighbors", SPACED, *asked) if row[1] == "0"]
    assert run("neighbors", stored, *asked) == wanted


def test_proteins_are_compared_by_residue_and_named_by_id(run, tmp_path):
    known = write_fasta(tmp_path / "a.fa", [("p1", "MKTAYIAK"), ("p2", "GGSAKMKT")])
    asked = write_fasta(tmp_path / "b.fa", [("q1", "GGSAKMKT"), ("q2", "MKTAYIAK")])
    found = run("neighbors", known, "--model", MODEL, "--in", "ggsak MKT")
    assert found[0] == ["1.0000", "p2", "GGSAKMKT"] and float(found[1][0]) < 0.9999
    found = run("neighbors", known, "--model", MODEL, "--queries", asked, "--top", "1")
    assert [row[:3] for row in found] == [["q1", "1.0000", "p2"], ["q2", "1.0000", "p1"]]


def test_a_tables_own_ids_and_residues(run, tmp_path):
    (table := tmp_path / "a.csv").write_text("id,text\n=p1,MKTAYIAK\np2,GGSAKMKT\n")
    flags = "--model", MODEL, "--residues", "--key-column", "id"
    run("embed", table, tmp_path / "a.npz", *flags, "--pool", "mean")
    found = run("neighbors", table, *flags, "--in", "mktayiak", "--top", "1")
    assert found == [["1.0000", "'=p1", "MKTAYIAK"]]
    found = run("neighbors", tmp_path / "a.npz", "--queries", table, *flags[3:], "--top", "1")
    assert [row[:3] for row in found] == [["'=p1", "1.0000", "'=p1"], ["p2", "1.0000", "p2"]]


def test_queries_get_the_stored_precision_and_a_seeded_model(run, tmp_path, monkeypatch):
    monkeypatch.setitem(seeded.PUBLISHED, "small", TINY)
    text, loaded = write_text(tmp_path / "text", TEXT), []
    run("embed", text, tmp_path / "a.h5", "--model", "seeded:small", "--precision", "int8")

    def watched(*given, **options):
        loaded.append(load(*given, **options))
        return loaded[-1]

    monkeypatch.setattr("flash_elmo.neighbors.load", watched)
    assert run("neighbors", tmp_path / "a.h5", "--in", " ".join(TEXT[0]))[0][:2] == ["1.0000", "0"]
    assert [model.precision for model in loaded] == ["int8"]


@pytest.mark.parametrize(
    "name, flags, message",
    [
        ("v1.npz", ["--model", "mini"], "was made by another model"),
        ("v1.npz", ["--word", "a"], "needs the tokens"),
        ("v1.npz", ["--warm-up", DATA / "outputs" / "in.txt"], "not made with this warm-up"),
        ("v2.npz", ["--word", "case", "--layers", "1"], "has only --layers top"),
        ("v2.npz", [], "Give --word one of: case"),
        ("v2.npz", ["--lemma", "case"], "has no lemmas"),
        ("../golden.npz", [], "is not a finished output"),
    ],
)
def test_what_stored_vectors_cannot_answer(run, name, flags, message):
    given = DATA / "outputs" / name, "--in", "a case", "--model", MODEL, *flags
    assert message in run("neighbors", *given, status=2)


@pytest.mark.slow
def test_the_example_finds_each_protein_its_nearest_label(tmp_path):
    known = [("p1 Nucleus", "KKRKKRKKPKRK"), ("p2 Membrane", "LLIVFLLAVILF")]
    asked = [("q1", "LIVLFLAVLLIF"), ("q2", "KRKKPKKRKRKK")]
    files = write_fasta(tmp_path / "a.fa", known), write_fasta(tmp_path / "b.fa", asked)
    command = [sys.executable, ROOT / "examples" / "protein_location.py", *files]
    rows = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
    assert [row[:3] for row in rows] == [["q1", "Membrane", "p2"], ["q2", "Nucleus", "p1"]]
