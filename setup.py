"""Builds the C++ kernels, each target with its own instruction set."""

import os
import platform
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension, build_ext
from setuptools import find_packages, setup

WINDOWS = sys.platform == "win32"
AVX2 = ["/arch:AVX2"] if WINDOWS else ["-mavx2", "-mfma"]
# GCC 12 wrongly warns about its own AVX-512 header.
AVX512 = ["/arch:AVX512"] if WINDOWS else [*AVX2, "-mavx512f", "-mavx512bw", "-Wno-uninitialized"]
X86_TARGETS = {
    "avx2": AVX2,
    "avx_vnni": AVX2 if WINDOWS else [*AVX2, "-mavxvnni"],
    "avx512": AVX512,
    "avx512_vnni": AVX512 if WINDOWS else [*AVX512, "-mavx512vnni"],
    "avx512_bf16": AVX512 if WINDOWS else [*AVX512, "-mavx512vnni", "-mavx512bf16"],
}
# GCC's early scheduling makes the tiles spill registers. Clang ignores the flag.
NEON = ["-fno-schedule-insns"]
ARM_TARGETS = {
    "neon": NEON,
    "neon_dot": [*NEON, "-march=armv8.2-a+dotprod"],
    "neon_i8mm": [*NEON, "-march=armv8.2-a+dotprod+i8mm"],
}


def python_machine() -> str:
    """What this Python is built for, which under emulation or in 32 bits is not the CPU's kind."""
    if sys.platform == "darwin":
        return (os.environ["ARCHFLAGS"] or platform.machine()).split()[-1]
    return sysconfig.get_platform().rpartition("-")[2] if sys.maxsize > 2**32 else "32-bit"


def targets() -> dict[str, list[str]]:
    """The targets that csrc/dispatch.cpp expects on this platform, with their flags."""
    machine = python_machine()
    if machine in ("x86_64", "amd64"):
        return {"portable": [], **X86_TARGETS}
    if machine in ("aarch64", "arm64") and not WINDOWS:
        return {"portable": [], **ARM_TARGETS}
    return {"portable": []}


class BuildTargets(build_ext):
    def build_extension(self, ext: Pybind11Extension) -> None:
        def compile_target(name: str, flags: list[str]) -> str:
            return self.compiler.compile(
                [f"csrc/targets/{name}.cpp"],
                output_dir=self.build_temp,
                extra_postargs=[*ext.extra_compile_args, *flags],
            )[0]

        with ThreadPoolExecutor(1 if WINDOWS else None) as pool:
            ext.extra_objects = list(pool.map(compile_target, targets(), targets().values()))
        super().build_extension(ext)


if sys.platform == "darwin":  # a universal2 Python would compile each target for both machines
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")

MSVC_FLAGS = [
    "/O2",
    # Without these two, a lambda cannot use a constant of the function around it as a constant.
    "/permissive-",
    "/Zc:lambda",
    "/GL-",  # optimising across files could move one target's instructions into another's code
    # Otherwise a mutex crashes if another package has loaded an older msvcp140.dll.
    "/D_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR",
]
# A multiply and add fused in one loop and not in another would change the bits.
FLAGS = MSVC_FLAGS if WINDOWS else ["-O3", "-falign-loops=64", "-ffp-contract=off", "-pthread"]

ParallelCompile().install()
setup(
    packages=[*find_packages("src"), "flash_elmo.kernels"],
    package_dir={"": "src", "flash_elmo.kernels": "kernels"},
    cmdclass={"build_ext": BuildTargets},
    ext_modules=[
        Pybind11Extension(
            "flash_elmo._native",
            sorted(glob("csrc/*.cpp")),
            depends=sorted(path.as_posix() for path in Path("csrc").rglob("*.*")),
            cxx_std=17,
            extra_compile_args=FLAGS,
            # No OpenMP: csrc/runtime.cpp finds the one that torch has loaded.
            extra_link_args=["-pthread", "-ldl"] if sys.platform == "linux" else [],
        )
    ],
)
