"""The state from which each sentence starts."""

import torch
from torch import Tensor

from ..reference import State
from .sentences import Sentences
from .stack import Stack


class States:
    """Each state is as in `reference.bilm`. These outlive a module's packed weights."""

    start: State | None = None  # one row, for every sentence with nothing carried. None is zero
    carried: State | None = None  # what the last call left in each row

    def __init__(self, stateful: bool = False, start: State | None = None) -> None:
        self.stateful, self.start = stateful, start

    def run(self, stack: Stack, vectors: Tensor, sentences: Sentences) -> Tensor:
        """The layers of exactly these tokens. Rows that the batch lacks keep their state."""
        if not self.stateful:
            return stack.run(vectors, sentences, self.start or stack.zero, keep_state=False)[0]
        rows = len(sentences.lengths)
        h, c = self.for_rows(stack, rows)
        layers, final = stack.run(vectors, sentences, (h[:, :rows], c[:, :rows]))
        h, c = (
            torch.cat([new.detach(), old[:, rows:]], dim=1)
            for new, old in zip(final, (h, c), strict=True)
        )
        self.carried = h, c
        return layers

    def for_rows(self, stack: Stack, rows: int) -> State:
        """The carried state, filled up to at least this many rows with the start."""
        start = self.start or stack.zero
        carried = self.carried or (start[0][:, :0], start[1][:, :0])
        found = [tuple(part.shape) for part in carried]
        known = found[0][1] if len(found[0]) == 3 else 1
        if found != (wanted := [(len(part), known, part.shape[2]) for part in start]):
            raise ValueError(f"_states must have the shapes {wanted}, not {found}.")
        h, c = (
            torch.cat([old.to(new), new.expand(-1, max(rows - known, 0), -1)], dim=1)
            for old, new in zip(carried, start, strict=True)
        )
        return h, c

    def reset_states(self, mask: Tensor | None = None) -> None:
        """Forget the carried state: all of it, or that of the rows where `mask` is true."""
        if mask is None or self.carried is None:
            self.carried = None
            return
        h, c = self.carried
        if mask.numel() != h.shape[1]:
            raise ValueError(f"mask has {mask.numel()} rows, but the state has {h.shape[1]}.")
        rows = mask.to(h.device, torch.bool).reshape(1, -1, 1)
        self.carried = h.masked_fill(rows, 0), c.masked_fill(rows, 0)
