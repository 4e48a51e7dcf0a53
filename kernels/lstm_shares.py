"""The second half of a step: the projection going forward, and the recurrent product going back.

Either is deep and narrow, so its results alone would fill few multiprocessors. It is therefore
split along its depth into shares. Another kernel adds those in a fixed order, with no atomics, so
that every run gives the same bits.
"""

import triton
import triton.language as tl

from .arithmetic import add_product, clip, operand
from .frames import (
    GRAD_GATES,
    HIDDEN,
    OUT,
    PROJ_CLIP,
    PROJECTION,
    RECURRENT,
    RESIDUAL,
    SHARES,
    H,
    floats_at,
    number_at,
    operands_at,
    places_of,
    step_of,
)


@triton.jit(do_not_specialize=["step", "splits", "turns"])
def lstm_shares(
    frame: tl.tensor,
    step: int,
    width: int,
    depth: int,
    splits: int,
    turns: int,  # of DEPTH terms each, in every share but the last
    BACKWARD: tl.constexpr,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """A lone share is the whole product, and finishes the step."""
    frame, first, running = step_of(frame, step, tl.program_id(2) % 2)
    if tl.program_id(1) * ROWS < running:
        rows, columns = places_of(tl.program_id(1), ROWS), places_of(tl.program_id(0), COLUMNS)
        split, present = tl.program_id(2) // 2, (rows < running)[:, None]
        start = split * turns * DEPTH
        total = share(
            frame,
            first,
            present,
            rows,
            columns,
            start,
            turns,
            width,
            depth,
            BACKWARD,
            PRECISION,
            DEPTH,
        )
        if splits == 1:
            finish_step(total, frame, first, present, rows, columns, width, BACKWARD)
        else:
            tl.store(shares_at(frame, rows, columns, width, splits) + split * width, total, present)


@triton.jit(do_not_specialize=["step", "splits"])
def lstm_sum(
    frame: tl.tensor,
    step: int,
    width: int,
    splits: int,
    BACKWARD: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,  # the most shares that there may be
) -> None:
    frame, first, running = step_of(frame, step, tl.program_id(2))
    if tl.program_id(1) * ROWS < running:
        rows, columns = places_of(tl.program_id(1), ROWS), places_of(tl.program_id(0), COLUMNS)
        total = sum_of_shares(frame, running, rows, columns, width, splits, DEPTH)
        finish_step(total, frame, first, (rows < running)[:, None], rows, columns, width, BACKWARD)


@triton.jit
def share(
    frame: tl.tensor,
    first: tl.tensor,
    present: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    start: tl.tensor,
    turns: int,
    width: int,
    depth: int,
    BACKWARD: tl.constexpr,
    PRECISION: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    if BACKWARD:
        x = floats_at(frame + GRAD_GATES) + first * depth
        weights = floats_at(frame + RECURRENT)
    else:
        x = operands_at(frame + HIDDEN, PRECISION)
        weights = operands_at(frame + PROJECTION, PRECISION)
    depths = start + tl.arange(0, DEPTH)
    x += rows[:, None] * depth + depths[None, :]
    weights += depths[:, None] * width + columns[None, :]

    total = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
    for _ in range(0, tl.minimum(turns * DEPTH, depth - start), DEPTH):
        some = tl.load(x, present, other=0.0)
        if BACKWARD:  # going forward, it was rounded when it was stored
            some = operand(some, PRECISION)
        total = add_product(total, some, tl.load(weights), PRECISION)
        x += DEPTH
        weights += DEPTH * width
    return total


@triton.jit
def shares_at(
    frame: tl.tensor, rows: tl.tensor, columns: tl.tensor, width: int, splits: int
) -> tl.tensor:
    return floats_at(frame + SHARES) + rows[:, None] * splits * width + columns[None, :]


@triton.jit
def sum_of_shares(
    frame: tl.tensor,
    running: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    width: int,
    splits: int,
    MOST: tl.constexpr,
) -> tl.tensor:
    shares = shares_at(frame, rows, columns, width, splits)
    total = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
    for split in tl.static_range(MOST):  # unrolled, so that all the loads are in flight at once
        present = rows < tl.where(split < splits, running, 0)
        total += tl.load(shares + split * width, present[:, None], other=0.0)
    return total


@triton.jit
def finish_step(
    h: tl.tensor,
    frame: tl.tensor,
    first: tl.tensor,
    present: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    width: int,
    BACKWARD: tl.constexpr,
) -> None:
    """Write the new state. Going forward, also clip it, add the residual and write the output."""
    if not BACKWARD:
        h = clip(h, number_at(frame + PROJ_CLIP))
        places, out = (first + rows)[:, None] * width + columns[None, :], h
        if tl.load(frame + RESIDUAL) != 0:
            out += tl.load(floats_at(frame + RESIDUAL) + places, present, other=0.0)
        tl.store(floats_at(frame + OUT) + places, out, present)
    tl.store(floats_at(frame + H) + rows[:, None] * width + columns[None, :], h, present)
