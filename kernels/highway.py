"""Both of a highway layer's products, and its gate."""

import triton
import triton.language as tl

from .arithmetic import add_product, operand, relu


@triton.jit(do_not_specialize=["words"])
def highway(
    x: tl.tensor,  # (words, channels)
    weight: tl.tensor,  # (channels, 2 * channels): the transform, then the carry gate
    bias: tl.tensor,
    out: tl.tensor,  # (words, channels)
    saved: tl.tensor,  # None, or for training (words, 2 * channels): the transform and the gate
    words: int,
    channels: int,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    rows = tl.program_id(1).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    depths = tl.arange(0, DEPTH)
    present = (rows < words)[:, None]
    inputs = x + rows[:, None] * channels + depths[None, :]
    weights = weight + depths[:, None] * (2 * channels) + columns[None, :]

    transform = tl.zeros((ROWS, COLUMNS), tl.float32)
    carry = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(0, channels, DEPTH):
        some = operand(tl.load(inputs, present, other=0.0), PRECISION)
        transform = add_product(transform, some, tl.load(weights), PRECISION)
        carry = add_product(carry, some, tl.load(weights + channels), PRECISION)
        inputs += DEPTH
        weights += DEPTH * 2 * channels

    transform = relu(transform + tl.load(bias + columns)[None, :])
    carry = tl.sigmoid(carry + tl.load(bias + channels + columns)[None, :])
    places = rows[:, None] * channels + columns[None, :]
    result = carry * tl.load(x + places, present, other=0.0) + (1 - carry) * transform
    tl.store(out + places, result, present)
    if saved is not None:
        places += rows[:, None] * channels
        tl.store(saved + places, transform, present)
        tl.store(saved + places + channels, carry, present)
