"""The whole job

`flash-elmo embed --tokenize --pool mean` runs with `mini` on a million tokens of news, whose
punctuation has been joined to its words again. Its time includes starting Python, tokenising and
writing. It is compared with `Model.embed` on the same tokens in memory, with a model that is loaded
already and has an empty cache. Both use two cores, and each runs once. The parent's share is its
part of the CPU time that it and its two workers take.
"""

import gzip
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from bench.rows import Row, Setting, seconds
from flash_elmo import load, threads
from flash_elmo.text import Tokenizer

_COMMAND = """
import os, sys
from flash_elmo.cli import main
assert main() == 0
times = os.times()
print(times.user + times.system, times.children_user + times.children_system)
"""
_OUTPUTS = {"a matrix": ["out.h5", "--matrix"], "Parquet": ["out.parquet"]}
_LOOSE_SPACE = re.compile(r" (?=[.,;:!?%)]|'[a-z]{1,2}\b)|(?<=[($]) ")


def rows(setting: Setting) -> Iterator[Row]:
    lines = raw_lines(setting, 20_000 if setting.quick else 1_000_000)
    (source := setting.scratch / "raw.txt").write_text("\n".join(lines), encoding="utf-8")
    sentences, model = list(map(Tokenizer("en"), lines)), load(softmax=False)
    with threads.using(2):
        in_memory = seconds(lambda: model.embed(sentences, pool="mean"))
    for name, output in _OUTPUTS.items():
        taken, share = run_command(source, output)
        yield Row(
            f"The command's speed to {name}, as a ratio to that in memory", [in_memory / taken]
        )
        yield Row(f"The parent's share of the CPU time, to {name}", [share], ".1%")


def raw_lines(setting: Setting, tokens: int) -> list[str]:
    if setting.data:
        files = sorted((setting.data / "news").glob("train-*.txt.gz"))[:2]
        text = [
            x for file in files for x in gzip.decompress(file.read_bytes()).decode().split("\n")
        ]
    else:  # The numbers keep a repeated sentence from being computed only once.
        text = [f"{i} {' '.join(x)} {i}" for i, x in zip(range(tokens), cycle(setting.text))]
    lines = []
    for line in text:
        lines.append(_LOOSE_SPACE.sub("", line))
        if (tokens := tokens - len(line.split())) <= 0:
            break
    return lines


def run_command(source: Path, output: list[str]) -> tuple[float, float]:
    """Its seconds, and the parent's share of its CPU time."""
    flags = ["embed", source.name, *output, "--tokenize", "--pool", "mean", "--workers", "2"]
    printed: list[bytes] = []
    taken = seconds(
        lambda: printed.append(
            subprocess.check_output(
                [sys.executable, "-c", _COMMAND, *flags],
                cwd=source.parent,
                env=os.environ | {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"},
            )
        )
    )
    parent, workers = map(float, printed[0].split())
    return taken, parent / (parent + workers)
