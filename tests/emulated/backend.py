"""The CPU backend, with its kernels in a separate program: see driver.cpp."""

import atexit
import functools
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import torch

from flash_elmo import _native
from flash_elmo.backends.cpu import targets
from flash_elmo.backends.cpu.backward import CpuBackend

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
DRIVER = [HERE / "driver.cpp"]
DRIVER += [path for path in sorted(CSRC.glob("*.cpp")) if path.stem != "bindings"]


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
    "neon_i8mm": Build("neon_i8mm", ARM, runner=(*QEMU, "max")),
    "avx_vnni": Build("avx_vnni", "g++", only("kAvxVnni", *SIMDE)),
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
    ARM: {
        "portable": (),
        "neon": (),
        "neon_dot": ("-march=armv8.2-a+dotprod",),
        "neon_i8mm": ("-march=armv8.2-a+dotprod+i8mm",),
    },
    MINGW: {
        "portable": (),
        "avx2": AVX2,
        "avx_vnni": (*AVX2, "-mavxvnni"),
        "avx512": AVX512,
        "avx512_vnni": (*AVX512, "-mavx512vnni"),
        "avx512_bf16": (*AVX512, "-mavx512vnni", "-mavx512bf16"),
    },
}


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
    """As driver.cpp reads it. An array that is absent has a first size of -1."""
    if value is None:
        return encoded(-1)
    if isinstance(value, np.ndarray):
        return struct.pack(f"{value.ndim}q", *value.shape) + value.tobytes()
    if isinstance(value, str):
        return encoded(len(value)) + value.encode()
    if isinstance(value, list | tuple):  # a list is a vector, and a tuple is a struct
        return encoded(len(value)) * isinstance(value, list) + b"".join(map(encoded, value))
    return struct.pack("d" if isinstance(value, float) else "q", value)


class Launcher(NamedTuple):
    build: str
    threads: int
    beside_torch: bool = False

    def call(self, name, *arguments, written):
        """The driver answers with each array that it may have changed, in the order sent."""
        driver = process(self.build)
        driver.stdin.write(encoded((name, BUILDS[self.build].target, self.threads, *arguments)))
        driver.stdin.flush()
        for out in (out for out in written if out is not None):
            out.flat = np.frombuffer(driver.stdout.read(out.nbytes), out.dtype)
        assert driver.stdout.read(1) == b".", "the driver died"


def affine(weight, bias):
    return weight.reshape(-1, weight.shape[-1]), bias[None]


class Layer:
    """The driver packs the weights anew for each call. This process's layer answers the rest."""

    def __init__(self, launcher, *weights):
        kind = getattr(_native, type(self).__name__)
        self.local = kind(_native.Launcher("portable", 1), *weights)
        self.weights = self.fields(*weights)

    def __getattr__(self, name):
        return getattr(self.local, name)

    def call(self, launcher, method, *arguments, written):
        packed = np.zeros_like(self.local.buffer)
        given = self.weights, packed, method, *arguments
        launcher.call(type(self).__name__, *given, written=[packed, *written])
        assert np.array_equal(packed, self.local.buffer), "the driver packed other bytes"


class Conv(Layer):
    def fields(self, embedding, filters, activation):
        return embedding, [affine(*each) for each in filters], activation == "tanh"

    def run(self, launcher, ids, out, saved):
        self.call(launcher, "run", ids, out, saved, written=[out, saved])


class Highway(Layer):
    def fields(self, precision, *weights):
        return precision, affine(*weights[:2]), affine(*weights[2:])

    run = Conv.run


class Linear(Layer):
    def fields(self, precision, *weights):
        return precision, affine(*weights)

    def run(self, launcher, x, out, rows):
        self.call(launcher, "run", x, out, rows, written=[out])

    def log_softmax(self, launcher, x, targets, out):
        self.call(launcher, "log_softmax", x, targets, out, written=[out])


class LstmLayer(Layer):
    def fields(self, precision, input_precision, cells):
        each = [(a, b, bias[None], c, *map(float, clips)) for a, b, bias, c, *clips in cells]
        return precision, input_precision, each

    @property
    def inputs(self):
        def run(d, launcher, x, out, rows):
            self.call(launcher, "input", d, x, out, rows, written=[out])

        widths = enumerate(product.width for product in self.local.inputs)
        return [SimpleNamespace(width=n, run=functools.partial(run, d)) for d, n in widths]

    def run(self, launcher, gates, steps, h, c, out, residual, saved, relative_tanh):
        given = gates, steps, h, c, out, residual, saved, relative_tanh
        self.call(launcher, "run", *given, written=[h, c, out, saved])

    def run_from_inputs(self, launcher, x, steps, h, c, out, residual):
        given = x, steps, h, c, out, residual, None, False
        self.call(launcher, "from_inputs", *given, written=[h, c, out])

    def run_sequences(self, launcher, x, sizes, h, c, out):
        self.call(launcher, "sequences", x, sizes, h, c, out, written=[h, c, out])


def backward(name):
    def call(launcher, **named):
        named = {key: float(x) if key.endswith("clip") else x for key, x in named.items()}
        written = [x for key, x in named.items() if key.startswith(("grad_", "unprojected"))]
        launcher.call(name, *named.values(), written=written)

    return call


class EmulatedBackend(CpuBackend):
    native = SimpleNamespace(
        **{kind.__name__: kind for kind in (Conv, Highway, Linear, LstmLayer)},
        **{f"{x}_backward": backward(f"{x}_backward") for x in ("char_conv", "highway", "lstm")},
    )

    def __init__(self, name, precision):
        super().__init__(f"emulated-{name}", precision)
        self.build = name

    def launcher(self):
        return Launcher(self.build, torch.get_num_threads())
