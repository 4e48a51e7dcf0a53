"""Runs one part, and writes its section of the page again after each row."""

import inspect
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from flash_elmo.diagnostics.measure import hardware
from flash_elmo.diagnostics.synthetic import synthetic_text
from flash_elmo.formats.inputs import Input

from .pages import table, write_section
from .rows import Row, Setting


def run_part(name: str, args: Namespace, folder: Path) -> None:
    part = import_module(f"{__package__}.parts.{name}")
    if getattr(part, "ON_REQUEST", False) and name not in args.parts:
        print(f"{name} runs only when it is named.")
        return
    text = list(Input(args.text).sentences()) if args.text else synthetic_text(2001)
    scratch = folder / f"scratch-{name}"
    scratch.mkdir(exist_ok=True)
    setting = Setting(text, args.data, args.quick, scratch, folder, args.page)
    title, _, method = (inspect.getdoc(part) or name).partition("\n")
    heading = f"## {title.rstrip('.')}\n\n{method.strip()}".strip()
    print(heading, end="\n\n", flush=True)
    if hasattr(part, "section"):
        print(figures := part.section(setting), flush=True)
        write_section(args.page, name, f"{heading}\n\n{figures}")
        return
    rows: list[Row] = []
    for row in part.rows(setting):
        rows.append(row)
        print(": ".join(row.cells()), flush=True)
        figures = table(["measurement", "median (range)"], (row.cells() for row in rows))
        write_section(args.page, name, f"{heading}\n\n{figures}\n\nMeasured on {hardware()}.\n")
