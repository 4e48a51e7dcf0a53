"""Predict the speed of the ARM kernels' inner loops with llvm-mca. Nothing here is a measurement.

It compiles the kernels' one matrix product as setup.py does, and finds the loop of a full tile.
llvm-mca assumes that every load hits the first cache. This needs Debian's g++-aarch64-linux-gnu
and llvm-19.
"""

import argparse
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .build_flags import setup_names

CSRC = Path(__file__).parents[1] / "csrc"
CPUS = {"V1": "neoverse-v1", "V2": "neoverse-v2", "N1": "neoverse-n1", "N2": "neoverse-n2"}
ROWS = [
    ("neon_dot", "Fp32"),
    ("neon_dot", "Int16"),
    ("neon_dot", "Int8"),
    ("neon_i8mm", "Int16"),
    ("neon_i8mm", "Int8"),
]
# The multiply-adds that each instruction does. In int16, four products of bytes make one.
MULTIPLY_ADDS = {
    "Fp32": {"fmla": 4},
    "Int16": {"smlal": 4, "smlal2": 4, "smmla": 8, "ummla": 8, "usmmla": 8},
    "Int8": {"sdot": 16, "smmla": 32},
}
_PRODUCT = """
#include "gemm.h"
using namespace flash_elmo;
extern "C" void product(const void* x, Index rows, const Word* w, Index lines, float* out) {
  multiply_block(*static_cast<const Rows<FORMAT>*>(x), rows, {w, lines}, {w, lines}, out, 64);
}
"""
_ITERATIONS = 200


def assembly(compiler: str, target: str, precision: str) -> str:
    opening = (CSRC / "targets" / f"{target}.cpp").read_text().partition('#include "target.h"')[0]
    setup = setup_names()
    command = [compiler, "-std=c++17", *setup["FLAGS"], *setup["ARM_TARGETS"][target]]
    command += [
        f"-DFORMAT={precision}",
        f"-I{CSRC}",
        f"-I{CSRC / 'targets'}",
        "-xc++",
        "-S",
        "-o-",
        "-",
    ]
    return subprocess.check_output(command, input=opening + _PRODUCT, text=True)


def inner_loops(code: str) -> Iterator[list[str]]:
    """The instructions from each label to a branch back to it, with no other branch between."""
    lines = [line.strip() for line in code.splitlines()]
    for start, label in enumerate(lines):
        if re.fullmatch(r"\.L\w+:", label):
            body = []
            for line in (
                x for x in lines[start + 1 : start + 1000] if not x.startswith((".", "/"))
            ):
                body.append(line)
                if re.match(r"(b|b\.?\w\w|[ct]bn?z|ret)(\s|$)", line) and line[:3] != "bic":
                    if line.endswith(label[:-1]):
                        yield body
                    break


def multiply_adds(loop: list[str], precision: str, target: str) -> int:
    """The i8mm target also has ordinary tiles, for a few rows. Those count as none."""
    names = [line.split()[0] for line in loop if line]
    if target == "neon_i8mm" and "smmla" not in names:
        return 0
    return sum(MULTIPLY_ADDS[precision].get(name, 0) for name in names)


def cycles(mca: str, cpu: str, loop: list[str]) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={cpu}", f"-iterations={_ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(loop), text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / _ITERATIONS


def predictions(compiler: str, mca: str, target: str, precision: str) -> dict[str, float]:
    """Multiply-adds a cycle on each CPU that has the target, in the slowest of the full tiles."""
    loops = list(inner_loops(assembly(compiler, target, precision)))
    work = max(multiply_adds(loop, precision, target) for loop in loops)
    full = [loop for loop in loops if multiply_adds(loop, precision, target) == work]
    return {
        name: work / max(cycles(mca, cpu, loop) for loop in full)
        for name, cpu in CPUS.items()
        if (name, target) != ("N1", "neon_i8mm")
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.arm", description=__doc__)
    parser.add_argument("--compiler", default="aarch64-linux-gnu-g++")
    parser.add_argument("--mca", default="llvm-mca-19")
    args = parser.parse_args()
    for program in args.compiler, args.mca:
        if not shutil.which(program):
            parser.error(f"{program} is not installed")
    print("Multiply-adds a cycle on Arm's Neoverse cores, as llvm-mca predicts them.\n")
    print("| precision | target |", " | ".join(CPUS), "|\n|---|---|" + "--:|" * len(CPUS))
    for target, precision in ROWS:
        found = predictions(args.compiler, args.mca, target, precision)
        figures = (f"{found[name]:.1f}" if name in found else "" for name in CPUS)
        print(f"| `{precision.lower()}` | `{target}` |", " | ".join(figures), "|")


if __name__ == "__main__":
    main()
