"""Runs `flash-elmo bench` for a section of the page."""

import subprocess
import sys

from flash_elmo.diagnostics.bench.workloads import batches

from .rows import Setting

_RUN, _EVERY = 64, 6  # The command gets every sixth run of 64 sentences.


def sweep(setting: Setting, model: str, *flags: str) -> str:
    """The Markdown that the command prints, with its own defaults unless the run is quick."""
    path = setting.scratch / "sample.txt"
    lines = [" ".join(x) + "\n" for run in batches(setting.text, _RUN)[::_EVERY] for x in run]
    path.write_text("".join(lines), encoding="utf-8")
    command = ["bench", "--model", model, "--text", str(path), "--no-tokenize", *flags]
    if setting.quick:
        command += ["--max-tokens", "200", "--repeat", "1"]
    return subprocess.check_output([sys.executable, "-m", "flash_elmo", *command], encoding="utf-8")
