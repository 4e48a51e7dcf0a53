"""The kernels as torch modules, for your own models.

docs/kernels.md describes ELMo's three fused layers, and docs/lstm.md the drop-in `torch.nn.LSTM`.
"""

from ..modules.char_conv import CharConv
from ..modules.highway import Highway
from ..modules.lstm_cell import LstmCellWithProjection
from .comparing import compare
from .lstm import LSTM

__all__ = ["LSTM", "CharConv", "Highway", "LstmCellWithProjection", "compare"]
