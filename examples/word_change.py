"""Rank words by how much their use differs between two corpora, and plot the first one's uses.

    python examples/word_change.py OLD NEW change.png --words-file words.txt --split-sentences
    python examples/word_change.py old.conllu new.conllu change.png --lemmas-file lemmas.txt

The flags go to `flash-elmo embed`. This needs scikit-learn and matplotlib.
"""

import subprocess
import sys
import tempfile

import numpy as np
from matplotlib import pyplot
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import cosine_distances

corpora, picture, flags, uses = sys.argv[1:3], sys.argv[3], sys.argv[4:], []
embed = [sys.executable, "-m", "flash_elmo", "embed", "--layers=top", "--max-uses=200", "--matrix"]
for corpus in corpora:
    with tempfile.TemporaryDirectory() as folder:
        if status := subprocess.call([*embed, corpus, f"{folder}/uses.npz", *flags]):
            sys.exit(status)
        with np.load(f"{folder}/uses.npz") as file:
            vectors, targets = file["vectors"], file["targets"]
    uses.append({str(word): vectors[targets == word] for word in np.unique(targets)})
old, new = uses
change = {x: cosine_distances([old[x].mean(0)], [new[x].mean(0)]).item() for x in old if x in new}
ranked = sorted(change, key=change.get, reverse=True) or sys.exit("No target is in both corpora.")
for word in ranked:
    print(f"{change[word]:.4f}", len(old[word]), len(new[word]), word, sep="\t")
plane = PCA(2).fit(np.concatenate([found[ranked[0]] for found in uses]))
for corpus, found in zip(corpora, uses, strict=True):
    pyplot.scatter(*plane.transform(found[ranked[0]]).T, label=corpus, alpha=0.6)
pyplot.legend(title=f'Uses of "{ranked[0]}"')
pyplot.savefig(picture, dpi=80)
