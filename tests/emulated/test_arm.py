"""The ARM targets' integer products under QEMU, and their inner loops under llvm-mca."""

import shutil

import numpy as np
import pytest
import torch

from bench import arm
from flash_elmo.weights import LinearWeights
from tests.emulated.backend import ARM, EmulatedBackend

pytestmark = pytest.mark.slow


def products(target, precision):
    """Every size of tile, on depths that end inside a step and that take several chunks."""
    backend, rng = EmulatedBackend(target, precision), np.random.default_rng(0)
    for depth in 1, 7, 12, 13, 130, 1024, 2077:
        weight, x = rng.standard_normal((depth, 70), "f4"), rng.standard_normal((29, depth), "f4")
        # The largest single values and the largest sums, of both signs.
        weight[:, :2], weight[:, 2:4], weight[-1, 2:4] = [1, -1], 0, [1, -1]
        x[0], x[1], x[1, -1], x[2], x[2, -1] = 1, 0, 1, 0, -1
        layer = backend.linear(LinearWeights(torch.from_numpy(weight), torch.zeros(70)))
        for rows in [*range(1, 15), 29] if depth in (13, 130) else [3, 13]:
            yield np.asarray(layer(torch.from_numpy(x[:rows]), backend.empty(rows, 70)))


@pytest.mark.parametrize("precision", ["int8", "int16"])
@pytest.mark.parametrize("target", ["neon_dot", "neon_i8mm"])
def test_every_arm_target_gives_the_same_integer_products(target, precision):
    for ours, plain in zip(products(target, precision), products("neon", precision), strict=True):
        assert np.array_equal(ours, plain)


@pytest.mark.skipif(not shutil.which("llvm-mca-19"), reason="needs Debian's llvm-19")
@pytest.mark.parametrize(
    "target, precision, least",
    [("neon_dot", "Int8", 60), ("neon_i8mm", "Int8", 100), ("neon_i8mm", "Int16", 18)],
)
def test_the_compiler_keeps_the_inner_loops_tight(target, precision, least):
    """A spilled sum would show here. The figure comes from a model, and not from a clock."""
    assert arm.predictions(ARM, "llvm-mca-19", target, precision)["V1"] >= least
