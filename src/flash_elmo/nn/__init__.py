"""A `torch.nn.LSTM` on flash-elmo's kernels. docs/lstm.md describes it."""

from .comparing import compare
from .lstm import LSTM

__all__ = ["LSTM", "compare"]
