"""`embed`'s first pass, which tokenises and checks the whole input before the model is read."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, NamedTuple

from ..formats.inputs import Input
from ..formats.records import Record
from ..formats.writer import Entry, Writer
from ..progress import Progress
from ..text.targets import Targets
from .chunks import Chunk


@dataclass
class Counts:
    records: int = 0  # as they were read, before any was split or left out
    tokens: int = 0
    uses: Counter[str] = field(default_factory=Counter)  # of each target
    missed: Counter[str] = field(default_factory=Counter)  # uses with punctuation joined to them

    def add(self, other: "Counts") -> None:
        self.records += other.records
        self.tokens += other.tokens
        self.uses.update(other.uses)
        self.missed.update(other.missed)


class Tokenized(NamedTuple):
    """A chunk in the form in which the parent needs it, so that the parent parses nothing."""

    hashed: bytes  # what it adds to `input_sha256`
    lines: bytes  # for each entry, its number of tokens, a space, and its JSON
    counts: Counts


@dataclass(frozen=True)
class Tokenizing:
    source: Input
    targets: Targets | None
    writer: type[Writer]

    def __call__(self, chunk: Chunk) -> Tokenized:
        """A worker's task."""
        hashed, lines, counts = [], [], Counts(len(chunk))
        for uncut in chunk:
            for record in self.source.cut(uncut):
                if entry := self._entry(record, counts):
                    self.writer.check_key(entry.key)
                    hashed.append(self._hashed(entry))
                    lines.append(f"{len(entry.tokens)} {json.dumps(entry)}\n")
                    counts.tokens += len(entry.tokens)
        return Tokenized("".join(hashed).encode(), "".join(lines).encode(), counts)

    def _entry(self, record: Record, counts: Counts) -> Entry | None:
        """None for a record that has no use of any target."""
        offsets = record.offsets and [
            (record.start + a, record.start + b) for a, b in record.offsets
        ]
        if not self.targets:
            return Entry(record.key, record.tokens, offsets)
        if not self.source.language:
            counts.missed.update(self.targets.missed(record.tokens))
        if not (uses := self.targets.uses(record)):
            return None
        places, targets = map(list, zip(*uses, strict=True))
        counts.uses.update(targets)
        return Entry(record.key, record.tokens, offsets, places, targets)

    def _hashed(self, entry: Entry) -> str:
        text = json.dumps(entry[:2]) + (json.dumps(entry.offsets) if entry.offsets else "")
        if self.targets and self.targets.by_lemma:  # The tokens alone do not tell the uses.
            text += json.dumps([entry.places, list(map(self.targets.folded, entry.targets or []))])
        return text


def collect(chunks: Iterable[Tokenized], spool: IO[bytes] | None) -> tuple[str, Counts]:
    """The input's hash and counts. The entries are written to `spool`, if there is one."""
    digest, counts = hashlib.sha256(), Counts()
    with Progress.on_terminal("records") as progress:
        for chunk in chunks:
            digest.update(chunk.hashed)
            counts.add(chunk.counts)
            if spool:
                spool.write(chunk.lines)
            progress.advance(chunk.counts.records)
    return digest.hexdigest(), counts


def spooled(
    spool: IO[bytes], targets: Targets | None, counts: Counts
) -> Iterator[tuple[int, bytes]]:
    """Each entry's number of tokens and its JSON, with only the uses that are in the sample."""
    spool.seek(0)
    seen = Counter[str]()
    for line in spool:
        tokens, text = line.split(b" ", 1)
        if targets and targets.max_uses:
            entry, kept = Entry(*json.loads(text)), []
            for place, target in zip(entry.places or [], entry.targets or [], strict=True):
                if targets.keeps(seen[target], counts.uses[target]):
                    kept.append((place, target))
                seen[target] += 1
            if not kept:
                continue
            text = json.dumps([*entry[:3], *zip(*kept, strict=True)]).encode()
        yield int(tokens), text
