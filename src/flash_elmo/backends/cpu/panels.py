"""Packs a matrix into the layout that csrc/array.h describes."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from . import int8

COLUMNS = 16
BLOCK = 4 * COLUMNS
WEIGHT_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}
NO_MATRIX = np.zeros((0, 0, 0, 0), np.int32)
_CACHE_LINE = 64
_COLUMNS_AT_ONCE = 1024  # so that the temporaries stay in the cache


def aligned(dtype: type[np.generic], *shape: int) -> np.ndarray:
    """Uninitialised memory on a cache line. NumPy asks for huge pages, and torch does not."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def pack(parts: list[Tensor], biases: list[Tensor] | None, precision: str) -> np.ndarray:
    """Pack one, two or four (depth, columns) matrices so that each block has a piece of each."""
    (depth, columns), is_int8 = parts[0].shape, precision == "int8"
    piece, panels = BLOCK // len(parts), 4 // len(parts)
    per_word = 4 // WEIGHT_TYPES[precision].itemsize
    spare = -depth % (int8.ROTATED if is_int8 else per_word)
    blocks, lines = math.ceil(columns / piece), (3 if is_int8 else 1) + (depth + spare) // per_word
    packed = aligned(np.int32, blocks + is_int8, 4, lines, COLUMNS)
    parts, factors = [part.detach() for part in parts], None
    if is_int8:
        chunks = (x.float() for part in parts for x in part.split(_COLUMNS_AT_ONCE, dim=1))
        factors = pad(int8.input_factors(chunks), (0, spare))
        packed[-1].ravel()[: len(factors)] = factors.numpy().view(np.int32)
    for i, part in enumerate(parts):
        bias = biases[i].detach() if biases else part.new_zeros(columns)
        for start in range(0, columns, _COLUMNS_AT_ONCE):
            some = slice(start, start + _COLUMNS_AT_ONCE)
            out = packed[:blocks][
                start // piece : some.stop // piece, i * panels : (i + 1) * panels
            ]
            weight, header = part[:, some].float(), [bias[some].float()]
            if (extra := -weight.shape[1] % piece) or spare:
                weight, header = pad(weight, (0, extra, 0, spare)), [pad(header[0], (0, extra))]
            if factors is not None:
                weight, scales = int8.quantised(weight, factors)
                header += [scales, weight.sum(dim=0).int()]
            _fill(torch.from_numpy(out), weight, header, WEIGHT_TYPES[precision])
    return packed


def pack_groups(parts: Tensor, size: int) -> np.ndarray:
    """(parts, rows, columns) as float32 matrices end to end, each with `size` rows of each part."""
    count, rows, columns = parts.shape
    if rows % size or columns % BLOCK:
        parts = pad(parts, (0, -columns % BLOCK, 0, -rows % size))
    pieces = parts.unflatten(2, (-1, COLUMNS)).unflatten(1, (-1, size)).permute(1, 3, 0, 2, 4)
    packed = torch.from_numpy(aligned(np.float32, *pieces.shape[:2], 1 + count * size, COLUMNS))
    packed[:, :, 0] = 0
    packed[:, :, 1:].unflatten(2, (count, size)).copy_(pieces)
    return packed.view(-1, 4, *packed.shape[2:]).numpy().view(np.int32)


def _fill(out: Tensor, weight: Tensor, header: list[Tensor], dtype: torch.dtype) -> None:
    (blocks, panels), per_word = out.shape[:2], 4 // dtype.itemsize
    for line, values in enumerate(header):
        out.view(values.dtype)[:, :, line] = values.reshape(blocks, panels, COLUMNS)
    words = out[:, :, len(header) :].view(dtype).unflatten(3, (COLUMNS, per_word))
    for k in range(per_word):
        rows = weight[k::per_word].unflatten(1, (blocks, panels, COLUMNS))
        words[..., k] = rows.permute(1, 2, 0, 3)
