"""Sort the uses of a word in a raw book into two senses, with offsets, substitutes and a plot.

    python examples/word_senses.py BOOK WORD senses.png

This needs scikit-learn and matplotlib.
"""

import sys
from pathlib import Path

from matplotlib import pyplot
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import flash_elmo

book, word, picture = sys.argv[1:]
text, model = Path(book).read_text(encoding="utf-8-sig"), flash_elmo.load()
every = flash_elmo.tokenize(text, unwrap="\n\n" in text)  # if blank lines part the paragraphs
uses = [(tokens, i) for tokens in every for i, x in enumerate(tokens) if x.lower() == word.lower()]
sentences, places = zip(*uses, strict=True)
vectors = [x[i] for x, i in zip(model.embed(sentences, layers="top"), places, strict=True)]
senses = KMeans(2, n_init=10, random_state=0).fit_predict(vectors)
others = [[x for x, _ in row] for row in model.fill(sentences, places, top=3, candidates=50)]
for sense, (tokens, i), words in zip(senses, uses, others, strict=True):
    start, end = tokens[i].start, tokens[i].end
    print(sense, start, repr(text[max(start - 30, 0) : end + 30]), *words, sep="\t")
pyplot.scatter(*PCA(2).fit_transform(vectors).T, c=[f"C{sense}" for sense in senses])
pyplot.title(f'{len(uses)} uses of "{word}"')
pyplot.savefig(picture, dpi=80)
