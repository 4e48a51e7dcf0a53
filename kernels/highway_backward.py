"""The highway's gradient, back through the blend and both activations."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["words"])
def highway_backward(
    x: tl.tensor,  # as in highway
    saved: tl.tensor,
    grad: tl.tensor,  # (words, channels)
    grad_sums: tl.tensor,  # of the two products, laid out like `saved`
    grad_x: tl.tensor,  # only what the carry gate lets through
    words: int,
    channels: int,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    rows = tl.program_id(1).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    present = (rows < words)[:, None]
    places = rows[:, None] * channels + columns[None, :]
    wide = places + rows[:, None] * channels

    transform = tl.load(saved + wide, present, other=0.0)
    carry = tl.load(saved + wide + channels, present, other=0.0)
    after = tl.load(grad + places, present, other=0.0)
    difference = tl.load(x + places, present, other=0.0) - transform
    tl.store(grad_x + places, after * carry, present)
    tl.store(grad_sums + wide, tl.where(transform > 0, after * (1 - carry), 0.0), present)
    tl.store(grad_sums + wide + channels, after * difference * carry * (1 - carry), present)
