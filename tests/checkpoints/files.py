"""Writes models as users have them, and compares what they load to."""

import io
import json
import tarfile
import zipfile

import h5py

from flash_elmo import load
from flash_elmo.checkpoints import seeded
from tests.helpers import TINY, assert_identical

SENTENCES = [["The", "fox", "saw", "the", "fox", "."], ["猫", "猫" * 20, "x" * 200], ["Yes"]]


def model(shape=TINY, **changes):
    """Options and arrays. `lstm__dim=4` sets an option, and `lstm__dim=...` removes it."""
    options = seeded.options(shape)
    for key, value in changes.items():
        *sections, name = key.split("__")
        section = options
        for part in sections:
            section = section[part]
        section[name] = value
        if value is ...:
            del section[name]
    return options, seeded.datasets(shape)


def write(folder, options, arrays):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "options.json").write_text(json.dumps(options))
    with h5py.File(folder / "weights.hdf5", "w") as out:
        out.update(arrays)
    return folder / "options.json", folder / "weights.hdf5"


def write_folder(path, files):
    for name, body in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(body)
    return path


def write_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return path


def write_tar(path, files, compression="gz"):
    path = path.with_suffix(".tar.gz")
    with tarfile.open(path, f"w:{compression}") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def assert_same_model(source, other):
    assert_identical(*(load(x, cache_mb=0).embed(SENTENCES) for x in (source, other)))
