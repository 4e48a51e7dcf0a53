"""Prove, tune and time the kernels on a GPU, with nothing installed and no network."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Each part's steps, and their limits in seconds. With `prepare`, a part takes under eight minutes.
PREPARE = {"prepare": 30}
PARTS = {
    "check": {"parity": 170, "gradients": 130, "sanitizer": 140},
    "tune32": {"tune-fp32": 250, "tune-tf32": 190},
    "tune16": {"tune-fp16": 220, "tune-bf16": 220},
    "speed": {"cudnn": 180, "benchmark": 110, "training": 110, "profile": 40},
    "cpu": {"build": 180, "cores": 260},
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
            os.killpg(process.pid, signal.SIGKILL)  # the sanitizer has children
            process.wait()
    output = log.read_text(errors="replace")
    if lack := re.search(f"^{NOT_RUN} (.*)", output, re.MULTILINE):
        return f"not run: {lack[1]}"
    if refusal := _REFUSAL.search(output):
        return f"not run: the tool says {refusal[0]!r}"
    return f"failed: exit status {code}" if code else "passed"


def lay_out(folder: Path, checkout: Path = ROOT, wheels: Iterable[Path | None] = ()) -> None:
    """The package as it is installed, less the CPU's kernels, which a GPU does not need."""
    compiled = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(checkout / "src/flash_elmo", folder / "flash_elmo", ignore=compiled)
    shutil.copytree(checkout / "kernels", folder / "flash_elmo/kernels", ignore=compiled)
    for path in filter(None, wheels):
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(folder)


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
    add("--allennlp", type=existing, help="its wheel, if it is not installed")
    add("--pybind11", type=existing, help="its wheel, if it is not installed")
    add("--rehearse", action="store_true", help="on the CPU, with tiny sizes")
    return parser.parse_args()


def earlier_results(summary: Path, rehearsal: bool) -> dict[str, str]:
    """Parts that are run one by one add to the same summary."""
    found = json.loads(summary.read_text()) if summary.exists() else {}
    return found["steps"] if found.get("rehearsal") == rehearsal else {}


def main() -> int:
    args = parse()
    args.out.mkdir(parents=True, exist_ok=True)
    steps = PREPARE | {name: limit for part in args.only for name, limit in PARTS[part].items()}
    for name in steps:
        (args.out / f"{name}.txt").unlink(missing_ok=True)
    summary = args.out / "summary.json"
    results = earlier_results(summary, args.rehearse) | dict.fromkeys(steps, "not run")
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder), ROOT, [args.allennlp, args.pybind11])
        env = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")])),
            "TRITON_INTERPRET": str(int(args.rehearse)),
            "FLASH_ELMO_CACHE": str(args.out.resolve()),  # the user's own tuning is left alone
            "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",  # so that fp32 means that in torch too
        }
        for name, seconds in steps.items():
            device = "cpu" if args.rehearse else "cuda"
            command = [sys.executable, "-u", "-m", "bench.gpu.steps", name, device, folder]
            command += [str(args.text)] if args.text else []
            log, start, extra = args.out / f"{name}.txt", time.monotonic(), {}
            if name == "sanitizer" and not args.rehearse:  # the stand-in checks its own accesses
                # The allocator's large blocks would hide an access past the end of a tensor.
                command, extra = SANITIZER + command, {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
            limit = 5 * seconds if args.rehearse else seconds  # the interpreter is slow
            results[name] = run_step(command, log, limit, env | extra)
            summary.write_text(json.dumps({"rehearsal": args.rehearse, "steps": results}, indent=2))
            print(log.read_text(errors="replace") if log.exists() else "", end="")
            print(f"== {name}, {time.monotonic() - start:.0f} s: {results[name]}\n", flush=True)
            if results["prepare"] != "passed":
                break
    print(*(f"{name:<10} {results[name]}" for name in steps), sep="\n")
    return int(any(results[name].startswith("failed") for name in steps))


if __name__ == "__main__":
    sys.exit(main())
