"""No command's output destroys an input, and none throws finished work away."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from flash_elmo import ElmoEmbedder
from flash_elmo.cli import main
from flash_elmo.files import destination
from flash_elmo.transfer import fitting, task_folder
from tests.command import names_in, on_linux, python, read, unshare, write_fasta, write_text
from tests.helpers import DATA, TEXT
from tests.training.runs import toy_language

PAIR = "m/options.json,m/weights.hdf5"
FIT = "fit t.tsv --model m --epochs 1 --hidden 4"
ELMO = "--all --options-file m/options.json --weight-file m/weights.hdf5"
TRAIN = "train in.txt --from m --batch-size 4 --unroll 4 --epochs 0.1"


def prepare(folder):
    os.chdir(folder)
    shutil.copytree(DATA / "fitted/v2", "m")  # a fine-tuned folder, which is a model too
    write_text(folder / "in.txt", TEXT[:5])
    write_text(folder / "t.tsv", [["label\ttext"], *([f"{x[1]}\t", *x] for x in toy_language(20))])


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prepare(tmp_path)
    return tmp_path


def run(command):
    return main(command.split())


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "command",
    [
        f"{FIT} --out m --force --model {PAIR}",
        f"{FIT} --out m --force --model link",
        f"{FIT} --out link --force --model ~/m/",
        f"{FIT} --out m --force --model .",
        f"{FIT} --out m --force --model mini --dev m/task.json",
        "embed in.txt m/weights.hdf5 --model m --force",
        f"embed in.txt link/weights.hdf5 --model {PAIR} --force",
        "embed in.txt zip.npz --model zip.npz --force",
        "embed in.txt lm/x/softmax.hdf5 --model lm --force",
        "embed in.txt many.npz --model lm/y --force",
        "embed p.parquet/part-00000000.parquet p.parquet --force",
        f"elmo in.txt link/weights.hdf5 {ELMO}",
        "elmo in.txt m/options.json --all --options-file ~/m/options.json --weight-file w",
        f"train in.txt --from {PAIR} --out m --force",
        "train in.txt --from lm --out lm/x --force",
        "train lm/x/vocab.txt --out lm/x --force",
        "train in.txt --heldout lm/x/vocab.txt --out lm/x --force",
        "train in.txt --size tiny/a/options.json --out tiny/a --force",
    ],
)
def test_an_input_under_any_name_is_refused_as_an_output(here, monkeypatch, capsys, command):
    monkeypatch.setenv("HOME", str(here))
    if "--model ." not in command:
        Path("link").symlink_to("m")
    shutil.copytree(DATA / "trained/later", "lm/x")
    shutil.copytree(DATA / "tiny", "tiny/a")
    if "lm/y" in command:
        Path("many.npz").symlink_to(shutil.copytree(DATA / "manylangs", here / "lm/y") / "char.dic")
    Path(shutil.make_archive("zip", "zip", "m")).rename("zip.npz")
    Path("p.parquet").mkdir()
    shutil.copy("in.txt", "p.parquet/part-00000000.parquet")
    before = snapshot(here)
    assert run(command) == 2
    assert "is an input too" in capsys.readouterr().err
    assert snapshot(here) == before


def test_an_open_file_and_standard_input_are_inputs_too(here, monkeypatch, capsys):
    embedder, before = ElmoEmbedder(*PAIR.split(",")), snapshot(here)
    with open(os.open("in.txt", os.O_RDONLY)) as file:
        for output in ("in.txt", "m/weights.hdf5"):
            with pytest.raises(ValueError, match="is an input too"):
                embedder.embed_file(file, output)
        monkeypatch.setattr(sys, "stdin", file)
        assert run(f"elmo - in.txt {ELMO}") == 2
    assert "is an input too" in capsys.readouterr().err
    assert snapshot(here) == before


def test_files_beside_an_input_may_be_replaced(here):
    shutil.copytree(DATA / "manylangs", "many")
    for _ in range(2):
        assert run("embed in.txt m/vectors.hdf5 --model m --force") == 0
        assert run("embed in.txt many/vectors.hdf5 --model many --force") == 0
    assert run(f"{TRAIN} --out new") == 0
    assert run("train in.txt --size new/options.json --out new --force --epochs 0.01") == 0


def mounted(folder):
    """Runs where it may mount. Each kind of mount point is filled, and then replaced."""
    prepare(folder)

    def mount(*arguments):
        subprocess.run(["mount", *arguments], check=True)

    for kind in ("tmpfs", "bind"):
        for name in (kind, f"{kind}.parquet", f"{kind}-lm"):
            os.mkdir(name)
            mount(*(["--bind", name] if kind == "bind" else ["-t", "tmpfs", "none"]), name)
        os.makedirs("tmpfs/lost+found", exist_ok=True)
        assert run(f"{FIT} --out {kind} --fine-tune") == 0
        assert run(f"{FIT} --out {kind} --force") == 0
        assert set(os.listdir(kind)) - {"lost+found"} == {"task.hdf5", "task.json"}
        assert run(f"predict {kind} in.txt") == 0
        assert run(f"embed in.txt {kind}.parquet --model m") == 0
        assert run(f"embed in.txt {kind}.parquet --model m --pool mean --force") == 0
        assert os.listdir(f"{kind}.parquet") == ["part-00000000.parquet"]
        assert read(Path(f"{kind}.parquet"))["4"].ndim == 2
        assert run(f"{TRAIN} --out {kind}-lm") == 0
    Path("file.hdf5").touch()
    mount("--bind", "file.hdf5", "file.hdf5")
    assert run(f"elmo in.txt file.hdf5 {ELMO} --forget-sentences") == 0
    assert len(read(Path("file.hdf5"))) == 5
    assert not [*folder.rglob("*partial*")]

    os.mkdir("locked"), os.mkdir("small")
    mount("-t", "tmpfs", "-o", "ro", "none", "locked")
    mount("-t", "tmpfs", "-o", "size=8k", "none", "small")
    fitting.fit = None  # no epoch may begin
    for command in (
        f"{FIT} --out locked",
        f"{FIT} --out locked/new",
        f"{TRAIN} --out locked",
        "embed in.txt locked/out.npz",
        f"elmo in.txt locked/out.h5 {ELMO}",
        f"{FIT} --out small --fine-tune --model mini",
        f"{TRAIN} --out small",
    ):
        assert run(command) == 2
    assert not os.listdir("small")


@on_linux
def test_mount_points_are_filled_and_hopeless_places_refused_at_once(tmp_path):
    printed = python(
        "import sys, pathlib, tests.cli.test_outputs as test; sys.stderr = sys.stdout; "
        "test.mounted(pathlib.Path(sys.argv[1]))",
        tmp_path,
        prefix=unshare("--mount"),
    )
    errors = [line.partition("error: ")[2] for line in printed.splitlines() if "error: " in line]
    assert [x.startswith("Cannot write locked") for x in errors] == [True] * 5 + [False] * 2, errors
    assert errors[5:] == ["There is no room for small: No space left on device."] * 2


def full_temporary_folder(folder):
    """Runs where it may mount."""
    prepare(folder)
    shutil.make_archive("m", "zip", "m")
    Path("weights.th").write_bytes(bytes(50_000))
    shutil.make_archive("m", "gztar", base_dir="weights.th")
    write_fasta(folder / "in.fasta", ((f"{n:09000}", "M") for n in range(600)))
    write_text(folder / "t.tsv", [["label\ttext"], *([f"{n % 2}\t", "a " * 99] for n in range(40))])
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8k", "none", "small"], check=True)
    for command in (
        "embed in.txt out.npz --model m.zip",
        "embed in.txt out.npz --model m.tar.gz",
        "embed in.fasta out.npz --model m",
        f"{FIT} --out out --fine-tune",
    ):
        assert run(command) == 2


@pytest.mark.slow
@on_linux
def test_a_full_temporary_folder_is_not_blamed_on_the_output(tmp_path):
    (tmp_path / "small").mkdir()
    printed = python(
        "import sys, pathlib, tests.cli.test_outputs as test; sys.stderr = sys.stdout; "
        "test.full_temporary_folder(pathlib.Path(sys.argv[1]))",
        tmp_path,
        prefix=unshare("--mount"),
        env=os.environ | {"TMPDIR": str(tmp_path / "small")},
    )
    errors = [line for line in printed.splitlines() if "error: " in line]
    assert len(errors) == 4 and all("TMPDIR to another folder" in x for x in errors), errors


def test_the_current_folder_is_filled_where_it_is(here, monkeypatch):
    os.mkdir("out")
    monkeypatch.chdir("out")
    assert run("fit ../t.tsv --model ../m --epochs 1 --out .") == 0
    assert sorted(os.listdir()) == ["task.hdf5", "task.json"]


def kept(capsys):
    return Path(capsys.readouterr().err.split("The finished work is in ")[1].rstrip(".\n"))


def test_a_model_is_kept_if_its_place_is_taken_while_it_trains(here, monkeypatch, capsys):
    fit = fitting.fit_frozen
    os.mkdir("out")
    monkeypatch.setattr(fitting, "fit_frozen", lambda *x: Path("out/notes").touch() or fit(*x))
    assert run(f"{FIT} --out out") == 2
    folder = kept(capsys)
    os.remove("out/notes")
    monkeypatch.setattr(fitting, "fit_frozen", fit)
    assert run(f"{FIT} --out out") == 0
    assert run(f"predict {folder} in.txt") == 0


def test_a_model_is_kept_elsewhere_if_the_disk_fills_while_it_trains(here, monkeypatch, capsys):
    write = task_folder._write

    def full(folder, *contents):
        if "partial" in str(folder):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(folder, *contents)

    monkeypatch.setattr(task_folder, "_write", full)
    monkeypatch.setattr("tempfile.tempdir", str(here / "m"))
    assert run(f"{FIT} --out out") == 2
    assert run(f"predict {kept(capsys)} in.txt") == 0
    assert names_in(here) == ["in.txt", "m", "t.tsv"]


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("moves", range(4))
def test_an_interrupt_between_two_moves_still_publishes(here, monkeypatch, fixed, moves):
    left = iter(range(moves, -99, -1))

    def interrupting(move):
        return lambda *x: move(*x) if next(left) else (_ for _ in ()).throw(KeyboardInterrupt)

    shutil.copytree("m", "out")
    monkeypatch.setattr(destination, "_is_fixed", lambda path: fixed)
    monkeypatch.setattr(shutil, "move", interrupting(shutil.move))
    monkeypatch.setattr(Path, "replace", interrupting(Path.replace))
    assert run(f"{FIT} --out out --force") == (130 if fixed or moves < 2 else 0)
    assert names_in(here / "out") == ["task.hdf5", "task.json"]
    assert names_in(here) == ["in.txt", "m", "out", "t.tsv"]


def test_two_embedders_may_write_one_file_of_the_longest_name(here):
    output = here / ("é" * 125 + ".hdf5")

    def write(_):
        with open("in.txt") as file:
            ElmoEmbedder(*PAIR.split(",")).embed_file(file, output, forget_sentences=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(3)))
    assert len(read(output)) == 5 and len(names_in(here)) == 4
