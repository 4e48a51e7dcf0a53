"""Give each protein the location of its nearest labelled neighbour.

    python examples/protein_location.py labelled.fasta queries.fasta [MODEL]

A labelled header is `>ID LOCATION`. MODEL should be one of proteins, such as SeqVec's folder.
"""

import sys
from pathlib import Path

import numpy as np

import flash_elmo


def embedded(fasta: str, model: str) -> tuple[list[list[str]], np.ndarray]:
    """The words of each header, and each protein's mean vector at unit length."""
    text = "\n" + Path(fasta).read_text(encoding="utf-8-sig")
    entries = [entry.splitlines() for entry in text.split("\n>")[1:]]
    residues = [list("".join("".join(lines[1:]).upper().split())) for lines in entries]
    vectors = flash_elmo.load(model).embed(residues, layers="sum", pool="mean")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return [lines[0].split() for lines in entries], vectors / lengths


def main(labelled: str, queries: str, model: str = "mini") -> None:
    (known, theirs), (asked, ours) = embedded(labelled, model), embedded(queries, model)
    for header, cosines in zip(asked, ours @ theirs.T, strict=True):
        neighbour, location, *_ = known[cosines.argmax()]
        print(header[0], location, neighbour, f"{cosines.max():.4f}", sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
