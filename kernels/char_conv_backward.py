"""The convolution's gradients. Each filter's passes through the strongest position alone.

Each result has one block to add it up, so nothing here needs atomics.
"""

import triton
import triton.language as tl

from .arithmetic import add_product


@triton.jit(do_not_specialize=["words", "characters", "use_tanh"])
def filter_gradients(
    ids: tl.tensor,  # as in char_conv
    embedding: tl.tensor,
    out: tl.tensor,
    saved: tl.tensor,
    grad: tl.tensor,  # (words, channels)
    grad_weight: tl.tensor,  # (widest span * size, channels), meaningless past a channel's span
    grad_bias: tl.tensor,
    words: int,
    characters: int,
    size: int,
    channels: int,
    use_tanh: int,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    k = tl.program_id(1) * DEPTH
    depths = tl.arange(0, DEPTH)

    total = tl.zeros((DEPTH, COLUMNS), tl.float32)
    bias = tl.zeros((COLUMNS,), tl.float32)
    for start in range(0, words, ROWS):
        rows = tl.arange(0, ROWS).to(tl.int64) + start
        present = rows < words
        places = rows[:, None] * channels + columns[None, :]
        sums = _before_activation(grad + places, out + places, present[:, None], use_tanh)
        strongest = tl.load(saved + places, present[:, None], other=0)
        bias += tl.sum(sums, axis=0)
        for position in range(tl.max(strongest) + 1):
            at = tl.minimum(position + k // size, characters - 1)
            letters = tl.load(ids + rows * characters + at, present, other=0)
            x = tl.load(embedding + letters[None, :] * size + k % size + depths[:, None])
            total = add_product(total, x, tl.where(strongest == position, sums, 0.0), "fp32")

    tl.store(grad_weight + (k + depths)[:, None] * channels + columns[None, :], total)
    if k == 0:
        tl.store(grad_bias + columns, bias)


@triton.jit(do_not_specialize=["words", "characters", "use_tanh"])
def character_gradients(
    weight: tl.tensor,  # as in char_conv
    spans: tl.tensor,
    out: tl.tensor,
    saved: tl.tensor,
    grad: tl.tensor,
    grad_embedded: tl.tensor,  # (words, characters, size)
    words: int,
    characters: int,
    size: int,
    channels: int,
    use_tanh: int,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    k = tl.program_id(0) * DEPTH
    rows = tl.program_id(1).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    depths = tl.arange(0, DEPTH)
    present = (rows < words)[:, None]

    total = tl.zeros((ROWS, DEPTH), tl.float32)
    for start in range(0, channels, COLUMNS):
        columns = tl.arange(0, COLUMNS) + start
        places = rows[:, None] * channels + columns[None, :]
        sums = _before_activation(grad + places, out + places, present, use_tanh)
        offsets = k // size - tl.load(saved + places, present, other=0)  # into the strongest window
        for offset in range(tl.max(tl.load(spans + columns))):
            lines = offset * size + k % size + depths
            w = tl.load(weight + lines[None, :] * channels + columns[:, None])
            total = add_product(total, tl.where(offsets == offset, sums, 0.0), w, "fp32")

    tl.store(
        grad_embedded + rows[:, None] * characters * size + k + depths[None, :], total, present
    )


@triton.jit
def _before_activation(
    grad: tl.tensor, out: tl.tensor, present: tl.tensor, use_tanh: tl.tensor
) -> tl.tensor:
    after, y = tl.load(grad, present, other=0.0), tl.load(out, present, other=0.0)
    return tl.where(use_tanh != 0, after * (1 - y * y), tl.where(y > 0, after, 0.0))
