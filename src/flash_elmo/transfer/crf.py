"""A linear-chain conditional random field. Scores are (sentences, steps, tags)."""

import torch
from torch import Tensor, nn


class Crf(nn.Module):
    def __init__(self, tags: int) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(tags, tags))  # from, to
        self.first = nn.Parameter(torch.zeros(tags))
        self.last = nn.Parameter(torch.zeros(tags))

    def loss(self, scores: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        """Each sentence's negative log-likelihood."""
        totals = self.first + scores[:, 0]
        for step, present in zip(scores.unbind(1)[1:], mask.unbind(1)[1:], strict=True):
            reached = (totals[:, :, None] + self.transitions).logsumexp(1) + step
            totals = reached.where(present[:, None], totals)
        own = (scores.gather(2, tags[:, :, None])[:, :, 0] * mask).sum(1)
        own = own + (self.transitions[tags[:, :-1], tags[:, 1:]] * mask[:, 1:]).sum(1)
        final = tags.gather(1, mask.sum(1, keepdim=True) - 1)[:, 0]
        return (totals + self.last).logsumexp(1) - own - self.first[tags[:, 0]] - self.last[final]

    def best(self, scores: Tensor, mask: Tensor) -> Tensor:
        """The likeliest tags, (sentences, steps)."""
        totals, sources = self.first + scores[:, 0], []
        same = torch.arange(len(self.first), device=scores.device)
        for step, present in zip(scores.unbind(1)[1:], mask.unbind(1)[1:], strict=True):
            reached, source = (totals[:, :, None] + self.transitions).max(1)
            totals = (reached + step).where(present[:, None], totals)
            sources.append(source.where(present[:, None], same))
        path = [(totals + self.last).argmax(1, keepdim=True)]
        for source in reversed(sources):
            path.append(source.gather(1, path[-1]))
        return torch.cat(path[::-1], dim=1)
