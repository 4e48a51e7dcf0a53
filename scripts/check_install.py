"""Check an installed flash-elmo against the torch beside it. Prints one line, or fails."""

import contextlib
import io
import os
import sys
from pathlib import Path

import numpy as np
import torch

from flash_elmo import _native
from flash_elmo.cli import main


def threads_started(beside_torch: bool) -> int:
    """How many new threads one launch of a kernel on two threads leaves."""
    launcher = _native.Launcher(_native.targets()[0], 2, beside_torch)
    arrays = [np.ones((256, 256 * parts), np.float32) for parts in (1, 2, 1, 2, 1)]
    before = len(os.listdir("/proc/self/task"))
    _native.highway_backward(launcher, *arrays)
    return len(os.listdir("/proc/self/task")) - before


def borrowed_runtime() -> str:
    """The name of torch's OpenMP library, if the kernels run on its threads."""
    torch.set_num_threads(2)
    torch.ones(1 << 20).add_(1)  # starts them
    if threads_started(beside_torch=True) or not threads_started(beside_torch=False):
        sys.exit("The kernels do not borrow torch's threads.")
    files = {Path(word).name for word in Path("/proc/self/maps").read_text().split()}
    return " and ".join(sorted(x for x in files if x.startswith(("libgomp", "libomp", "libiomp"))))


def validate() -> None:
    with contextlib.redirect_stdout(io.StringIO()) as table:
        status = main(["validate", "--max-tokens", "60"])
    if status:
        sys.exit(f"{table.getvalue()}validate failed.")


if __name__ == "__main__":
    threads = f", on the threads of {borrowed_runtime()}" if sys.platform == "linux" else ""
    validate()
    print(f"torch {torch.__version__} passes with {', '.join(_native.targets())}{threads}")
