"""Prove and time the kernels on a GPU, in under eight minutes, with nothing installed or built."""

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
from pathlib import Path

ROOT = Path(__file__).parents[2]
SECONDS = {
    "prepare": 30,
    "parity": 115,
    "gradients": 75,
    "sanitizer": 75,
    "benchmark": 90,
    "training": 60,
    "profile": 30,
}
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
    if refusal := _REFUSAL.search(log.read_text(errors="replace")):
        return f"not run: the tool says {refusal[0]!r}"
    return f"failed: exit status {code}" if code else "passed"


def lay_out(folder: Path, allennlp: Path | None) -> None:
    """The package as it is installed, less the CPU's kernels, which a GPU does not need."""
    compiled = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "src/flash_elmo", folder / "flash_elmo", ignore=compiled)
    shutil.copytree(ROOT / "kernels", folder / "flash_elmo/kernels", ignore=compiled)
    if allennlp:
        with zipfile.ZipFile(allennlp) as wheel:
            wheel.extractall(folder)


def existing(name: str) -> Path:
    if not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"{name} is not a file")
    return Path(name).resolve()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "build/gpu-check", help="for results")
    parser.add_argument("--text", type=existing, help="one tokenised sentence a line")
    parser.add_argument("--allennlp", type=existing, help="its wheel, if it is not installed")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with tiny sizes")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in SECONDS:
        (args.out / f"{name}.txt").unlink(missing_ok=True)
    results = dict.fromkeys(SECONDS, "not run")
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder), args.allennlp)
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        env = os.environ | {"PYTHONPATH": path, "TRITON_INTERPRET": str(int(args.rehearse))}
        for name, seconds in SECONDS.items():
            device = "cpu" if args.rehearse else "cuda"
            command = [sys.executable, "-u", "-m", "bench.gpu.steps", name, device, folder]
            command += [str(args.text)] if args.text else []
            log, start, extra = args.out / f"{name}.txt", time.monotonic(), {}
            if name == "sanitizer" and not args.rehearse:  # the stand-in checks its own accesses
                # The allocator's large blocks would hide an access past the end of a tensor.
                command, extra = SANITIZER + command, {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
            limit = 5 * seconds if args.rehearse else seconds  # the interpreter is slow
            results[name] = run_step(command, log, limit, env | extra)
            summary = {"rehearsal": args.rehearse, "steps": results}
            (args.out / "summary.json").write_text(json.dumps(summary, indent=2))
            print(log.read_text(errors="replace") if log.exists() else "", end="")
            print(f"== {name}, {time.monotonic() - start:.0f} s: {results[name]}\n", flush=True)
            if results["prepare"] != "passed":
                break
    print(*(f"{name:<10} {result}" for name, result in results.items()), sep="\n")
    return int(any(result.startswith("failed") for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
