"""Finding a TensorFlow checkpoint's files, which needs no TensorFlow."""

import io
import tarfile

import pytest

from flash_elmo import load
from flash_elmo.checkpoints import tars
from flash_elmo.checkpoints.tf_checkpoint import find_files
from tests.checkpoints.files import write_folder, write_tar, write_zip

HUB = {"./tfhub_module.pb": b"", "./variables/variables.index": b"module"}
PAVLOV = {
    "ru/options.json": b"options",
    "ru/vocab.txt": b"words",
    "ru/saves/model.index": b"start",
    "ru/saves/dumps/weights_epoch_n_9.hdf5": b"",
    "ru/saves/hubs/tf_hub_model_epoch_n_9/tfhub_module.pb": b"",
    "ru/saves/epochs/9/model.index": b"9",
    "ru/saves/epochs/10/model.index": b"10",
}


def found(source):
    with find_files(str(source), None, None) as files:
        return [x and x.read_text() for x in (files.index, files.options, files.vocabulary)]


def test_tf_hubs_address(server, tmp_path):
    body = write_tar(tmp_path / "hub", HUB).read_bytes()
    url = server.offer("/google/elmo/2?tf-hub-format=compressed", body)
    assert found(url) == found(url) == ["module", None, None]
    assert len(server.requests) == 1


def test_a_download_is_kept_while_the_user_chooses_a_vocabulary(server, tmp_path):
    files = HUB | {"vocab-a.txt": b"", "vocab-b.txt": b""}
    url = server.offer("/2", write_tar(tmp_path / "hub", files).read_bytes())
    for _ in range(2):
        with pytest.raises(ValueError, match=r"vocab-a.txt, vocab-b.txt. Choose one with --vocab"):
            found(url)
    assert len(server.requests) == 1


@pytest.mark.parametrize("pack", [write_folder, write_tar, write_zip])
def test_deeppavlovs_last_epoch_has_its_options_and_vocabulary(tmp_path, pack):
    assert found(pack(tmp_path / "model", PAVLOV)) == ["10", "options", "words"]


@pytest.mark.parametrize(
    "inner, epoch",
    [(".", "10"), ("saves", "10"), ("saves/epochs/9", "9"), ("saves/epochs/9/model", "9")],
)
def test_a_place_inside_deeppavlovs_folder(tmp_path, monkeypatch, inner, epoch):
    monkeypatch.chdir(write_folder(tmp_path, PAVLOV) / "ru")
    assert found(inner) == [epoch, "options", "words"]


def test_deeppavlovs_folder_is_sent_to_convert_and_two_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"DeepPavlov's.*flash-elmo convert"):
        load(write_folder(tmp_path, PAVLOV))
    with pytest.raises(ValueError, match="several of DeepPavlov's models"):
        found(write_folder(tmp_path, {"en/saves/epochs/0/model.index": b""}))


def test_files_above_what_the_user_gave_are_not_taken(tmp_path):
    write_folder(tmp_path, {"options.json": b"options", "run/model.ckpt-5.index": b"5"})
    assert found(tmp_path) == ["5", "options", None]
    assert found(tmp_path / "run") == ["5", None, None]


def test_a_tar_makes_only_plain_files_and_only_in_its_folder(tmp_path):
    with tarfile.open(tmp_path / "odd.tar", "w") as tar:
        for name, kind, target in [
            ("a/file", tarfile.REGTYPE, ""),
            ("../up", tarfile.REGTYPE, ""),
            ("/rooted", tarfile.REGTYPE, ""),
            ("a/soft", tarfile.SYMTYPE, "file"),
            ("hard", tarfile.LNKTYPE, "a/file"),
            ("out", tarfile.SYMTYPE, "../odd.tar"),
            ("loop", tarfile.SYMTYPE, "loop"),
            ("pipe", tarfile.FIFOTYPE, ""),
        ]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, target, int(kind == tarfile.REGTYPE)
            tar.addfile(member, io.BytesIO(b"x"))
    tars.unpack(tmp_path / "odd.tar", top := tmp_path / "top")
    made = [path for path in top.rglob("*") if not path.is_dir()]
    assert {path.name for path in made} == {"file", "up", "rooted", "soft", "hard"}
    assert all(path.read_bytes() == b"x" and not path.is_symlink() for path in made)
    assert {path.name for path in tmp_path.iterdir()} == {"odd.tar", "top"}
