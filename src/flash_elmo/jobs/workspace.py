"""The folder beside an unfinished output, from which its job can be resumed.

OUTPUT.flash-elmo-partial/
  lock
  job-TOKEN/       a new name for each job, so that a worker of an older one cannot write here
    plan.json      the output's description and the parts' sizes
    N.records      part N of the input, checked and tokenised
    N.done         part N is on the disk; the latest holds any carried state
    output         and the writer's own notes

Where the parts end depends on the input alone, and never on the workers. So an output has the same
bytes however it was computed, and a job can be resumed with any number of workers.
"""

import json
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..arrays import State, to_numpy
from ..files.atomic import durable, replacing
from ..files.destination import claimed
from ..formats.writer import Description, Entry, Part

# The records of a part are sorted by length and batched together. A part needs enough of them to
# fill the batches, and enough tokens to be worth its files. It is also what a crash can lose.
PART_TOKENS = 200_000
_FEWEST_TOKENS = 12_000
_FEWEST_RECORDS = 256
_PARTS_LEFT = 16  # Parts shrink towards the end of a job, so that its workers finish together.


def is_full(tokens: int, records: int, tokens_left: float = 0) -> bool:
    """Whether a part should end here, given how many tokens the job had left when it began."""
    if tokens >= PART_TOKENS:
        return True
    return records >= _FEWEST_RECORDS and tokens >= max(_FEWEST_TOKENS, tokens_left / _PARTS_LEFT)


class Plan(NamedTuple):
    description: Description
    tokens: list[int]  # in each part


@dataclass(frozen=True)
class Workspace:
    folder: Path

    def store(self, entries: Iterable[tuple[int, bytes]], total: float, multiple: int) -> list[int]:
        """Cut the entries into parts, a multiple of `multiple` in each, and count their tokens.

        An entry is given as its number of tokens and its JSON, and `total` is the sum of those
        numbers. If it is infinite, every part has the largest size.
        """
        counts, first = [], 0
        for number, (tokens, group) in enumerate(_groups(entries, total, multiple)):
            with durable(self.folder / f"{number}.records") as file:
                file.writelines([b"[%d, [" % first, b",".join(group), b"]]"])
            counts.append(tokens)
            first += len(group)
        return counts

    def part(self, number: int) -> Part:
        first, records = json.loads((self.folder / f"{number}.records").read_bytes())
        return Part(number, first, [Entry(*record) for record in records])

    def plan(self) -> Plan | None:
        """The plan, if there is any work to keep."""
        path = self.folder / "plan.json"
        if path.exists() and any(self.folder.glob("*.done")):
            return Plan(**json.loads(path.read_bytes()))
        return None

    def save_plan(self, plan: Plan) -> None:
        with replacing(self.folder / "plan.json") as file:
            file.write(json.dumps(plan._asdict()).encode())

    def is_done(self, number: int) -> bool:
        return self._done(number).exists()

    def mark_done(self, number: int, carried: State | None = None) -> None:
        with replacing(self._done(number)) as file:
            if carried:
                np.savez(file, h=to_numpy(carried[0]), c=to_numpy(carried[1]))
        if carried and number:
            self._done(number - 1).write_bytes(b"")

    def state_before(self, number: int) -> State | None:
        if not number or not (path := self._done(number - 1)).stat().st_size:
            return None
        with np.load(path) as saved:
            if "h" in saved:
                return saved["h"], saved["c"]
        import torch  # which wrote the states of earlier releases, as zips too

        return torch.load(path, "cpu", weights_only=True)

    def discard(self) -> None:
        (self.folder / "plan.json").unlink(missing_ok=True)  # first, in case this is cut short
        shutil.rmtree(self.folder, ignore_errors=True)

    def _done(self, number: int) -> Path:
        return self.folder / f"{number}.done"


def unfinished_plan(output: Path) -> Plan | None:
    with claimed(output) as root:
        return next(filter(None, (Workspace(folder).plan() for folder in root.glob("job-*"))), None)


@contextmanager
def open_workspace(output: Path, resume: bool, force: bool) -> Iterator[Workspace]:
    """The earlier job's workspace or a new one. It outlasts a failure only if it holds any work."""
    with claimed(output) as root:
        earlier = [Workspace(folder) for folder in root.glob("job-*")]
        workspace = next((old for old in earlier if old.plan()), None)
        if workspace and not (resume or force):
            raise FileExistsError(
                f"{root} holds an unfinished job. Use --resume to finish it, "
                "or --force to start again."
            )
        if not (workspace and resume):
            for old in earlier:
                old.discard()
            workspace = Workspace(root / f"job-{secrets.token_hex(8)}")
        try:
            workspace.folder.mkdir(exist_ok=True)
            yield workspace
            workspace.discard()
        finally:
            if not workspace.plan():
                workspace.discard()


def _groups(
    entries: Iterable[tuple[int, bytes]], left: float, multiple: int
) -> Iterator[tuple[int, list[bytes]]]:
    """At least one group, so that an empty input has an output too."""
    group: list[bytes] = []
    tokens = 0
    for size, entry in entries:
        if is_full(tokens + len(group), len(group), left) and len(group) % multiple == 0:
            yield tokens, group
            group, tokens, left = [], 0, left - tokens
        group.append(entry)
        tokens += size
    yield tokens, group
