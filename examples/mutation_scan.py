"""Score every single substitution of a protein, and write them as a table and a heat map.

    python examples/mutation_scan.py MODEL SEQUENCE scan.csv scan.png

MODEL must be a model of proteins, and docs/probabilities.md shows how to train one. A score is the
log of how much likelier the mutant is than the given sequence. This needs pandas and matplotlib.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib import pyplot

import flash_elmo

AMINO_ACIDS = list("ACDEFGHIKLMNPQRSTVWY")

folder, sequence, table, picture = sys.argv[1:]
model, residues = flash_elmo.load(folder), list("".join(sequence.upper().split()))
if unknown := set(residues + AMINO_ACIDS) - set(model.vocabulary):
    sys.exit(f"The model does not know {', '.join(sorted(unknown))} as residues.")
places, letters = range(len(residues)), [*AMINO_ACIDS, *residues]
rankings = model.fill([residues] * len(places), places, candidates=letters, progress=True)
shares = [dict(ranking) for ranking in rankings]
scores = np.log([[shares[i][new] / shares[i][residues[i]] for new in AMINO_ACIDS] for i in places])
mutants = {
    f"{residues[i]}{i + 1}{new}": score
    for i in places
    for new, score in zip(AMINO_ACIDS, scores[i], strict=True)
    if new != residues[i]
}
pd.Series(mutants, name="score").round(4).to_csv(table, index_label="mutant")

pyplot.figure(figsize=(11, 4), layout="constrained")
limit, extent = abs(scores).max(), (0.5, len(places) + 0.5, 19.5, -0.5)
pyplot.imshow(scores.T, "RdBu", aspect="auto", vmin=-limit, vmax=limit, extent=extent)
pyplot.yticks(range(20), AMINO_ACIDS)
pyplot.locator_params("x", integer=True)
pyplot.xlabel("position")
pyplot.colorbar(label="log-probability, minus the given sequence's")
pyplot.savefig(picture, dpi=80)
