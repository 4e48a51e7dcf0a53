"""Build a small tagger from flash-elmo's three fused layers, and train it from nothing.

python examples/build_tagger.py train.conll "Ada Berg flew to Rome ."

The file has a token in the first column of each line and its tag in the last, and an empty line
after each sentence.
"""

import random
import sys
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from flash_elmo import batch_to_ids, nn

EPOCHS, BATCH_SIZE, PADDING = 10, 16, -1


class Tagger(torch.nn.Module):
    def __init__(self, tag_count: int) -> None:
        super().__init__()
        self.conv = nn.CharConv([[1, 16], [2, 16], [3, 32], [4, 64]])
        self.highway = nn.Highway(128)
        self.forward_cell = nn.LstmCellWithProjection(128, 32, 128)
        self.backward_cell = nn.LstmCellWithProjection(128, 32, 128, go_forward=False)
        self.output = torch.nn.Linear(2 * 32, tag_count)

    def forward(self, sentences: list[list[str]]) -> Tensor:
        """Each tag's score, (sentences, tokens, tags)."""
        words = self.highway(self.conv(batch_to_ids(sentences)))
        lengths = [len(sentence) for sentence in sentences]
        both = [cell(words, lengths)[0] for cell in (self.forward_cell, self.backward_cell)]
        return self.output(torch.cat(both, dim=2))


path, text = sys.argv[1:]
blocks = Path(path).read_text(encoding="utf-8-sig").split("\n\n")
data = [[line.split() for line in x.splitlines() if line.strip()] for x in blocks if x.strip()]
tags = sorted({row[-1] for rows in data for row in rows})

torch.manual_seed(0)
random.seed(0)
tagger = Tagger(len(tags))
optimizer = torch.optim.Adam(tagger.parameters(), 0.005)
for epoch in range(1, EPOCHS + 1):
    random.shuffle(data)
    losses = []
    for start in range(0, len(data), BATCH_SIZE):
        batch = data[start : start + BATCH_SIZE]
        scores = tagger([[row[0] for row in rows] for rows in batch])
        wanted = [torch.tensor([tags.index(row[-1]) for row in rows]) for rows in batch]
        targets = pad_sequence(wanted, batch_first=True, padding_value=PADDING)
        loss = torch.nn.functional.cross_entropy(scores.mT, targets, ignore_index=PADDING)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}", file=sys.stderr)

tokens = text.split()
with torch.no_grad():
    best = tagger([tokens])[0].argmax(dim=1)
for token, tag in zip(tokens, best.tolist(), strict=True):
    print(token, tags[tag], sep="\t")
