"""A command starts without the libraries that it does not use."""

from pathlib import Path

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
SLOW = {"torch", "sacremoses", "pooch", "joblib", "pyarrow", "sklearn", "tqdm", "regex"}


def test_no_help_imports_torch_or_another_slow_library():
    assert not SLOW & set(python(HELP, *COMMANDS).split())


def test_the_list_of_commands_imports_none_of_them():
    assert not {"numpy", "flash_elmo.cli.arguments"} & set(python(HELP, "").split())


def test_every_command_is_listed():
    files = Path(cli.__file__).parent.glob("*.py")
    assert {x.stem for x in files if "def add_arguments(" in x.read_text("utf-8")} == {*COMMANDS}
