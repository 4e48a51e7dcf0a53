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
import torch

from flash_elmo.backends.cpu import CpuBackend

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"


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
BUILDS = {
    "neon": Build("neon", ARM, runner=(*QEMU, "cortex-a53")),
    "neon_dot": Build("neon_dot", ARM, runner=(*QEMU, "neoverse-n1")),
    "avx512": Build("avx512", "g++", only("kAvx512", *SIMDE)),
    "avx512_vnni": Build("avx512_vnni", "g++", only("kAvx512Vnni", *SIMDE)),
    "avx512_bf16": Build("avx512_bf16", "g++", only("kAvx512Bf16", *SIMDE)),
    "sanitised": Build("avx2", "g++", only("kAvx2", *SANITISE)),
}
# How many of each kernel's last arguments it writes.
OUTPUTS = {"char_conv": 2, "highway": 2, "linear": 1, "lstm": 4}
OUTPUTS |= {"char_conv_backward": 3, "highway_backward": 2, "lstm_backward": 5}


@functools.cache
def compiled(compiler, flags, targets):
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    command = [compiler, "-std=c++17", "-O1", "-ffp-contract=off", "-fopenmp", *flags]
    for target in targets:
        isa = ["-march=armv8.2-a+dotprod"] if target == "neon_dot" else []
        source = CSRC / "targets" / f"{target}.cpp"
        subprocess.run([*command, *isa, "-c", source], cwd=folder, check=True)
    shared = [CSRC / f"{name}.cpp" for name in ("dispatch", "launcher", "runtime", "team")]
    link = [*command, HERE / "driver.cpp", *shared, *folder.glob("*.o"), "-o", "driver"]
    subprocess.run(link, cwd=folder, check=True)
    return folder / "driver"


def command(name):
    build = BUILDS[name]
    targets = ("portable", "neon", "neon_dot") if build.compiler == ARM else (build.target,)
    return [*build.runner, compiled(build.compiler, build.flags, targets)]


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
