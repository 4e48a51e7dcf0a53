"""Starting

Each figure is for a new process, with the files in the page cache. The yardstick for the commands
is `python -c "import numpy, h5py"`.
"""

import compileall
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import flash_elmo
from bench.rows import Row, Setting, seconds, time_ratios
from flash_elmo.diagnostics.bench.contenders import Loaded, Module, Runner
from flash_elmo.diagnostics.bench.worker import Worker
from flash_elmo.threads import count


def rows(setting: Setting) -> Iterator[Row]:
    # As pip leaves it. An editable install may have no bytecode.
    compileall.compile_dir(Path(flash_elmo.__file__).parent, quiet=1)
    line = setting.scratch / "line.txt"
    line.write_text(" ".join(setting.text[1]) + "\n", encoding="utf-8")
    embed = "embed", line, setting.scratch / "out.hdf5", "--force"
    yardstick = partial(_python, "-c", "import numpy, h5py")
    yardstick()
    for label, arguments in {
        "`flash-elmo --help`": ["--help"],
        "`flash-elmo embed` on one line, with `mini`": embed,
        "the same with the published size, packed in int8": [*embed, "--model", setting.packed],
    }.items():
        command = partial(_python, "-m", "flash_elmo", *arguments)
        ratios = time_ratios(command, yardstick, setting.repeat)
        yield Row(f"{label}, as a multiple of the yardstick", ratios, ".1f")
    for name, make in {
        "AllenNLP": partial(Module, setting.original, "cpu", is_ours=False),
        "flash-elmo's `Elmo`": partial(Module, setting.original, "cpu", is_ours=True),
        "`load()`": partial(Loaded, str(setting.original), "cpu", "fp32"),
    }.items():
        waited = seconds(partial(_first_vector, make, setting.text[1]))
        yield Row(f"seconds to the first vector at the published size: {name}", [waited], ".1f")


def _python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _first_vector(make: partial[Runner], sentence: list[str]) -> None:
    with Worker(make, count()) as worker:
        worker.wait_until_made()
        worker.call("embed", [sentence])
