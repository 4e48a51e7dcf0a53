"""Add each word's surprisal, in bits and from both directions, to a table with a word in each row.

    python examples/surprisal.py stimuli.csv surprisal.csv item condition [--order COLUMN]

The table has a column `word`. The next arguments name the columns that tell its texts apart. A
text's words are read in the order of the column that numbers them, which needs no --order if it has
a usual name such as `zone`, `position` or `word_number`. A word with punctuation is several tokens,
and gets their sum. `unknown` counts those that the model can only spell. This needs pandas.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import flash_elmo
from flash_elmo.files.lines import cleaned, raw_lines
from flash_elmo.formats.columns import plain
from flash_elmo.formats.inputs import format_of
from flash_elmo.formats.rows import rows_of

NUMBERING = r"zone|position|wnum|(word|token)[ _.]?(number|num|nr|no|position|pos|index|idx|id)"

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("source", type=Path)
parser.add_argument("target", type=Path)
parser.add_argument("keys", nargs="+", type=plain)
parser.add_argument("--order", type=plain)
parser.add_argument("--input-format", choices=["csv", "tsv"])
args = parser.parse_args()

lines = cleaned(raw_lines(args.source), strip=False)
is_csv = (args.input_format or format_of(args.source) or "tsv") == "csv"
header, *rows = (cells for _, cells in rows_of(args.source, lines, is_csv, {"word"}))
table = pd.DataFrame(rows, columns=list(map(plain, header))).fillna("")
order = args.order or next((x for x in table if re.fullmatch(NUMBERING, x)), None)
if missing := {"word", *args.keys, order or "word"} - set(table):
    sys.exit(f"The first row of {args.source} has no column {', '.join(sorted(missing))}.")

in_order = table[table.word.str.strip() != ""]
if not order:
    print("No column numbers the words, so they are read in the rows' order.", file=sys.stderr)
elif in_order.duplicated([*args.keys, order]).any():
    sys.exit(f"Two words of a text have the same {order}. Name every column that parts the texts.")
else:
    in_order = in_order.sort_values(order, key=pd.to_numeric)

texts = [own.word for _, own in in_order.groupby(args.keys)]
scores = flash_elmo.load().score_tokens(map(" ".join, texts), tokenize=True)
table.columns = header
for words, found in zip(texts, scores, strict=True):
    owners = (words.str.len() + 1).cumsum().searchsorted([token.end for token in found.tokens])
    values = -found.forward / np.log(2), -found.backward / np.log(2), found.unknown
    sums = np.transpose([np.bincount(owners, column, len(words)) for column in values])
    table.loc[words.index, ["forward", "backward", "unknown"]] = sums.round(4)
table.to_csv(args.target, index=False, encoding="utf-8-sig")
