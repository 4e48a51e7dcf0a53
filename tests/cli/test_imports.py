"""A command starts without the libraries that it does not use."""

from pathlib import Path

import pytest

from flash_elmo import cli
from flash_elmo.cli.commands import COMMANDS
from tests.command import python

HELP = """
import contextlib, io, sys
from flash_elmo.cli import main
for command in sys.argv[1:]:
    with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    assert said.getvalue().startswith(f"usage: flash-elmo {command}"), said.getvalue()
print(*sys.modules)
"""
RUN = """
import os, sys
from flash_elmo.cli import main
os.chdir(sys.argv[1])
for command in sys.argv[2:]:
    assert main(command.split()) == 0
print(*sys.modules)
"""
SLOW = {"torch", "sacremoses", "pooch", "joblib", "pyarrow", "sklearn", "tqdm", "regex"}


def test_no_help_imports_torch_or_another_slow_library():
    assert not SLOW & set(python(HELP, *COMMANDS).split())


def test_the_list_of_commands_imports_none_of_them():
    assert not {"numpy", "flash_elmo.cli.arguments"} & set(python(HELP, "").split())


def imported_by(folder, *commands):
    (folder / "in.txt").write_text("A cat sat.\n")
    return set(python(RUN, folder, *commands).splitlines()[-1].split())


def test_one_tokenised_line_waits_for_no_slow_library(tmp_path):
    found = imported_by(tmp_path, "embed in.txt a.h5", "neighbors a.h5 --in cat")
    assert not found & {*SLOW, "multiprocessing", "sentencex", "sqlite3", "xopen"}


@pytest.mark.slow
def test_raw_text_and_every_output_need_no_torch(tmp_path):
    found = imported_by(
        tmp_path,
        "embed in.txt a.npz --split-sentences --stateful --warm-up in.txt",
        "embed in.txt a.parquet --tokenize --word cat --precision int8",
        "neighbors in.txt --in cat --word cat --tokenize",
        "neighbors a.parquet --queries in.txt --word cat",
    )
    assert "sentencex" in found and "torch" not in found
    python("import sys, flash_elmo; flash_elmo.tokenize('Hi.'); sys.exit('torch' in sys.modules)")


def test_every_command_is_listed():
    files = Path(cli.__file__).parent.glob("*.py")
    assert {x.stem for x in files if "def add_arguments(" in x.read_text("utf-8")} == {*COMMANDS}
