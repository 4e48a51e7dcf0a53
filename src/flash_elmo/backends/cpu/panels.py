"""Packs a matrix into the layout that csrc/array.h describes."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

COLUMNS = 16
BLOCK = 4 * COLUMNS
WEIGHT_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}
_CACHE_LINE = 64
_COLUMNS_AT_ONCE = 1024  # so that the temporaries stay in the cache


def aligned(dtype: type[np.generic], *shape: int) -> Tensor:
    """Uninitialised memory on a cache line. NumPy asks for huge pages, and torch does not."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return torch.from_numpy(raw[start : start + size].view(dtype).reshape(shape))


def pack(parts: list[Tensor], biases: list[Tensor] | None, precision: str) -> Tensor:
    """Pack one, two or four (depth, columns) matrices so that each block has a piece of each.

    The result has the weights' dtype, and is to be read as 32-bit words.
    """
    depth, columns = parts[0].shape
    piece, panels = BLOCK // len(parts), 4 // len(parts)
    per_word = 4 // WEIGHT_TYPES[precision].itemsize
    lines = (3 if precision == "int8" else 1) + math.ceil(depth / per_word)
    packed = aligned(np.int32, math.ceil(columns / piece), 4, lines, COLUMNS)
    for i, part in enumerate(parts):
        bias = biases[i] if biases else part.new_zeros(columns)
        for start in range(0, columns, _COLUMNS_AT_ONCE):
            some = slice(start, start + _COLUMNS_AT_ONCE)
            out = packed[start // piece : some.stop // piece, i * panels : (i + 1) * panels]
            _fill(out, part[:, some].float(), bias[some].float(), precision)
    return packed.view(WEIGHT_TYPES[precision])


def pack_groups(parts: Tensor, size: int) -> Tensor:
    """(parts, rows, columns) as float32 matrices end to end, each with `size` rows of each part."""
    count, rows, columns = parts.shape
    if rows % size or columns % BLOCK:
        parts = pad(parts, (0, -columns % BLOCK, 0, -rows % size))
    pieces = parts.unflatten(2, (-1, COLUMNS)).unflatten(1, (-1, size)).permute(1, 3, 0, 2, 4)
    packed = aligned(np.float32, *pieces.shape[:2], 1 + count * size, COLUMNS)
    packed[:, :, 0] = 0
    packed[:, :, 1:].unflatten(2, (count, size)).copy_(pieces)
    return packed.view(-1, 4, *packed.shape[2:])


def _fill(out: Tensor, weight: Tensor, bias: Tensor, precision: str) -> None:
    blocks, panels = out.shape[:2]
    dtype = WEIGHT_TYPES[precision]
    per_word = 4 // dtype.itemsize
    extra_rows, extra_columns = -len(weight) % per_word, blocks * panels * COLUMNS - len(bias)
    if extra_rows or extra_columns:
        weight, bias = pad(weight, (0, extra_columns, 0, extra_rows)), pad(bias, (0, extra_columns))
    header = [bias]
    if precision == "int8":
        scale = weight.abs().amax(dim=0).clamp(min=1e-20) / 127
        weight = (weight / scale).round_()
        header += [scale, weight.sum(dim=0).int()]
    for line, values in enumerate(header):
        out.view(values.dtype)[:, :, line] = values.reshape(blocks, panels, COLUMNS)
    words = out[:, :, len(header) :].view(dtype).unflatten(3, (COLUMNS, per_word))
    for k in range(per_word):
        rows = weight[k::per_word].unflatten(1, (blocks, panels, COLUMNS))
        words[..., k] = rows.permute(1, 2, 0, 3)
