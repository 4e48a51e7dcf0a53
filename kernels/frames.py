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
SAVED = tl.constexpr(9)  # (tokens, 5 * cells): i, f, g, o and c before the step; or 0 for none
SHARES = tl.constexpr(10)  # (rows, splits, width): from the second kernel to the third
# Going back, RECURRENT and PROJECTION are transposed, H and C are gradients, and there are also:
GRAD = tl.constexpr(11)  # (tokens, width): of OUT
GRAD_PROJECTED = tl.constexpr(12)  # (tokens, width)
GRAD_GATES = tl.constexpr(13)  # (tokens, 4 * cells)
UNPROJECTED = tl.constexpr(14)  # (tokens, cells)
# The bits of two float32 numbers:
CELL_CLIP = tl.constexpr(15)
PROJ_CLIP = tl.constexpr(16)
# Each step's first token, and then the end of the last. A step of no tokens touches nothing.
STARTS = tl.constexpr(17)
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
def step_of(frame: tl.tensor, step: int, direction: int) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This direction's fields, the step's first token, and how many rows it runs."""
    frame += direction * FIELDS
    first = tl.load(frame + STARTS + step)
    return frame, first, tl.load(frame + STARTS + step + 1) - first


@triton.jit
def places_of(block: tl.tensor, SIZE: tl.constexpr) -> tl.tensor:
    return block * SIZE + tl.arange(0, SIZE)
