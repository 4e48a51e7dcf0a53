"""The stand-in must notice blocks that race, and no others."""

import pytest
import torch

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


@triton.jit
def move(source, target, step, offset, SIZE: tl.constexpr):
    places = tl.program_id(0) * step + tl.arange(0, SIZE)
    tl.store(target + places, tl.load(source + places + offset) + 1)


@triton.jit
def take_a_number(counter, order):
    tl.store(order + tl.atomic_add(counter, 1), tl.program_id(0))


def test_blocks_that_keep_to_their_own_places(interpreted):
    x = torch.zeros(16)
    interpreted.InterpretedGpu().launch(move, (4,), x, x, 4, 0, SIZE=4)
    assert x.eq(1).all()


def test_a_block_that_reads_its_neighbours_result(interpreted):
    x = torch.zeros(17)
    with pytest.raises(AssertionError, match=r"In move, block .* reads what block .* writes"):
        interpreted.InterpretedGpu().launch(move, (4,), x, x, 4, 1, SIZE=4)


def test_blocks_that_write_one_place(interpreted):
    with pytest.raises(AssertionError, match=r"writes what block .* writes"):
        interpreted.InterpretedGpu().launch(move, (2,), *torch.zeros(2, 8), 3, 0, SIZE=4)


def test_a_race_over_half_of_a_number(interpreted):
    x = torch.zeros(4)  # block 0 reads the upper half of the number that block 1 writes
    with pytest.raises(AssertionError, match=r"block \(0, 0, 0\) reads what block \(1, 0, 0\)"):
        interpreted.InterpretedGpu().launch(move, (2,), x.view(torch.half), x, 1, 3, SIZE=1)


def test_atomics_are_no_race_and_show_that_the_blocks_are_shuffled(interpreted):
    counter, order = torch.zeros(2, 20, dtype=torch.int32)
    interpreted.InterpretedGpu().launch(take_a_number, (20,), counter, order)
    assert order.tolist() != sorted(order.tolist()) == list(range(20))
