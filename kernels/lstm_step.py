"""One step of a layer in both directions, as two kernels. frames.py describes what they read."""

import triton
import triton.language as tl

from .arithmetic import add_product, clip, operand, tanh
from .frames import (
    CELL_CLIP,
    GATES,
    HIDDEN,
    INDEX,
    KEPT,
    OUT,
    PROJ_CLIP,
    PROJECTION,
    RECURRENT,
    RESIDUAL,
    C,
    H,
    block_of,
    floats_at,
    number_at,
    operands_at,
    step_of,
)


@triton.jit(do_not_specialize=["step"])
def lstm_cells(
    frame: tl.tensor,
    step: int,
    width: int,
    cells: int,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """The recurrent product, the gates, the cell update and its clip."""
    frame, first, running = step_of(frame, step)
    if tl.program_id(1) * ROWS >= running:
        return
    rows, columns, depths, present = block_of(running, ROWS, COLUMNS, DEPTH)
    state = floats_at(frame + H) + rows[:, None] * width + depths[None, :]
    weights = operands_at(frame + RECURRENT, PRECISION)
    weights += depths[:, None] * (4 * cells) + columns[None, :]

    i = tl.zeros((ROWS, COLUMNS), tl.float32)
    f, g, o = i, i, i
    for _ in range(0, width, DEPTH):
        h = operand(tl.load(state, present, other=0.0), PRECISION)
        i = add_product(i, h, tl.load(weights), PRECISION)
        f = add_product(f, h, tl.load(weights + cells), PRECISION)
        g = add_product(g, h, tl.load(weights + 2 * cells), PRECISION)
        o = add_product(o, h, tl.load(weights + 3 * cells), PRECISION)
        state += DEPTH
        weights += DEPTH * 4 * cells

    index = tl.load(frame + INDEX).to(tl.pointer_type(tl.int64))
    words = tl.load(index + first + rows, rows < running, other=0)
    gates = floats_at(frame + GATES) + words[:, None] * (4 * cells) + columns[None, :]
    i = tl.sigmoid(i + tl.load(gates, present, other=0.0))
    f = tl.sigmoid(f + tl.load(gates + cells, present, other=0.0))
    g = tanh(g + tl.load(gates + 2 * cells, present, other=0.0))
    o = tl.sigmoid(o + tl.load(gates + 3 * cells, present, other=0.0))

    places = rows[:, None] * cells + columns[None, :]
    memory = floats_at(frame + C) + places
    before = tl.load(memory, present, other=0.0)
    if tl.load(frame + KEPT) != 0:
        kept = floats_at(frame + KEPT) + (first + rows)[:, None] * (5 * cells) + columns[None, :]
        tl.store(kept, i, present)
        tl.store(kept + cells, f, present)
        tl.store(kept + 2 * cells, g, present)
        tl.store(kept + 3 * cells, o, present)
        tl.store(kept + 4 * cells, before, present)
    c = clip(f * before + i * g, number_at(frame + CELL_CLIP))
    tl.store(memory, c, present)
    hidden = operands_at(frame + HIDDEN, PRECISION) + places
    tl.store(hidden, operand(o * tanh(c), PRECISION), present)


@triton.jit(do_not_specialize=["step"])
def lstm_projection(
    frame: tl.tensor,
    step: int,
    width: int,
    cells: int,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """The projection, its clip, the residual and the write to the output."""
    frame, first, running = step_of(frame, step)
    if tl.program_id(1) * ROWS >= running:
        return
    rows, columns, depths, present = block_of(running, ROWS, COLUMNS, DEPTH)
    hidden = operands_at(frame + HIDDEN, PRECISION) + rows[:, None] * cells + depths[None, :]
    weights = (
        operands_at(frame + PROJECTION, PRECISION) + depths[:, None] * width + columns[None, :]
    )

    h = tl.zeros((ROWS, COLUMNS), tl.float32)
    for k in range(0, cells, DEPTH):
        inside = depths < cells - k  # this DEPTH may be more than the padding
        some = tl.load(hidden, present & inside[None, :], other=0.0)
        h = add_product(h, some, tl.load(weights, inside[:, None], other=0.0), PRECISION)
        hidden += DEPTH
        weights += DEPTH * width

    h = clip(h, number_at(frame + PROJ_CLIP))
    tl.store(floats_at(frame + H) + rows[:, None] * width + columns[None, :], h, present)
    places = (first + rows)[:, None] * width + columns[None, :]
    if tl.load(frame + RESIDUAL) != 0:
        h += tl.load(floats_at(frame + RESIDUAL) + places, present, other=0.0)
    tl.store(floats_at(frame + OUT) + places, h, present)
