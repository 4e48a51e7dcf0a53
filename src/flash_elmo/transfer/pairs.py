"""What a head adds to compare two texts. In a batch, each pair's second text follows its first."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..characters import TokenLists


class PairComparer(nn.Module):
    """No token attends to the other text's, so the work grows only with the number of tokens."""

    def __init__(self, embedding: int, pooled: int, hidden: int) -> None:
        super().__init__()
        self.overlap = nn.Embedding(2, embedding)
        self.hidden = nn.Linear(4 * pooled, hidden)

    def overlaps(self, batch: TokenLists) -> Tensor:
        """For each token, an embedding of whether the other text has its word."""
        texts = [[token.lower() for token in tokens] for tokens in batch]
        shared: list[bool] = []
        for first, second in zip(texts[::2], texts[1::2], strict=True):
            both = set(first) & set(second)
            shared += [word in both for word in first + second]
        return self.overlap(torch.tensor(shared, device=self.overlap.weight.device).long())

    def forward(self, pooled: Tensor, dropped: Callable[[Tensor], Tensor]) -> Tensor:
        """From (texts, pooled) to (pairs, hidden), by InferSent's comparison of two vectors."""
        u, v = pooled[::2], pooled[1::2]
        return self.hidden(dropped(torch.cat([u, v, (u - v).abs(), u * v], dim=1))).relu()
