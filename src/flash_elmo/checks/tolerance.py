"""How far from the float64 reference each precision may be."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array

# Float32 is held to this in every entry, or to 1e-5 of the largest where entries pass 10.
FP32_LIMIT = 1e-4
# The others are held to a relative error, |ours - exact| / |exact|, over all the vectors.
# These are the errors at which the cosine is 0.99999, 0.9999 and 0.999.
RELATIVE_LIMITS = {
    "tf32": 0.00447,
    "fp16": 0.00447,
    "int16": 0.00447,
    "bf16": 0.0141,
    "int8": 0.0447,
}


class Error(NamedTuple):
    largest: float
    relative: float
    mean_cosine: float
    worst_cosine: float
    ok: bool
    tolerance: float  # the limit on `largest` in fp32, and otherwise on `relative`

    def __str__(self) -> str:
        return f"largest error {self.largest:.1e}, relative error {self.relative:.1e}"


def compare(ours: Array, exact: Array, precision: str) -> Error:
    """Vectors lie along the last dimension. A NaN is never within tolerance."""
    if ours.shape != exact.shape:
        raise ValueError(f"Cannot compare shapes {tuple(ours.shape)} and {tuple(exact.shape)}.")
    ours, exact = _rows(ours), _rows(exact)
    with np.errstate(invalid="ignore"):  # the result reports a NaN
        largest = float(abs(ours - exact).max())
        relative = float(_norms(ours - exact, "") / max(_norms(exact, ""), 1e-30))
        sizes = np.maximum(_norms(ours, "i"), 1e-8) * np.maximum(_norms(exact, "i"), 1e-8)
        cosines = np.where((ours != exact).any(axis=1), (ours * exact).sum(axis=1) / sizes, 1)
    if precision == "fp32":
        measured, limit = largest, FP32_LIMIT * max(1, float(abs(exact).max()) / 10)
    else:
        measured, limit = relative, RELATIVE_LIMITS[precision]
    mean_cosine, worst_cosine = float(cosines.mean()), float(cosines.min())
    return Error(largest, relative, mean_cosine, worst_cosine, measured <= limit, limit)


def _rows(x: Array) -> np.ndarray:
    values = x if isinstance(x, np.ndarray) else x.detach().cpu().double().numpy()
    return values.astype(np.float64, copy=False).reshape(-1, x.shape[-1])


def _norms(x: np.ndarray, kept_axis: str) -> np.ndarray:
    """Not by `linalg.norm`, which would wake the threads of NumPy's BLAS."""
    return np.sqrt(np.einsum(f"ij,ij->{kept_axis}", x, x))


def compare_gradients(ours: Sequence[Array], exact: Sequence[Array], precision: str) -> Error:
    """The error of the parameter whose gradient is worst, relative to its own size.

    Rounding moves some values across a clip or changes a filter's strongest window, which changes
    a few terms wholly. So a reduced precision's limit is the square root of its limit for vectors.
    """
    pairs = zip(ours, exact, strict=True)
    errors = [compare(a.reshape(1, -1), b.reshape(1, -1), precision) for a, b in pairs]
    worst = max(
        errors, key=lambda error: math.inf if math.isnan(error.relative) else error.relative
    )
    limit = FP32_LIMIT if precision == "fp32" else RELATIVE_LIMITS[precision] ** 0.5
    return worst._replace(ok=worst.relative <= limit, tolerance=limit)
