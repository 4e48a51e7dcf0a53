"""A linear-chain conditional random field. Scores are (tokens, tags), the sentences end to end."""

import torch
from torch import Tensor, nn

from .packing import Packing

_MOVES_AT_ONCE = 1 << 22  # from each tag to each, for some sentences: 16 MB


class Crf(nn.Module):
    def __init__(self, tags: int) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(tags, tags))  # from, to
        self.first = nn.Parameter(torch.zeros(tags))
        self.last = nn.Parameter(torch.zeros(tags))

    def loss(self, scores: Tensor, tags: Tensor, lengths: list[int]) -> Tensor:
        """The sum of the sentences' negative log-likelihoods."""
        is_last = torch.zeros_like(tags, dtype=torch.bool)
        is_last[torch.tensor(lengths).cumsum(0) - 1] = True
        moves = self.transitions[tags[:-1], tags[1:]][~is_last[:-1]]
        ends = self.first[tags[is_last.roll(1)]] + self.last[tags[is_last]]
        own = scores.gather(1, tags[:, None]).sum() + moves.sum() + ends.sum()
        return self._log_total(scores, lengths) - own

    def probabilities(self, scores: Tensor, lengths: list[int]) -> Tensor:
        """Of each tag at each token, over all paths. They are the gradient of the paths' total."""
        with torch.inference_mode(False), torch.enable_grad():
            exact = scores.cpu().double().requires_grad_()  # a long sentence's total is large
            return torch.autograd.grad(self._log_total(exact, lengths), exact)[0]

    def best(self, scores: Tensor, lengths: list[int]) -> Tensor:
        """Each token's tag on its sentence's likeliest path."""
        packing = Packing(lengths, scores.device)
        start, *steps = packing.steps(scores)
        totals, sources = self.first + start, []
        for step in steps:  # the rows of sentences that have ended stay as they are
            parts = totals[: len(step)].split(max(1, _MOVES_AT_ONCE // self.transitions.numel()))
            found = [(part[:, :, None] + self.transitions).max(1) for part in parts]
            reached, source = map(torch.cat, zip(*found, strict=True))
            totals[: len(step)] = reached + step
            sources.append(source)
        tags, path = (totals + self.last).argmax(1), []
        for source in reversed(sources):
            path.append(tags[: len(source)].clone())
            tags[: len(source)] = source.gather(1, path[-1][:, None])[:, 0]
        return packing.unpacked(torch.cat([tags, *reversed(path)]))

    def _log_total(self, scores: Tensor, lengths: list[int]) -> Tensor:
        """Each step is a product of exponentials, so its gradient keeps no (tags, tags) for it."""
        first, transitions, last = (x.to(scores) for x in (self.first, self.transitions, self.last))
        start, *steps = Packing(lengths, scores.device).steps(scores)
        totals, ended = first + start, []
        best_move = transitions.detach().amax(0)
        moves, least = (transitions - best_move).exp(), torch.finfo(scores.dtype).tiny
        for step in steps:
            if len(step) < len(totals):
                totals, rest = totals.tensor_split([len(step)])
                ended.append(rest)
            top = totals.detach().amax(1, keepdim=True)
            reached = ((totals - top).exp() @ moves).clamp_min(least)
            totals = reached.log() + step + (top + best_move)
        return (torch.cat([totals, *ended]) + last).logsumexp(1).sum()
