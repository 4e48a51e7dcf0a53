"""One step of a layer in both directions, as two kernels.

A CUDA graph freezes its kernels' arguments. So whatever changes from call to call, addresses
included, is read from a frame in device memory: one row of int64 fields for each direction.
"""

import triton
import triton.language as tl

from .arithmetic import add_product, clip, operand, tanh

STEPS = tl.constexpr(8)  # in a frame, and so in a graph

# The addresses of:
GATES = tl.constexpr(0)  # (any, 4 * cells): the input products
INDEX = tl.constexpr(1)  # (tokens,) int64: each token's row of GATES
RECURRENT = tl.constexpr(2)  # (width, 4 * cells)
PROJECTION = tl.constexpr(3)  # (cells, width)
H = tl.constexpr(4)  # (rows, width)
C = tl.constexpr(5)  # (rows, cells)
HIDDEN = tl.constexpr(6)  # (rows, cells): from the first kernel to the second
OUT = tl.constexpr(7)  # (tokens, width)
RESIDUAL = tl.constexpr(8)  # (tokens, width), or 0 for none
# The bits of two float32 numbers:
CELL_CLIP = tl.constexpr(9)
PROJ_CLIP = tl.constexpr(10)
# Each step's first token, and then the end of the last. A step of no tokens touches nothing.
STARTS = tl.constexpr(11)
FIELDS = tl.constexpr(STARTS.value + STEPS.value + 1)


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
    frame += tl.program_id(2) * FIELDS
    first = tl.load(frame + STARTS + step)
    running = tl.load(frame + STARTS + step + 1) - first
    if tl.program_id(1) * ROWS >= running:
        return
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    depths = tl.arange(0, DEPTH)
    present = (rows < running)[:, None]
    state = _floats(frame + H) + rows[:, None] * width + depths[None, :]
    weights = _operands(frame + RECURRENT, PRECISION)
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
    gates = _floats(frame + GATES) + words[:, None] * (4 * cells) + columns[None, :]
    i = tl.sigmoid(i + tl.load(gates, present, other=0.0))
    f = tl.sigmoid(f + tl.load(gates + cells, present, other=0.0))
    g = tanh(g + tl.load(gates + 2 * cells, present, other=0.0))
    o = tl.sigmoid(o + tl.load(gates + 3 * cells, present, other=0.0))

    places = rows[:, None] * cells + columns[None, :]
    memory = _floats(frame + C) + places
    c = clip(f * tl.load(memory, present, other=0.0) + i * g, _number(frame + CELL_CLIP))
    tl.store(memory, c, present)
    hidden = _operands(frame + HIDDEN, PRECISION) + places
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
    frame += tl.program_id(2) * FIELDS
    first = tl.load(frame + STARTS + step)
    running = tl.load(frame + STARTS + step + 1) - first
    if tl.program_id(1) * ROWS >= running:
        return
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    depths = tl.arange(0, DEPTH)
    present = (rows < running)[:, None]
    hidden = _operands(frame + HIDDEN, PRECISION) + rows[:, None] * cells + depths[None, :]
    weights = _operands(frame + PROJECTION, PRECISION) + depths[:, None] * width + columns[None, :]

    h = tl.zeros((ROWS, COLUMNS), tl.float32)
    for k in range(0, cells, DEPTH):
        inside = depths < cells - k  # this DEPTH may be more than the padding
        some = tl.load(hidden, present & inside[None, :], other=0.0)
        h = add_product(h, some, tl.load(weights, inside[:, None], other=0.0), PRECISION)
        hidden += DEPTH
        weights += DEPTH * width

    h = clip(h, _number(frame + PROJ_CLIP))
    tl.store(_floats(frame + H) + rows[:, None] * width + columns[None, :], h, present)
    places = (first + rows)[:, None] * width + columns[None, :]
    if tl.load(frame + RESIDUAL) != 0:
        h += tl.load(_floats(frame + RESIDUAL) + places, present, other=0.0)
    tl.store(_floats(frame + OUT) + places, h, present)


@triton.jit
def _floats(field: tl.tensor) -> tl.tensor:
    return tl.multiple_of(tl.load(field).to(tl.pointer_type(tl.float32)), 16)


@triton.jit
def _operands(field: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    if PRECISION == "fp16":
        pointer = tl.load(field).to(tl.pointer_type(tl.float16))
    elif PRECISION == "bf16":
        pointer = tl.load(field).to(tl.pointer_type(tl.bfloat16))
    else:
        pointer = tl.load(field).to(tl.pointer_type(tl.float32))
    return tl.multiple_of(pointer, 16)


@triton.jit
def _number(field: tl.tensor) -> tl.tensor:
    return tl.load(field).to(tl.int32).to(tl.float32, bitcast=True)
