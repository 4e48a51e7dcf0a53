"""The first half of a step back, which mirrors lstm_step.py. lstm_shares.py has the second."""

import triton
import triton.language as tl

from .arithmetic import add_product, new_cell, operand, unless_clipped
from .frames import (
    CELL_CLIP,
    GRAD,
    GRAD_GATES,
    GRAD_PROJECTED,
    OUT,
    PROJ_CLIP,
    PROJECTION,
    SAVED,
    UNPROJECTED,
    C,
    H,
    floats_at,
    number_at,
    places_of,
    step_of,
)


@triton.jit(do_not_specialize=["step"])
def lstm_cells_backward(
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
        leads = tl.program_id(0) == 0
        back_through_cells(
            frame, first, running, rows, columns, leads, width, cells, PRECISION, DEPTH
        )


@triton.jit
def back_through_cells(
    frame: tl.tensor,
    first: tl.tensor,
    running: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    leads: tl.tensor,  # true for one block of each row
    width: int,
    cells: int,
    PRECISION: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Back through the projection's clip, the projection, the cell's clip and the gates."""
    depths, present = tl.arange(0, DEPTH), (rows < running)[:, None]
    tokens = (first + rows)[:, None]
    later = floats_at(frame + H) + rows[:, None] * width + depths[None, :]
    weights = floats_at(frame + PROJECTION) + depths[:, None] * cells + columns[None, :]
    grads, outs = floats_at(frame + GRAD), floats_at(frame + OUT)
    grad_projected, limit = floats_at(frame + GRAD_PROJECTED), number_at(frame + PROJ_CLIP)
    writes = (rows < tl.where(leads, running, 0))[:, None]

    grad = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
    for k in range(0, width, DEPTH):
        at = tokens * width + k + depths[None, :]
        some = tl.load(grads + at, present, other=0.0) + tl.load(later + k, present, other=0.0)
        some = unless_clipped(some, tl.load(outs + at, present, other=0.0), limit)
        tl.store(grad_projected + at, some, writes)
        grad = add_product(grad, operand(some, PRECISION), tl.load(weights), PRECISION)
        weights += DEPTH * cells

    saved = floats_at(frame + SAVED) + tokens * (5 * cells) + columns[None, :]
    i = tl.load(saved, present, other=0.0)
    f = tl.load(saved + cells, present, other=0.0)
    g = tl.load(saved + 2 * cells, present, other=0.0)
    o = tl.load(saved + 3 * cells, present, other=0.0)
    before = tl.load(saved + 4 * cells, present, other=0.0)
    limit = number_at(frame + CELL_CLIP)
    c, squashed = new_cell(i, f, g, before, limit)
    memory = floats_at(frame + C) + rows[:, None] * cells + columns[None, :]
    grad_c = tl.load(memory, present, other=0.0) + grad * o * (1 - squashed * squashed)
    grad_c = unless_clipped(grad_c, c, limit)
    tl.store(memory, grad_c * f, present)
    unprojected = floats_at(frame + UNPROJECTED) + tokens * cells + columns[None, :]
    tl.store(unprojected, o * squashed, present)
    gates = floats_at(frame + GRAD_GATES) + tokens * (4 * cells) + columns[None, :]
    tl.store(gates, grad_c * g * i * (1 - i), present)
    tl.store(gates + cells, grad_c * before * f * (1 - f), present)
    tl.store(gates + 2 * cells, grad_c * i * (1 - g * g), present)
    tl.store(gates + 3 * cells, grad * squashed * o * (1 - o), present)
