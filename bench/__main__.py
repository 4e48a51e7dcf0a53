"""Run the parts of the benchmark, each in a process of its own, and rewrite their sections."""

import argparse
import multiprocessing
import pkgutil
import sys
import tempfile
import time
from pathlib import Path

from . import parts
from .run import run_part

# A run that is cut off should lose what matters least.
_FIRST, _LAST = ["original", "mini", "memory"], ["jobs", "start", "corpus", "sharing"]


def main() -> int:
    found = {module.name for module in pkgutil.iter_modules(parts.__path__)}
    names = [*_FIRST, *sorted(found - {*_FIRST, *_LAST}), *_LAST]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(names)}")
    add("--text", type=Path, help="one tokenised sentence a line (default: a made-up text)")
    add("--data", type=Path, help="the folder that bench/transfer/README.md describes")
    add("--quick", action="store_true", help="use tiny sizes, only to see that the parts run")
    add("--page", type=Path, help="write the results into this page")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(names):
        parser.error(f"There is no part {', '.join(unknown)}. The parts are {', '.join(names)}.")
    if args.quick and args.page:
        parser.error("The figures of --quick mean nothing, so they cannot go into a page.")
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        for name in args.parts or names:
            start = time.perf_counter()
            process = multiprocessing.get_context("spawn").Process(
                target=run_part, args=(name, args, Path(folder))
            )
            process.start()
            process.join()
            print(f"{name} took {time.perf_counter() - start:.0f} s.\n", file=sys.stderr)
            if process.exitcode:
                failed.append(name)
    if failed:
        print(f"These parts failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
