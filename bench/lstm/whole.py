"""Times other libraries' models through their own code, each in a process with no network."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from flash_elmo.nn import compare
from flash_elmo.settings import CPU_PRECISIONS

from .libraries import LIBRARIES, Text, folders

PRECISIONS = tuple(x for x in CPU_PRECISIONS if x != "bf16")
_NO_NETWORK = "unshare", "--map-root-user", "--net"  # some packages download as they are imported


def rows(text: Text) -> Iterator[list[str]]:
    for library in LIBRARIES:
        path = os.pathsep.join(map(str, [Path(__file__).parents[2], *folders(library)]))
        with tempfile.TemporaryDirectory() as folder:
            environment = {**os.environ, "PYTHONPATH": path, "FLAIR_CACHE_ROOT": folder}
            command = [*_NO_NETWORK, sys.executable, "-m", __name__, library, json.dumps(text)]
            subprocess.run(command, cwd=folder, env=environment, check=True)
            yield from json.loads(Path(folder, "rows.json").read_text())


def _rows_here(library: str, text: Text) -> Iterator[list[str]]:
    torch.manual_seed(0)
    for name, (model, run) in LIBRARIES[library](text).items():
        each = [compare(model, run, precision) for precision in PRECISIONS]
        before = min(x.seconds_before for x in each)
        yield [name, f"{before:.2f}", *(f"{before / x.seconds_after:.2f}" for x in each)]


if __name__ == "__main__":
    Path("rows.json").write_text(json.dumps(list(_rows_here(sys.argv[1], json.loads(sys.argv[2])))))
