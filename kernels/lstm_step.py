"""The first half of a layer's step, in both directions. lstm_shares.py has the second.

frames.py describes what the kernels read. Each kernel only finds its block, and hands that to a
function which never asks for the grid. So one kernel could also call them all in turn.
"""

import triton
import triton.language as tl

from .arithmetic import add_product, new_cell, operand, tanh
from .frames import (
    CELL_CLIP,
    GATES,
    HIDDEN,
    INDEX,
    RECURRENT,
    SAVED,
    C,
    H,
    floats_at,
    number_at,
    operands_at,
    places_of,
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
    frame, first, running = step_of(frame, step, tl.program_id(2))
    if tl.program_id(1) * ROWS < running:
        rows, columns = places_of(tl.program_id(1), ROWS), places_of(tl.program_id(0), COLUMNS)
        update_cells(frame, first, running, rows, columns, width, cells, PRECISION, DEPTH)


@triton.jit
def update_cells(
    frame: tl.tensor,
    first: tl.tensor,
    running: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    width: int,
    cells: int,
    PRECISION: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """The recurrent product, the gates, the cell update and its clip."""
    depths, present = tl.arange(0, DEPTH), (rows < running)[:, None]
    state = floats_at(frame + H) + rows[:, None] * width + depths[None, :]
    weights = operands_at(frame + RECURRENT, PRECISION)
    weights += depths[:, None] * (4 * cells) + columns[None, :]

    i = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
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
    if tl.load(frame + SAVED) != 0:
        saved = floats_at(frame + SAVED) + (first + rows)[:, None] * (5 * cells) + columns[None, :]
        tl.store(saved, i, present)
        tl.store(saved + cells, f, present)
        tl.store(saved + 2 * cells, g, present)
        tl.store(saved + 3 * cells, o, present)
        tl.store(saved + 4 * cells, before, present)
    c, squashed = new_cell(i, f, g, before, number_at(frame + CELL_CLIP))
    tl.store(memory, c, present)
    hidden = operands_at(frame + HIDDEN, PRECISION) + places
    tl.store(hidden, operand(o * squashed, PRECISION), present)
