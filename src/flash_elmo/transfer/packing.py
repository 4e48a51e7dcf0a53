"""Between a batch's tokens end to end and the order in which steps through them read them."""

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_sequence


class Packing:
    """Nothing is padded, so one long sentence costs the others nothing."""

    def __init__(self, lengths: list[int], device: torch.device) -> None:
        places = torch.arange(sum(lengths), device=device).split(lengths)
        self._places, self._sizes = pack_sequence(list(places), enforce_sorted=False)[:2]

    def packed(self, values: Tensor) -> PackedSequence:
        return PackedSequence(values.index_select(0, self._places), self._sizes)

    def steps(self, values: Tensor) -> tuple[Tensor, ...]:
        """Each step's rows: those of the sentences that have not ended, the longest first."""
        return self.packed(values).data.split(self._sizes.tolist())

    def unpacked(self, values: Tensor) -> Tensor:
        return values.index_select(0, self._places.argsort())
