"""The steps that build the CPU's kernels, and time them on 1 to all of this machine's cores."""

import importlib.util
import shutil
import subprocess
import sys
from functools import partial

import torch

from flash_elmo import load, threads
from flash_elmo.diagnostics.gpu_bench import passes

from .__main__ import NOT_RUN, ROOT
from .setting import Setting


def build(setting: Setting) -> str | None:
    """The rehearsal takes the module that `make setup` built."""
    if setting.rehearsal:
        for module in ROOT.glob("src/flash_elmo/_native.*.so"):
            shutil.copy(module, setting.folder / "flash_elmo")
        return None
    missing = [name for name in ("setuptools", "pybind11") if not importlib.util.find_spec(name)]
    missing += [] if shutil.which("c++") else ["a C++ compiler"]
    if missing:
        return f"{NOT_RUN} this machine lacks {' and '.join(missing)}"
    places = "--build-lib", setting.folder, "--build-temp", setting.folder / "objects"
    done = subprocess.run([sys.executable, "setup.py", "--quiet", "build_ext", *places], cwd=ROOT)
    return "The build failed." if done.returncode else None


def cores(setting: Setting) -> str | None:
    if not any(setting.folder.glob("flash_elmo/_native.*.so")):
        return f"{NOT_RUN} the CPU's kernels were not built"
    from flash_elmo.diagnostics.measure import hardware

    most = threads.cores()
    torch.set_num_threads(most)
    print(f"{hardware()}. Tokens a second with no word cache, and the gain over one thread.")
    work = {"one at a time": setting.batches(1, 4), "batch 64": setting.batches(64, 1)}
    print(f"{'precision':<9} {'threads':>7}", *(f"{name:>14} {'gain':>5}" for name in work))
    for precision in ("fp32", "int8"):
        model, first = load(setting.checkpoint, precision=precision, cache_mb=0), {}
        for count in sorted({min(2**n, most) for n in range(most.bit_length() + 1)}):
            torch.set_num_threads(count)
            cells = []
            for name, batches in work.items():
                milliseconds, _ = passes(lambda: None, [partial(model.embed, x) for x in batches])
                rate = sum(len(s) for x in batches for s in x) / len(batches) / milliseconds * 1000
                cells.append(f"{rate:>14,.0f} {rate / first.setdefault(name, rate):>5.2f}")
            print(f"{precision:<9} {count:>7}", *cells)
    return None
