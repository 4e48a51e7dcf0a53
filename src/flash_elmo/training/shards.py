"""The files that a corpus's names stand for."""

import glob
from collections.abc import Iterator
from pathlib import Path


def shards_of(names: list[Path], spared: list[Path]) -> list[Path]:
    """A folder or a pattern gives its files in order, without those at or under `spared`."""
    files, places = [], [path.resolve() for path in spared]
    for name in names:
        if not name.is_dir() and (name.exists() or glob.escape(str(name)) == str(name)):
            files.append(name)
            continue
        matches = [name] if name.is_dir() else map(Path, glob.glob(str(name), recursive=True))
        found = {file for match in matches for file in _files(match, places)}
        if not found:
            raise FileNotFoundError(f"{name} gives no files to train on.")
        files += sorted(found)
    return files


def _files(path: Path, spared: list[Path]) -> Iterator[Path]:
    if any(map(path.resolve().is_relative_to, spared)):
        return
    if not path.is_dir():
        yield path
        return
    for entry in path.iterdir():
        if not entry.name.startswith((".", "_")):  # such as .DS_Store, and Spark's _SUCCESS
            yield from _files(entry, spared)
