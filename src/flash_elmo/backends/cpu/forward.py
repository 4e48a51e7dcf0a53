"""Packs weights for the C++ kernels, and launches them."""

import copy
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ... import _native, threads
from ...weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights
from ..base import Backend, Packed, Steps
from .panels import BLOCK, COLUMNS, NO_MATRIX, aligned, pack

_HUGE_FLOATS = 1 << 20  # from here on, huge pages save more than they take to ask for
_IDLE = Steps(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((2, 0), np.int64))


class CpuForward(Backend):
    device = torch.device("cpu")
    max_words = 1152
    max_rows = 96
    max_tokens = 1144
    max_work = 21e9  # about a quarter of a second on two cores
    caches_words = True

    def __init__(self, target: str, precision: str) -> None:
        self.target, self.precision = target, precision
        # In int8, the two products that a word vector passes would cause half the squared error.
        # They are made once for each word, and so cost little.
        self._for_words = precision.replace("int8", "bf16")
        self._beside_torch = True
        self.name = f"cpu/{target}/{precision}"

    def threads(self) -> int:
        return threads.count()

    def launcher(self, precision: str | None = None) -> _native.Launcher:
        count = threads.count()
        # OpenMP would end and restart its threads if asked for another number than torch's.
        borrows = self._beside_torch and count == torch.get_num_threads()
        return _native.Launcher(self.target, precision or self.precision, count, borrows)

    def without_torch(self) -> Backend:
        alone = copy.copy(self)
        alone._beside_torch = False  # noqa: SLF001
        return alone

    def copy_rows(self, to: Tensor, to_rows: np.ndarray, source: Tensor, rows: np.ndarray) -> None:
        _native.copy_rows(to.numpy(), to_rows, as_input(source), rows, self._copiers())

    def copy_parts(
        self, layers: np.ndarray, firsts: np.ndarray, lengths: np.ndarray
    ) -> list[np.ndarray]:
        parts = [np.empty((len(layers), n, layers.shape[2]), np.float32) for n in lengths.tolist()]
        _native.copy_parts(parts, layers, firsts, self._copiers())
        return parts

    def _copiers(self) -> int:
        return 1 if self._beside_torch else threads.count()

    def empty(self, *shape: int) -> Tensor:
        if math.prod(shape) < _HUGE_FLOATS:
            return super().empty(*shape)
        return torch.from_numpy(aligned(np.float32, *shape))

    def pack_char_conv(self, conv: CharConvWeights) -> Packed:
        filters = [pack([weight.flatten(0, 1)], [bias], "fp32") for weight, bias in conv.filters]
        return [as_input(conv.embedding.float()).copy(), *filters]

    def char_conv(
        self,
        ids: Tensor,
        packed: Packed,
        spans: list[int],
        counts: list[int],
        activation: str,
        kept: Tensor | None = None,
    ) -> Tensor:
        out, first = self.empty(len(ids), sum(counts)), 0
        spelled, embedding, use_tanh = as_input(ids), packed[0], activation == "tanh"
        launcher, table, chosen = self.launcher(), out.numpy(), _or_empty(kept, 2)
        for weights, span, count in zip(packed[1:], spans, counts, strict=True):
            launcher.char_conv(
                spelled,
                embedding,
                weights,
                span,
                first,
                count,
                use_tanh,
                table,
                chosen,
            )
            first += count
        return out

    def pack_highway(self, layer: HighwayWeights) -> Packed:
        biases = [layer.transform_bias, layer.carry_bias]
        return [pack([layer.transform, layer.carry], biases, self.precision)]

    def highway(self, x: Tensor, packed: Packed, kept: Tensor | None = None) -> Tensor:
        out = self.empty(*x.shape)
        self.launcher().highway(as_input(x), packed[0], out.numpy(), _or_empty(kept, 2))
        return out

    def pack_linear(self, layer: LinearWeights) -> Packed:
        return [pack([layer.weight], [layer.bias], self._for_words), self._for_words]

    def linear(self, x: Tensor, packed: Packed, out: Tensor, rows: Tensor | None) -> None:
        places = np.arange(len(x), dtype=np.int64) if rows is None else as_input(rows)
        self.launcher(packed[1]).linear(as_input(x), packed[0], places, out.numpy())

    def pack_gates(self, cell: LstmWeights, of_words: bool = False) -> tuple[Packed, int]:
        precision = self._for_words if of_words else self.precision
        packed = pack(list(cell.input.chunk(4, dim=1)), list(cell.bias.chunk(4)), precision)
        # Rows a power of two apart would all fall in the same cache sets.
        return [packed, precision], (math.ceil(len(cell.projection) / COLUMNS) + 1) * BLOCK

    def pack_lstm(self, *cells: LstmWeights) -> Packed:
        """The cells in a group, then each direction's recurrent weights and projection."""
        projects = any(_changes_anything(cell.projection) for cell in cells)
        size = _group_cells(len(cells[0].projection), projects)
        packed: Packed = [size]
        for cell in cells:
            packed.append(pack(list(cell.recurrent.chunk(4, dim=1)), None, self.precision))
            packed.append(self._pack_projection(cell.projection, size) if projects else NO_MATRIX)
        return packed

    def _pack_projection(self, projection: Tensor, size: int) -> np.ndarray:
        groups = [
            pack([pad(group, (0, 0, 0, size - len(group)))], None, self.precision)
            for group in projection.split(size)
        ]
        packed = aligned(np.int32, len(groups) * len(groups[0]), *groups[0].shape[1:])
        return np.concatenate(groups, out=packed)

    def lstm(
        self,
        gates: list[Tensor],
        steps: list[Steps],
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
        packed: Packed,
        clips: list[float],
        kept: Tensor | None = None,
    ) -> Tensor:
        out = self.empty(len(steps), max(len(own.index) for own in steps), h.shape[2])
        outs, hs, cs, keeps = out.numpy(), h.numpy(), c.numpy(), _or_empty(kept, 4)
        skipped = outs[:, :0] if residual is None else as_input(residual)
        fields: list[np.ndarray | float] = []
        for side, (index, sizes, slots) in enumerate([*steps, _IDLE][:2]):
            d, tokens = side % len(steps), len(index)
            if slots is None:
                slots = np.tile(np.arange(sizes[:1].sum(), dtype=np.int64), (2, 1))
            fields += as_input(gates[d]), index, sizes, skipped[d, :tokens]
            fields += *packed[1 + 2 * d : 3 + 2 * d], packed[0], *clips[2 * d : 2 * d + 2]
            used = slice(None if tokens else 0)
            fields += slots, hs[d, used], cs[d, used], outs[d, :tokens], keeps[d, used]
        self.launcher().lstm(*fields)
        return out


def _changes_anything(projection: Tensor) -> bool:
    """An ELMo checkpoint that has no projection is given the identity."""
    cells, width = projection.shape
    if width != cells:
        return width > 0
    return not (bool(projection.diagonal().eq(1).all()) and projection.count_nonzero() == cells)


def _group_cells(cells: int, projects: bool) -> int:
    """For the threads to share. With a projection, few enough that adding them up is cheap."""
    most, least = (16, 128) if projects else (32, 32)
    return COLUMNS * math.ceil(max(cells / most, min(cells, least)) / COLUMNS)


def _or_empty(kept: Tensor | None, dimensions: int) -> np.ndarray:
    """An array with no rows tells a kernel to keep nothing."""
    shape = (2, 0, 0, 0)[-dimensions:]
    return np.empty(shape, np.float32) if kept is None else kept.numpy()


def as_input(x: Tensor) -> np.ndarray:
    return np.ascontiguousarray(x.numpy(force=x.requires_grad))
