"""Run a script or command with flash-elmo in the place of AllenNLP and simple_elmo."""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig

from . import _folders


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m flash_elmo.compat", description=__doc__)
    parser.add_argument(
        "--real", action="store_true", help="keep the rest of the installed AllenNLP 2.10.1"
    )
    parser.add_argument("command", help="a Python script, or a command such as seqvec or python")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on as they are")
    end = 3 if sys.argv[1:2] == ["--real"] else 2
    own, arguments = parser.parse_args(sys.argv[1:end]), sys.argv[end:]
    name, folders = own.command, os.pathsep.join(_folders(own.real))
    # This Python's own commands come first, since they are the ones that can import flash_elmo.
    path = _before(sysconfig.get_path("scripts"), "PATH")
    program = (
        None if name.endswith(".py") and os.path.isfile(name) else shutil.which(name, path=path)
    )
    if not program and not os.path.isfile(name):
        parser.error(f"{name!r} is neither a file nor a command.")
    command = [program, *arguments] if program else [sys.executable, name, *arguments]
    environment = {**os.environ, "PYTHONPATH": _before(folders, "PYTHONPATH")}
    if os.name == "nt":  # its exec does not wait for the command
        return subprocess.call(command, env=environment)
    try:
        os.execve(command[0], command, environment)
    except OSError as error:
        parser.error(f"{name!r} cannot be run: {error.strerror}.")


def _before(folder: str, variable: str) -> str:
    return os.pathsep.join(filter(None, [folder, os.environ.get(variable)]))


if __name__ == "__main__":
    raise SystemExit(main())
