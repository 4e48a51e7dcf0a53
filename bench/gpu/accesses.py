"""What the blocks of one launch read and write, and whether that would be safe on a GPU."""

import weakref
from typing import NamedTuple

import numpy as np
from torch import Tensor

Block = tuple[int, ...]
_memory: dict[tuple[int, int], weakref.ref] = {}  # each range of addresses, and its storage


def allow(tensor: Tensor) -> None:
    """Kernels may touch this tensor for as long as its memory lives."""
    extent = tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes
    _memory[extent] = weakref.ref(tensor.untyped_storage(), lambda _: _memory.pop(extent, None))


class _Access(NamedTuple):
    block: int
    addresses: np.ndarray
    size: int  # in bytes, at each address
    low: int
    end: int


class Launch:
    """Blocks run in no order, so none may write what another touches. Atomics are not recorded."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self._reads: list[_Access] = []
        self._writes: list[_Access] = []

    def begin(self, block: Block) -> None:
        self._blocks.append(block)

    def record(self, addresses: np.ndarray, size: int, writes: bool) -> None:
        if not addresses.size:
            return
        low, end = int(addresses.min()), int(addresses.max()) + size
        if not any(start <= low and end <= stop for start, stop in reversed(list(_memory))):
            raise AssertionError("A kernel touched memory outside every live tensor.")
        access = _Access(len(self._blocks) - 1, addresses.ravel(), size, low, end)
        (self._writes if writes else self._reads).append(access)

    def race(self) -> str | None:
        if not self._writes:
            return None
        lows, ends = np.array([(x.low, x.end) for x in self._writes]).T
        reads = [x for x in self._reads if ((lows < x.end) & (x.low < ends)).any()]
        unit = min(x.size for x in self._writes + reads)
        written, writers = _units(self._writes, unit)
        order = written.argsort()
        written, writers = written[order], writers[order]
        for verb, accesses in (("writes", self._writes), ("reads", reads)):
            if not accesses:
                continue
            touched, blocks = _units(accesses, unit)
            at = written.searchsorted(touched).clip(max=len(written) - 1)
            if (clashes := np.flatnonzero((written[at] == touched) & (writers[at] != blocks))).size:
                one, other = (self._blocks[x[clashes[0]]] for x in (blocks, writers[at]))
                return f"block {one} {verb} what block {other} writes"
        return None


def _units(accesses: list[_Access], unit: int) -> tuple[np.ndarray, np.ndarray]:
    """The address of every `unit` bytes that were touched, and the block that touched them."""
    parts = [
        (x.addresses[:, None] + np.arange(0, x.size, unit, dtype=np.uint64)).ravel()
        for x in accesses
    ]
    return np.concatenate(parts), np.repeat([x.block for x in accesses], list(map(len, parts)))
