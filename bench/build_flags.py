"""setup.py's targets and flags, for scripts that call a compiler themselves."""

import runpy
import sys
from pathlib import Path
from typing import Any
from unittest import mock


def setup_names() -> dict[str, Any]:
    """Everything that setup.py defines. This builds nothing, and needs no build tools."""
    tools = ["setuptools", "pybind11", "pybind11.setup_helpers"]
    with mock.patch.dict(sys.modules, dict.fromkeys(tools, mock.MagicMock())):
        return runpy.run_path(str(Path(__file__).parents[1] / "setup.py"))
