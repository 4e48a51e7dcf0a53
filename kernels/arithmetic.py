"""What each precision means, and the functions of one number that the kernels share."""

import triton
import triton.language as tl


@triton.jit
def operand(x: tl.tensor, PRECISION: tl.constexpr) -> tl.tensor:
    """Round float32 values to the nearest that the precision's products take."""
    if PRECISION == "fp16":
        rounded = x.to(tl.float16)
    elif PRECISION == "bf16":
        rounded = x.to(tl.bfloat16)
    elif PRECISION == "tf32":
        # Tensor cores drop the last 13 bits, which would shrink every product a little.
        bits = (x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000
        rounded = tl.where(x == x, bits.to(tl.float32, bitcast=True), x)  # the sum can undo a NaN
    else:
        rounded = x
    return rounded


@triton.jit
def add_product(
    total: tl.tensor, x: tl.tensor, weight: tl.tensor, PRECISION: tl.constexpr
) -> tl.tensor:
    """`total + x @ weight`, summed in float32."""
    if PRECISION == "tf32":
        total = tl.dot(x, weight, total, input_precision="tf32")
    elif PRECISION == "tf32x3":
        # Each side becomes a tf32 number and a remainder. Three of the four products are added.
        total = tl.dot(x, weight, total, input_precision="tf32x3")
    else:
        total = tl.dot(x, weight, total, input_precision="ieee")
    return total


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def relu(x: tl.tensor) -> tl.tensor:
    return tl.where(x < 0, 0.0, x)  # unlike a maximum, this keeps a NaN


@triton.jit
def clip(x: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return tl.where(x > limit, limit, tl.where(x < -limit, -limit, x))


@triton.jit
def new_cell(
    i: tl.tensor, f: tl.tensor, g: tl.tensor, before: tl.tensor, limit: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """An LSTM's clipped cell and its tanh. Going back repeats this, so the same cells clip."""
    c = clip(tl.fma(f, before, i * g), limit)
    return c, tanh(c)


@triton.jit
def unless_clipped(grad: tl.tensor, x: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """The gradient that passes back through `clip(x, limit)`. x may be the clipped value."""
    return tl.where(tl.abs(x) < limit, grad, 0.0)
