"""The place where a command's output goes, which is checked and claimed before any work is done.

The work goes into OUTPUT.flash-elmo-partial/, and takes the output's place when it is whole. An
output folder that cannot be moved, such as a mount point, has .flash-elmo-partial/ inside it.
"""

import errno
import os
import random
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import writing_to
from .atomic import LEFTOVERS, durable
from .lines import STANDARD_INPUT
from .lock import Busy, locked

_PARTIAL = ".flash-elmo-partial"
_NAME_BYTES = 255
_pauses = random.SystemRandom()  # so that two waiting runs do not keep meeting


def require_apart(outputs: Iterable[Path], inputs: Iterable[Path | int]) -> None:
    """Refuse to replace a file that is read, under whatever name or descriptor."""
    read = []
    for file in inputs:
        with suppress(OSError):  # its reader will say what is wrong
            read.append(os.stat(sys.stdin.fileno() if file == STANDARD_INPUT else file))
    for output in outputs:
        for file in contents(output) if output.is_dir() else [output]:
            if file.exists() and any(os.path.samestat(file.stat(), known) for known in read):
                raise ValueError(
                    f"{file} is an input too, and would be lost. Give another name for the output."
                )


def require_parent(path: Path) -> None:
    if not (folder := path.resolve().parent).is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {folder} does not exist.")


def check_free(path: Path, force: bool) -> None:
    require_parent(path)
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} is not a regular file. Give the name of a file to write.")
    if path.exists() and not force:
        raise FileExistsError(f"{path} already exists. Use --force to replace it.")


def require_room(folder: Path, size: int) -> None:
    """Only writing tells: quotas and network disks do not show in the free space."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.writelines(bytes(min(size - done, 1 << 20)) for done in range(0, size, 1 << 20))


def contents(folder: Path) -> list[Path]:
    """What replacing this folder would remove."""
    spared = {_PARTIAL, "lost+found"} if os.path.ismount(folder.resolve()) else {_PARTIAL}
    return [entry for entry in folder.iterdir() if entry.name not in spared]


def changes(
    before: Mapping[str, object], now: Mapping[str, object], names: Mapping[str, str]
) -> list[str]:
    """What differs between two runs. A key in `names` is called so, and its value is not shown."""
    return [
        names.get(key) or f"{key} (it was {before.get(key)})"
        for key in {**now, **before}
        if before.get(key) != now.get(key)
    ]


def require_unchanged(
    output: Path, before: Mapping[str, object], now: Mapping[str, object], names: Mapping[str, str]
) -> None:
    """Refuse to resume work that began with another input, model or setting."""
    if changed := changes(before, now, names):
        raise ValueError(
            f"Cannot resume {output}. Changed since it began: {', '.join(changed)}. "
            "Put that back, or start again with --force in place of --resume."
        )


def claimed(output: Path, wait: bool = False) -> AbstractContextManager[Path]:
    """Yield this output's folder for unfinished work. It goes afterwards, if it is empty."""
    place = output.resolve()
    name = os.fsdecode(os.fsencode(place.name)[: _NAME_BYTES - len(_PARTIAL)])
    root = place.parent / (name + _PARTIAL)
    if _is_fixed(place) and not root.exists():
        root = place / _PARTIAL
    return _claimed_in(root, output, wait)


@contextmanager
def _claimed_in(root: Path, output: Path, wait: bool) -> Iterator[Path]:
    if output.is_dir() and not os.access(output, os.W_OK):
        raise PermissionError(f"Cannot write {output}: the folder is read-only.")
    try:
        with writing_to(output), ExitStack() as held:
            while True:
                try:
                    _make_folder(root, output)
                    held.enter_context(locked(root))
                    break
                except Busy:
                    if not wait:
                        raise FileExistsError(
                            f"Another run is at work in {root}. Stop it, or wait."
                        ) from None
                time.sleep(_pauses.uniform(0.05, 0.15))
            yield root
    finally:
        with suppress(OSError):
            root.rmdir()


@contextmanager
def in_place(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Claim a folder whose named files will be written one by one, with `atomic.replacing`."""
    with _claimed_in(folder.resolve() / _PARTIAL, folder, wait=False):
        for name in names:
            check_free(folder / name, force=True)
        for leftover in folder.glob(LEFTOVERS):
            leftover.unlink()
        yield


@contextmanager
def whole_or_nothing(
    output: Path, check: Callable[[], None] | None = None, last: str = "", wait: bool = False
) -> Iterator[Path]:
    """Yield a path for a file or a folder, which is published if the block succeeds.

    `check` refuses an output that must not be replaced. By default, any regular file may be.
    """
    check = check or (lambda: check_free(output, force=True))
    check()
    with claimed(output, wait=wait) as root:
        scratch, finished = root / "new", root / "new" / "output"
        try:
            shutil.rmtree(scratch, ignore_errors=True)  # a killed run's
            scratch.mkdir()
            yield finished
            if finished.is_file():
                with durable(finished, "r+b"):
                    pass
            try:
                check()
                publish(finished, output, last)
            except OSError as error:
                kept = finished.replace(root / f"finished-{secrets.token_hex(4)}{output.suffix}")
                raise _rescued(str(error), kept) from None
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def write_or_rescue(output: Path, path: Path, write: Callable[[Path], None]) -> None:
    """Call `write(path)` for costly work. If that fails, write it to the temporary folder."""
    try:
        write(path)
    except OSError as error:
        with tempfile.TemporaryDirectory(prefix="flash-elmo-") as scratch:
            write(Path(scratch, "finished"))
            kept = Path(scratch, "finished").rename(f"{scratch}-finished")
        raise _rescued(f"Cannot write {output}: {error.strerror}.", kept) from None


def _rescued(problem: str, kept: Path) -> OSError:
    return OSError(f"{problem} The finished work is in {kept}.")


def publish(finished: Path, output: Path, last: str = "") -> None:
    """Put a finished file or folder in the output's place, and what was there beside `finished`.

    In a folder that cannot be moved, the file named `last` is the first to go and the last to come.
    """
    try:
        _publish(finished, output.resolve(), last)
    except KeyboardInterrupt:  # half way, neither the old output nor the new one is in place
        _publish(finished, output.resolve(), last)
        raise


def _publish(finished: Path, output: Path, last: str) -> None:
    """This can be cut short at any point and called again."""
    old, cleared = finished.with_name("replaced"), finished.with_name("cleared")
    if finished.is_dir() and _is_fixed(output):
        if not cleared.exists():
            old.mkdir(exist_ok=True)
            for file in sorted(contents(output), key=lambda file: file.name != last):
                shutil.move(file, old / file.name)
            cleared.touch()
        for file in sorted(finished.iterdir(), key=lambda file: file.name == last):
            shutil.move(file, output / file.name)
    elif finished.is_dir():
        if output.exists():  # only a file replaces another in one step
            output.replace(old)
        finished.replace(output)
    elif finished.exists():
        try:
            finished.replace(output)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            shutil.copyfile(finished, output)  # the file is a mount point


def _make_folder(root: Path, output: Path) -> None:
    try:
        root.mkdir(exist_ok=True)
    except OSError as error:
        if isinstance(error, FileExistsError) and (root.is_dir() or not os.path.lexists(root)):
            raise Busy from None  # the other run removed it just after `mkdir` met it
        raise type(error)(f"Cannot write {output}: {error.strerror}.") from error


def _is_fixed(path: Path) -> bool:
    """Whether this is a folder that must be filled where it is."""
    if not path.is_dir():
        return False
    if os.path.ismount(path) or not os.access(path.parent, os.W_OK) or path.samefile(os.curdir):
        return True
    absent = secrets.token_hex(16)
    try:  # this finds a bind mount too, since Linux compares the mounts before it seeks the file
        os.rename(path / absent, path.parent / absent)
    except OSError as error:
        return error.errno == errno.EXDEV
    return False
