"""Labels that have a file of their own, and are joined to the proteins by their ids."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..files.lines import bad_line, read_lines
from . import fasta
from .records import Record


def read_label_fasta(path: Path, split_char: str, field: int | None) -> Iterator[Record]:
    """Each character is one residue's label, exactly as it is written."""
    found = fasta.entries(path, read_lines(path), lambda line: "".join(line.split()))
    for number, header, labels in found:
        # `predict` writes the bare key as a header, in which the id's rule may find another id.
        for key in {header, fasta.id_in(header, split_char, field) or header}:
            yield Record(key, [], labels, [number], rows=[])


def joined(
    path: Path, proteins: Iterable[Record], labels_path: Path, labelled: Iterable[Record]
) -> Iterator[Record]:
    """The proteins with their labels, and with the lines of `labels_path` that give them.

    Where a labelled record's `rows` is not None, it has a label for each residue.
    """
    by_id: dict[str, Record] = {}
    for given in labelled:
        if (first := by_id.setdefault(given.key, given)).labels != given.labels:
            problem = f"gives {given.key!r} another label than line {first.lines[0]} does."
            raise bad_line(labels_path, given.lines[0], problem)
    for protein in proteins:
        key, residues = protein.key, protein.tokens
        if key not in by_id:
            like = f", whose ids are like {next(iter(by_id))[:60]!r}" if by_id else ""
            raise bad_line(
                path,
                protein.lines[0],
                f"has the id {key[:60]!r}, which is not in {labels_path}{like}. Add it there, or "
                "choose another part of the header with --id and --split-char.",
            )
        labels, line = by_id[key].labels or [], by_id[key].lines[0]
        if by_id[key].rows is None:
            yield protein._replace(labels=labels, lines=[line])
        elif len(labels) == len(residues):
            rows = [list(row) for row in zip(residues, labels, strict=True)]
            yield protein._replace(labels=labels, lines=[line] * len(rows), rows=rows)
        else:
            problem = f"has {len(labels):,} labels for the {len(residues):,} residues of {key!r}."
            raise bad_line(labels_path, line, problem)
