"""The steps that build the CPU's kernels, and time them on 1 to all of this machine's cores."""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from bench.build_flags import setup_names
from flash_elmo import load, threads
from flash_elmo.diagnostics.gpu_bench import passes
from flash_elmo.diagnostics.synthetic import synthetic_text

from .__main__ import NOT_RUN
from .bare import ROOT
from .setting import Setting

_NOT_BUILT = f"{NOT_RUN} the CPU's kernels were not built"
_SENTENCES_FOR_A_CORE = 3000  # so that starting the workers is a small part of the job


def build(setting: Setting) -> str | None:
    """With setup.py's flags, and the copy of pybind11 that comes with torch."""
    if not shutil.which("c++"):
        return f"{NOT_RUN} this machine lacks a C++ compiler"
    setup = setup_names()
    headers = sysconfig.get_path("include"), Path(torch.__file__).parent / "include"
    compiler = ["c++", "-std=c++17", "-fPIC", "-fvisibility=hidden", *setup["FLAGS"]]
    compiler += ["-DNDEBUG", *(f"-I{folder}" for folder in headers)]
    compiler += ["-O0"] if setting.rehearsal else []  # which compiles much sooner
    sources = {ROOT / f"csrc/targets/{name}.cpp": x for name, x in setup["targets"]().items()}
    sources |= {path: [] for path in ROOT.glob("csrc/*.cpp")}

    def compiled(source: Path, flags: list[str]) -> Path:
        result = setting.folder / f"{source.stem}.o"
        subprocess.run([*compiler, *flags, "-c", source, "-o", result], check=True)
        return result

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        objects = list(pool.map(compiled, sources, sources.values()))
    module = setting.folder / f"flash_elmo/_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    subprocess.run(["c++", "-shared", "-pthread", *objects, "-ldl", "-o", module], check=True)
    return None


def _is_built(setting: Setting) -> bool:
    return any(setting.folder.glob("flash_elmo/_native.*.so"))


def _counts() -> list[int]:
    """1, 2, 4 and so on, and then all the cores."""
    most = threads.cores()
    return sorted({min(2**n, most) for n in range(most.bit_length() + 1)})


def cores(setting: Setting) -> str | None:
    if not _is_built(setting):
        return _NOT_BUILT
    from flash_elmo.diagnostics.measure import hardware

    torch.set_num_threads(threads.cores())
    print(f"{hardware()}. Tokens a second with no word cache, and the gain over one thread.")
    work = {"one at a time": setting.batches(1, 4), "batch 64": setting.batches(64, 1)}
    print(f"{'precision':<9} {'threads':>7}", *(f"{name:>14} {'gain':>5}" for name in work))
    for precision in ("fp32", "int8"):
        model, first = load(setting.checkpoint, precision=precision, cache_mb=0), {}
        for count in _counts():
            torch.set_num_threads(count)
            cells = []
            for name, batches in work.items():
                milliseconds, _ = passes(lambda: None, [partial(model.embed, x) for x in batches])
                rate = sum(len(s) for x in batches for s in x) / len(batches) / milliseconds * 1000
                cells.append(f"{rate:>14,.0f} {rate / first.setdefault(name, rate):>5.2f}")
            print(f"{precision:<9} {count:>7}", *cells)
    return None


def workers(setting: Setting) -> str | None:
    """The whole of `flash-elmo embed` with `mini`, whose serial work threads cannot share."""
    if not _is_built(setting):
        return _NOT_BUILT
    text = synthetic_text(
        20 if setting.rehearsal else _SENTENCES_FOR_A_CORE * min(threads.cores(), 16)
    )
    corpus, tokens = setting.folder / "corpus.txt", sum(map(len, text))
    corpus.write_text("".join(" ".join(sentence) + "\n" for sentence in text))
    command = [sys.executable, "-m", "flash_elmo", "embed", corpus, corpus.with_suffix(".hdf5")]
    command += ["--pool", "mean", "--no-tokenize", "--force"]
    print(f"`embed` with `mini` on {tokens:,} made-up tokens, pooled, from its start to its exit.")
    print(f"{'workers':>7} {'tokens a second':>15} {'gain':>5}")
    rates = []
    for count in [*_counts(), "default"]:
        flags, start = [] if count == "default" else ["--workers", str(count)], time.perf_counter()
        done = subprocess.run([*command, *flags], capture_output=True, text=True)
        if done.returncode:
            return done.stderr
        rates.append(tokens / (time.perf_counter() - start))
        print(f"{count:>7} {rates[-1]:>15,.0f} {rates[-1] / rates[0]:>5.2f}")
    return None
