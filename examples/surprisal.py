"""Add each word's surprisal, in bits and from both directions, to a table with a word in each row.

    python examples/surprisal.py stimuli.csv surprisal.csv item condition

The table has a column `word`. The last arguments name the columns that tell its sentences apart.
A word with punctuation is several tokens, and gets their sum. Where `unknown` is not 0, the model
lacks the word and the surprisal is too low, so leave that row out. This needs pandas.
"""

import sys

import numpy as np
import pandas as pd

import flash_elmo

source, target, *keys = sys.argv[1:]
as_saved = {"sep": None, "engine": "python", "encoding": "utf-8-sig"}  # by any spreadsheet
table = pd.read_csv(source, dtype=str, na_filter=False, **as_saved)
sentences = [rows.word for _, rows in table[table.word.str.strip() != ""].groupby(keys)]
scores = flash_elmo.load().score_tokens(map(" ".join, sentences), tokenize=True)
for words, found in zip(sentences, scores, strict=True):
    owners = (words.str.len() + 1).cumsum().searchsorted([token.end for token in found.tokens])
    values = -found.forward / np.log(2), -found.backward / np.log(2), found.unknown
    sums = np.transpose([np.bincount(owners, column, len(words)) for column in values])
    table.loc[words.index, ["forward", "backward", "unknown"]] = sums.round(4)
table.to_csv(target, index=False, encoding="utf-8-sig")
