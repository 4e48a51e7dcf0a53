"""What the LSTM's step kernels read in place of arguments.

A CUDA graph freezes its kernels' arguments. So whatever changes from call to call, addresses
included, is read from a frame in device memory: one row of int64 fields for each direction.
"""

import triton
import triton.language as tl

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
KEPT = tl.constexpr(9)  # (tokens, 5 * cells): i, f, g, o and c before the step; or 0 for none
# Going back, RECURRENT and PROJECTION are transposed, H and C are gradients, and there are also:
GRAD = tl.constexpr(10)  # (tokens, width): of OUT
GRAD_PROJECTED = tl.constexpr(11)  # (tokens, width)
GRAD_GATES = tl.constexpr(12)  # (tokens, 4 * cells)
UNPROJECTED = tl.constexpr(13)  # (tokens, cells)
# The bits of two float32 numbers:
CELL_CLIP = tl.constexpr(14)
PROJ_CLIP = tl.constexpr(15)
# Each step's first token, and then the end of the last. A step of no tokens touches nothing.
STARTS = tl.constexpr(16)
FIELDS = tl.constexpr(STARTS.value + STEPS.value + 1)


@triton.jit
def floats_at(field: tl.tensor) -> tl.tensor:
    return tl.multiple_of(tl.load(field).to(tl.pointer_type(tl.float32)), 16)


@triton.jit
def operands_at(field: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    if PRECISION == "fp16":
        pointer = tl.load(field).to(tl.pointer_type(tl.float16))
    elif PRECISION == "bf16":
        pointer = tl.load(field).to(tl.pointer_type(tl.bfloat16))
    else:
        pointer = tl.load(field).to(tl.pointer_type(tl.float32))
    return tl.multiple_of(pointer, 16)


@triton.jit
def number_at(field: tl.tensor) -> tl.tensor:
    return tl.load(field).to(tl.int32).to(tl.float32, bitcast=True)


@triton.jit
def step_of(frame: tl.tensor, step: int) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This block's direction's fields, the step's first token, and how many rows it runs."""
    frame += tl.program_id(2) * FIELDS
    first = tl.load(frame + STARTS + step)
    return frame, first, tl.load(frame + STARTS + step + 1) - first


@triton.jit
def block_of(
    running: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """This block's rows, columns and depths, and the mask of the rows that are running."""
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    return rows, columns, tl.arange(0, DEPTH), (rows < running)[:, None]
