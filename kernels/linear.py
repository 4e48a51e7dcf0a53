"""A product and a bias, written into chosen rows of a table."""

import triton
import triton.language as tl

from .arithmetic import add_product, operand


@triton.jit(do_not_specialize=["count"])
def linear(
    x: tl.tensor,  # (count, depth)
    weight: tl.tensor,  # (depth, width)
    bias: tl.tensor,
    places: tl.tensor,  # (count,) int64: the row of `out` for each row of `x`
    out: tl.tensor,  # (any, width)
    count: int,
    depth: int,
    width: int,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    rows = tl.program_id(1).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    depths = tl.arange(0, DEPTH)
    present = rows < count
    inputs = x + rows[:, None] * depth + depths[None, :]
    weights = weight + depths[:, None] * width + columns[None, :]

    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(0, depth, DEPTH):
        some = operand(tl.load(inputs, present[:, None], other=0.0), PRECISION)
        total = add_product(total, some, tl.load(weights), PRECISION)
        inputs += DEPTH
        weights += DEPTH * width

    total += tl.load(bias + columns)[None, :]
    chosen = tl.load(places + rows, present, other=0)
    tl.store(out + chosen[:, None] * width + columns[None, :], total, present[:, None])
