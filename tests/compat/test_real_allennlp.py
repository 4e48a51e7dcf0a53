"""The paper's six tasks, trained on the real AllenNLP 2.10.1, with our ELMo in the place of its."""

import io
import json
import shutil
import tarfile

import pytest

from flash_elmo import load
from flash_elmo.checkpoints import seeded
from tests.compat.helpers import python, real_allennlp
from tests.helpers import ROOT, TEXT, assert_close

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real_allennlp")]

TASKS = "tagger", "bidaf", "esim", "roles", "coreference", "classifier"
PROGRAM = """
import flash_elmo.compat
flash_elmo.compat.install(real=True)
import multiprocessing, sys, torch, warnings
import allennlp.commands.elmo
from allennlp.models import load_archive
from allennlp.modules import Elmo, FeedForward
from allennlp.modules.elmo import batch_to_ids
from flash_elmo.modules import weight_cache

def home():
    return Elmo.__base__.__module__

if __name__ == "__main__":
    flash_elmo.compat.install()
    assert allennlp.__version__ == "2.10.1" and "torchvision" not in sys.modules
    assert allennlp.commands.elmo.ElmoEmbedder is flash_elmo.ElmoEmbedder
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(home) == "flash_elmo.elmo"

    import allennlp_models.tagging
    warnings.simplefilter("error", UserWarning)
    overrides = {"model.text_field_embedder.token_embedders.elmo.options_file": "tanh.json"}
    model = load_archive("tagger/out/model.tar.gz", overrides=overrides).model
    try:
        load_archive("tagger/out/model.tar.gz", overrides=dict.fromkeys(overrides, "gone.json"))
        sys.exit("The options were assumed.")
    except ValueError as error:
        assert "Override options_file" in str(error)
    bilm = model.text_field_embedder.token_embedder_elmo._elmo._elmo_lstm
    assert bilm._token_embedder._activation == "tanh"

    pickled = torch.load("classifier.pt", weights_only=False)
    pickled(batch_to_ids([["a"]]))
    assert weight_cache.holds(pickled._elmo_lstm._elmo_lstm)
"""


def run(folder, *arguments):
    return python(*arguments, cwd=folder, path=[*real_allennlp(), ROOT], offline=True)


def allennlp_command(folder, *arguments):
    return run(folder, "-m", "flash_elmo.compat", "--real", "allennlp", *arguments)


def assert_same(ours, theirs):
    """Labels, spans and texts are equal, and scores are close."""
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == (pytest.approx(theirs, abs=1e-4) if isinstance(theirs, float) else theirs)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Six archives and plain AllenNLP's predictions. The weight file that they name is gone."""
    folder = tmp_path_factory.mktemp("archives")
    seeded.write(folder / "elmo", seeded.ODD)
    run(folder, "-m", "tests.compat.six_tasks", "theirs")
    shutil.copytree(folder / "elmo", folder / "moved")
    (folder / "elmo" / "weights.hdf5").unlink()
    return folder


@pytest.fixture(scope="module")
def theirs(folder):
    return json.loads((folder / "theirs.json").read_text())


@pytest.fixture(scope="module")
def ours(folder):
    script = "python", "-m", "tests.compat.six_tasks", "ours"
    run(folder, "-m", "flash_elmo.compat", "--real", *script)
    return json.loads((folder / "ours.json").read_text())


@pytest.mark.parametrize("task", TASKS)
def test_predictions_equal_plain_allennlps(ours, theirs, task):
    assert not any("flash_elmo" in name for name in theirs[task]["classes"])
    assert any("flash_elmo.modules.elmo_lstm" in name for name in ours[task]["classes"])
    assert_same(ours[task]["predictions"], theirs[task]["predictions"])


def test_the_command_predicts(folder, theirs):
    kind, inputs = json.loads((folder / "predictors.json").read_text())["bidaf"]
    (folder / "in.jsonl").write_text("\n".join(map(json.dumps, inputs)))
    flags = "--predictor", kind, "--output-file", "out.jsonl"
    allennlp_command(folder, "predict", "bidaf/out/model.tar.gz", "in.jsonl", *flags)
    found = [json.loads(line) for line in (folder / "out.jsonl").read_text().splitlines()]
    assert_same(found, theirs["bidaf"]["predictions"][:2])


def test_the_command_evaluates(folder, theirs):
    files = "tagger/out/model.tar.gz", "tagger/data/train.gold_conll"
    command = "python", "-m", "allennlp", "evaluate", *files, "--output-file", "metrics.json"
    run(folder, "-m", "flash_elmo.compat", "--real", *command)
    found = json.loads((folder / "metrics.json").read_text())
    assert found == pytest.approx(theirs["tagger"]["metrics"], abs=1e-4)


def test_the_command_fine_tunes_an_archives_bilm_as_allennlp_does(folder):
    allennlp_command(folder, "train", "again.json", "-s", "our-again")
    runs = folder / "our-again", folder / "their-again"
    ours, theirs = (json.loads((out / "metrics.json").read_text()) for out in runs)
    for loss in "training_loss", "validation_loss":
        assert ours[loss] == pytest.approx(theirs[loss], abs=1e-4)
    before, after = (
        load((folder / "moved" / "options.json", out / "model.tar.gz")).embed(TEXT[:1])[0]
        for out in (folder / "roles" / "out", runs[0])
    )
    assert abs(after - before).max() > 1e-2


def test_the_command_trains_from_the_files(folder, tmp_path):
    shutil.copytree(folder / "moved", tmp_path / "elmo")
    shutil.copytree(folder / "classifier" / "data", tmp_path / "classifier" / "data")
    allennlp_command(tmp_path, "train", folder / "classifier" / "config.json", "-s", "out")
    inside = load((tmp_path / "elmo" / "options.json", tmp_path / "out"))
    assert_close(inside.embed(TEXT[:2]), load(tmp_path / "elmo").embed(TEXT[:2]))


def test_load_gives_the_bilm_inside(folder):
    inside = load(("original", folder / "bidaf" / "out" / "model.tar.gz"))
    assert_close(inside.embed(TEXT[:2]), load(folder / "moved").embed(TEXT[:2]))


def test_a_program_with_workers_its_own_options_and_a_pickle(folder):
    options = (folder / "moved" / "options.json").read_text()
    (folder / "tanh.json").write_text(options.replace("relu", "tanh"))
    (folder / "program.py").write_text(PROGRAM)
    run(folder, "program.py")


def test_an_archive_is_unpacked_only_inside_its_folder(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        tar.addfile(link)
        for name in "../outside/a", f"{outside}/b", "link/c", "vocabulary/labels.txt":
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    program = (
        "import os, tempfile; tempfile.tempdir = os.getcwd()\n"
        "from allennlp.models.archival import extracted_archive\n"
        "with extracted_archive('model.tar.gz') as folder:\n"
        "    assert os.path.isfile(f'{folder}/vocabulary/labels.txt')"
    )
    run(tmp_path, "-m", "flash_elmo.compat", "--real", "python", "-c", program)
    assert not list(outside.iterdir())
