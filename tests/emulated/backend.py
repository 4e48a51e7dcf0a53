"""The CPU backend, with its kernels in a separate program: see driver.cpp."""

import atexit
import functools
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

from flash_elmo.backends.cpu import CpuBackend, targets

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
DRIVER = [HERE / "driver.cpp"]
DRIVER += [
    CSRC / f"{name}.cpp" for name in ("copies", "dispatch", "launcher", "layer", "runtime", "team")
]


class Build(NamedTuple):
    target: str
    compiler: str
    flags: tuple[str, ...] = ()
    runner: tuple[str, ...] = ()


def only(symbol, *flags):
    return f"-DFLASH_ELMO_ONLY_TARGET={symbol}", *flags


ARM = "aarch64-linux-gnu-g++"
QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu"
SIMDE = f"-I{HERE / 'simde'}", "-Wno-psabi"
SANITISE = "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-mavx2", "-mfma"
MINGW = "x86_64-w64-mingw32-g++-posix"
# GCC does not align the stack for wide vectors on Windows.
WINDOWS = "-static", "-Wa,-muse-unaligned-vector-move"
# The overrides keep Wine from offering to download .NET and a browser.
WINE = "env", f"WINEPREFIX={CSRC.parent / 'build' / 'wine'}", "WINEDLLOVERRIDES=mscoree,mshtml="
WINE += "WINEDEBUG=-all", "wine"
BUILDS = {
    "neon": Build("neon", ARM, runner=(*QEMU, "cortex-a53")),
    "neon_dot": Build("neon_dot", ARM, runner=(*QEMU, "neoverse-n1")),
    "avx512": Build("avx512", "g++", only("kAvx512", *SIMDE)),
    "avx512_vnni": Build("avx512_vnni", "g++", only("kAvx512Vnni", *SIMDE)),
    "avx512_bf16": Build("avx512_bf16", "g++", only("kAvx512Bf16", *SIMDE)),
    "sanitised": Build("avx2", "g++", only("kAvx2", *SANITISE)),
    "wine": Build(targets()[0], MINGW, WINDOWS, WINE),
}
AVX2 = "-mavx2", "-mfma"
AVX512 = *AVX2, "-mavx512f", "-mavx512bw"
# Every target of each cross-compiler, with the flags that setup.py gives it.
ALL_TARGETS = {
    ARM: {"portable": (), "neon": (), "neon_dot": ("-march=armv8.2-a+dotprod",)},
    MINGW: {
        "portable": (),
        "avx2": AVX2,
        "avx512": AVX512,
        "avx512_vnni": (*AVX512, "-mavx512vnni"),
        "avx512_bf16": (*AVX512, "-mavx512vnni", "-mavx512bf16"),
    },
}
# How many of each kernel's last arguments it writes.
OUTPUTS = {"char_conv": 2, "highway": 2, "linear": 1, "lstm": 4, "layer": 3}
OUTPUTS |= {"char_conv_backward": 3, "highway_backward": 2, "lstm_backward": 5}


@functools.cache
def compiled(compiler, flags, only_target):
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    command = [compiler, "-std=c++17", "-O1", "-ffp-contract=off", "-pthread", *flags]
    for target, isa in ALL_TARGETS.get(compiler, {only_target: ()}).items():
        source = CSRC / "targets" / f"{target}.cpp"
        subprocess.run([*command, *isa, "-c", source], cwd=folder, check=True)
    libraries = [] if compiler == MINGW else ["-ldl"]
    link = [*command, *DRIVER, *folder.glob("*.o"), *libraries, "-o", "driver.exe"]
    subprocess.run(link, cwd=folder, check=True)
    return folder / "driver.exe"


def command(name):
    build = BUILDS[name]
    if build.compiler == MINGW and not (shutil.which(MINGW) and shutil.which("wine")):
        pytest.skip("needs Debian's g++-mingw-w64-x86-64-posix, wine and wine64")
    only_target = None if build.compiler in ALL_TARGETS else build.target
    return [*build.runner, compiled(build.compiler, build.flags, only_target)]


@functools.cache
def process(name):
    driver = subprocess.Popen(command(name), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(driver.communicate)
    return driver


def encoded(value):
    if isinstance(value, np.ndarray):
        return struct.pack(f"{value.ndim}q", *value.shape) + value.tobytes()
    if isinstance(value, str):
        return encoded(len(value)) + value.encode()
    return struct.pack("d" if isinstance(value, float) else "q", value)


class RemoteLauncher:
    def __init__(self, name, precision):
        self.driver = process(name)
        self.settings = BUILDS[name].target, precision, torch.get_num_threads()

    def __getattr__(self, kernel):
        def call(*arguments):
            self.driver.stdin.write(b"".join(map(encoded, (kernel, *self.settings, *arguments))))
            self.driver.stdin.flush()
            half = len(arguments) // 2  # the LSTM takes its arguments once for each direction
            sides = (arguments[:half], arguments[half:]) if kernel == "lstm" else [arguments]
            for out in (out for side in sides for out in side[-OUTPUTS[kernel] :]):
                out.flat = np.frombuffer(self.driver.stdout.read(out.nbytes), out.dtype)
            assert self.driver.stdout.read(1) == b".", "the driver died"

        return call


class EmulatedBackend(CpuBackend):
    def __init__(self, name, precision):
        super().__init__(f"emulated-{name}", precision)
        self.build = name

    def launcher(self, precision=None):
        return RemoteLauncher(self.build, precision or self.precision)
