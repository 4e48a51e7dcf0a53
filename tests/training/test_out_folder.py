"""What `train`, `convert` and `fit` may do to a folder that is there already."""

import pytest

from flash_elmo.training.out_folder import require_free

MODEL = "options.json weights.hdf5"
FOLDERS = {  # and the commands that may write there with --force
    f"{MODEL} vocab.txt softmax.hdf5": "train convert",
    f"{MODEL} vocab.txt softmax.hdf5 training.pt": "train",
    MODEL: "train convert",
    f"{MODEL} notes.txt": "train",
    "task.json task.hdf5": "fit",
    f"task.json task.hdf5 {MODEL}": "fit",
    f"task.json task.hdf5 {MODEL} training.pt": "",
    "task.json task.hdf5 notes.txt": "",
}


@pytest.mark.parametrize("command", ["train", "convert", "fit"])
@pytest.mark.parametrize("names", FOLDERS)
def test_force_replaces_only_a_commands_own_kind(tmp_path, command, names):
    require_free(tmp_path, command, force=False)
    for name in names.split():
        (tmp_path / name).touch()
    if command in FOLDERS[names]:
        require_free(tmp_path, command, force=True)
        with pytest.raises(FileExistsError, match="--force to replace it"):
            require_free(tmp_path, command, force=False)
    else:
        with pytest.raises(FileExistsError, match="Give another --out"):
            require_free(tmp_path, command, force=True)


def test_train_may_write_beside_a_users_files(tmp_path):
    for name in "corpus.txt", "task.json":
        (tmp_path / name).touch()
    require_free(tmp_path, "train", force=False)
