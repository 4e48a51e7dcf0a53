"""Prove, tune and time the kernels on a GPU, with nothing installed and no network."""

import argparse
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .bare import ROOT, block_undeclared, lay_out

# Each part's steps, and their limits in seconds. A part takes under nine minutes, and needs no
# other part. The first says the most.
PARTS = {
    "check": {"parity": 220, "gradients": 160, "timing": 130},
    "speed": {"bench": 330, "training": 180},
    "inspect": {"sanitizer": 400, "profile": 110},
    "tune32": {"tune-fp32": 290, "tune-tf32": 220},
    "tune16": {"tune-fp16": 255, "tune-bf16": 255},
    "cpu": {"build": 170, "cores": 170, "workers": 170},
}
NOT_RUN = "Not run:"
SANITIZER = ["compute-sanitizer", "--tool", "memcheck", "--error-exitcode", "1"]
_REFUSAL = re.compile(r"Device not supported|CUPTI_ERROR\w*")


def run_step(command: list[str], log: Path, seconds: float, env: dict[str, str]) -> str:
    """Run the command with its output going to `log`, and say how it went."""
    if not shutil.which(command[0]):
        return f"not run: {command[0]} is not installed"
    with log.open("w") as file:
        process = subprocess.Popen(
            command, stdout=file, stderr=file, cwd=ROOT, env=env, start_new_session=True
        )
    try:
        code = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return f"failed: stopped after {seconds} seconds"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # the sanitizer and the workers are its children
            process.wait()
    output = log.read_text(errors="replace")
    if lack := re.search(f"^{NOT_RUN} (.*)", output, re.MULTILINE):
        return f"not run: {lack[1]}"
    if refusal := _REFUSAL.search(output):
        return f"not run: the tool says {refusal[0]!r}"
    return f"failed: exit status {code}" if code else "passed"


def processor() -> dict[str, object]:
    """Its flags say which of the CPU's kernels it can run. On ARM, Linux calls them features."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    fields = {name.strip(): value.strip() for name, _, value in lines}
    return {
        "name": fields.get("model name") or f"{platform.machine()} part {fields.get('CPU part')}",
        "usable_cpus": len(os.sched_getaffinity(0)),
        "flags": fields.get("flags") or fields.get("Features"),
    }


def existing(name: str) -> Path:
    if not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"{name} is not a file")
    return Path(name).resolve()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    add("--out", type=Path, default=ROOT / "build/gpu-check", help="for results")
    add("--text", type=existing, help="one tokenised sentence a line")
    add("--wheels", nargs="+", type=existing, default=[], help="of packages that are not installed")
    add("--rehearse", action="store_true", help="on a simulated GPU, with tiny sizes")
    return parser.parse_args()


def run_part(part: str, args: argparse.Namespace, folder: str) -> dict[str, str]:
    """Each step writes STEP.txt as it goes, and PART.json is brought up to date after it."""
    env = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")])),
        "TRITON_INTERPRET": str(int(args.rehearse)),
        "FLASH_ELMO_CACHE": str(args.out.resolve()),  # the user's own tuning is left alone
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",  # so that fp32 means that in torch too
    }
    results = dict.fromkeys(PARTS[part], "not run")
    summary = {"rehearsal": args.rehearse, "cpu": processor(), "steps": results}
    for name in results:
        (args.out / f"{name}.txt").unlink(missing_ok=True)
    (args.out / f"{part}.json").write_text(json.dumps(summary, indent=2))
    for name, seconds in PARTS[part].items():
        mode = "rehearsal" if args.rehearse else "real"
        command = [sys.executable, "-u", "-m", "bench.gpu.steps", name, mode, folder]
        command += [str(args.text)] if args.text else []
        log, start, extra = args.out / f"{name}.txt", time.monotonic(), {}
        if name == "sanitizer" and not args.rehearse:  # the simulated GPU checks its own accesses
            # The allocator's large blocks would hide an access past the end of a tensor.
            command, extra = SANITIZER + command, {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        limit = 5 * seconds if args.rehearse else seconds  # the interpreter is slow
        results[name] = run_step(command, log, limit, env | extra)
        (args.out / f"{part}.json").write_text(json.dumps(summary, indent=2))
        print(log.read_text(errors="replace") if log.exists() else "", end="")
        print(f"== {name}, {time.monotonic() - start:.0f} s: {results[name]}\n", flush=True)
    return results


def main() -> int:
    args, results = parse(), {}
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder), wheels=args.wheels)
        if args.rehearse:
            block_undeclared(Path(folder))
        for part in args.only:
            results |= run_part(part, args, folder)
    print(*(f"{name:<10} {result}" for name, result in results.items()), sep="\n")
    return int(any(result.startswith("failed") for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
