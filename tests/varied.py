"""Stands in for another CPU and other luck, when `TEST_VARIATION` is a number above 0.

A matrix library adds a product's terms in an order that depends on the CPU, the shape and the
number of threads. Here each number gives another such order, and other seeds.
"""

import os
import warnings
import zlib

import torch

from flash_elmo.training.recipe import Recipe
from flash_elmo.transfer.options import FitOptions

VARIATION = int(os.environ.get("TEST_VARIATION") or 0)
_overrides = torch.library.Library("aten", "IMPL")  # they last as long as this object


def install():
    if not VARIATION:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that these replace torch's own
        _overrides.impl("mm", lambda a, b: _product(torch.mm, a, b), "CPU")
        _overrides.impl("bmm", lambda a, b: _product(torch.bmm, a, b), "CPU")
        _overrides.impl("addmm", _addmm, "CPU")
    for options in Recipe, FitOptions:
        options.__new__.__defaults__ = tuple(options(seed=VARIATION))


def _product(multiply, a, b):
    """The sum of two parts. The forms of torch's operations that take `out` are still its own."""
    case = VARIATION, a.shape, b.shape, torch.get_num_threads()
    cut = zlib.crc32(repr(case).encode()) % max(1, a.shape[-1])
    if a.dtype != torch.float32 or a.shape[-1] != b.shape[-2]:
        return multiply(a, b, out=a.new_empty(0))
    first = multiply(a[..., :cut], b[..., :cut, :], out=a.new_empty(0))
    return first.add_(multiply(a[..., cut:], b[..., cut:, :], out=a.new_empty(0)))


def _addmm(bias, a, b, *, beta=1, alpha=1):
    product = _product(torch.mm, a, b).mul_(alpha)
    return product.add_(bias, alpha=beta) if beta else product
