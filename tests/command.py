"""Runs `flash-elmo embed`, and reads its outputs as a user would."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from flash_elmo.cli import main
from tests.helpers import DATA, ROOT

MODEL = DATA / "tiny"
ENDINGS = ("hdf5", "npz", "parquet")

every_format = pytest.mark.parametrize("ending", ENDINGS)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


def arguments(source, output, *flags, model=MODEL):
    return ["embed", str(source), str(output), "--model", str(model), *map(str, flags)]


def embed(source, output, *flags, model=MODEL):
    """The exit status."""
    return main(arguments(source, output, *flags, model=model))


def embedded(source, output, *flags, model=MODEL):
    assert embed(source, output, *flags, model=model) == 0
    return read(output)


def python(code, *args, prefix=(), **options):
    """Run code in a new process, which must succeed, and return what it prints."""
    command = [*prefix, sys.executable, "-c", code, *map(str, args)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=600, **options)
    assert done.returncode == 0, (
        done.returncode,
        (done.stdout + done.stderr)[-4000:].decode(errors="replace"),
    )
    return done.stdout.decode()


def peak_bytes(*args):
    """Of one command, in a process that imports nothing else."""
    code = (
        "import sys; from flash_elmo.cli import main; assert main(sys.argv[1:]) == 0;"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    return int(python(code, *args).split()[-1]) * 1024


def unshare(*flags):
    """What runs a command as root in namespaces of its own."""
    prefix = ["unshare", "--map-root-user", *flags]
    try:
        subprocess.run([*prefix, "true"], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"needs `{' '.join(prefix)}`")
    return prefix


def write_text(path, sentences):
    path.write_text("".join(" ".join(tokens) + "\n" for tokens in sentences), encoding="utf-8")
    return path


def write_fasta(path, entries):
    path.write_text("".join(f">{key}\n{residues}\n" for key, residues in entries), encoding="utf-8")
    return path


def read(path):
    """Each key's array."""
    if path.suffix == ".hdf5":
        with h5py.File(path) as file:
            return {key: dataset[()] for key, dataset in file.items()}
    if path.suffix == ".npz":
        with np.load(path) as file:
            return dict(file)
    table = pq.read_table(path)
    assert table["index"].to_pylist() == list(range(len(table)))
    columns = [_arrays(column) for column in table.columns[3:]]
    rows = (
        columns[0] if "vectors" in table.column_names else map(np.stack, zip(*columns, strict=True))
    )
    return dict(zip(table["key"].to_pylist(), rows, strict=True))


def _arrays(column):
    if hasattr(column.type, "list_size"):
        return [row.values.to_numpy().copy() for row in column]
    width = column.type.value_type.list_size
    return [row.values.flatten().to_numpy().reshape(-1, width).copy() for row in column]


def description(path):
    if path.suffix == ".hdf5":
        with h5py.File(path) as file:
            return dict(file.attrs)
    if path.suffix == ".npz":
        with np.load(path) as file:
            return json.loads(file.zip.comment)
    return json.loads(pq.ParquetDataset(path).schema.metadata[b"flash_elmo"])


def by_number(arrays):
    return {str(number): array for number, array in enumerate(arrays)}


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
