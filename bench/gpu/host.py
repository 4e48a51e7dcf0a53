"""Time the host's side of the GPU's path on a stub, beside another checkout's in the same run."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from flash_elmo.checkpoints import seeded
from flash_elmo.diagnostics.synthetic import synthetic_text
from flash_elmo.formats.text import read_sample

from .bare import ROOT, lay_out

# The published width and layers. The host's work does not depend on the cells or the filters.
SHAPE = seeded.Shape(128, 512, 2, 16, ((1, 32), (2, 32)))
_ROWS = {
    "pooled": "µs for a token of a pooled corpus",
    "whole": "µs for a token of a corpus, with every layer returned",
    "sentence": "µs for one sentence",
}


def measure(checkout: Path, job: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder), checkout)
        env = os.environ | {"PYTHONPATH": folder, "FLASH_ELMO_CACHE": folder}
        command = [sys.executable, "-m", "bench.gpu.stub"]
        found = subprocess.check_output(command, input=json.dumps(job).encode(), cwd=ROOT, env=env)
    return json.loads(found)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.host", description=__doc__)
    add = parser.add_argument
    add("--baseline", type=Path, help="a checkout of another commit, which need not be built")
    add("--text", type=Path, help="one tokenised sentence a line")
    add("--tokens", type=int, default=25_000, help="how much of the text to take")
    add("--repeat", type=int, default=3, help="each time is the median of this many")
    add("--origins", action="store_true", help="list where one sentence's submissions come from")
    args = parser.parse_args()
    text = read_sample(args.text, args.tokens) if args.text else synthetic_text(args.tokens // 13)
    checkouts = {"this checkout": ROOT} | ({"baseline": args.baseline} if args.baseline else {})
    with tempfile.TemporaryDirectory() as folder:
        seeded.write(Path(folder), SHAPE)
        job = {"checkpoint": folder, "sentences": text, "repeats": args.repeat}
        results = [measure(checkout, job) for checkout in checkouts.values()]
    rows = {label: [1e6 * x[key] for x in results] for key, label in _ROWS.items()}
    label = f"submissions for that sentence, which has {results[0]['length']} tokens"
    rows[label] = [len(x["submissions"]) for x in results]
    columns = [*checkouts, "ratio"] if args.baseline else list(checkouts)
    print("| the host's work |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for label, figures in rows.items():
        ratio = [f"{figures[0] / figures[1]:.2f}"] if args.baseline else []
        print(f"| {label} |", " | ".join([*(f"{round(x, 1):g}" for x in figures), *ratio]), "|")
    if args.origins:
        for origin, count in Counter(results[0]["submissions"]).items():
            print(f"{count:>3} {origin}")


if __name__ == "__main__":
    main()
