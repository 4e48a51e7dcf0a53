"""The LSTM's steps, replayed from CUDA graphs a few at a time.

A graph holds one address: that of its frame, which lives as long as it does. The kernels find all
else in the frame, so one graph serves every layer, batch and model of the same sizes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import threads
from ...kernels import frames as fields  # type: ignore[import-not-found]
from ...kernels.tiles import StepTiles  # type: ignore[import-not-found]
from .cuda import Gpu

_STEPS, _FIELDS = fields.STEPS.value, fields.FIELDS.value


class TimeLoop:
    """A step is two kernels: one over the cells, then one over the width."""

    def __init__(
        self,
        gpu: Gpu,
        precision: str,
        kernels: tuple[Any, Any],
        tiles: tuple[StepTiles, StepTiles],  # for few rows, and for many
        reverse: bool = False,
    ) -> None:
        self._gpu, self._precision, self._kernels, self._tiles = gpu, precision, kernels, tiles
        self._order = -1 if reverse else 1
        self._graphs: dict[object, tuple[Tensor, Callable[[], None]]] = {}
        self._lock = threads.Lock()  # from writing a frame until its replay is on the stream

    def run(
        self,
        tensors: dict[int, list[Tensor]],
        clips: list[float],
        sizes: np.ndarray,
        width: int,
        cells: int,
    ) -> None:
        """`tensors` has each direction's tensor for the frame's fields that are addresses."""
        frames = self._gpu.upload(torch.from_numpy(self._frames(tensors, clips, sizes)))
        (few, many), stream = self._tiles, self._gpu.stream()
        replays = list(zip(frames, sizes[::_STEPS].tolist(), strict=True))
        with self._lock:
            for values, rows in replays[:: self._order]:
                tile = few if rows <= few.cells.ROWS else many
                shape = tile, -(-rows // tile.cells.ROWS), width, cells
                # Streams run in no order, so they cannot share a frame.
                if (stream, shape) not in self._graphs:
                    self._graphs[stream, shape] = self._capture(*shape)
                frame, replay = self._graphs[stream, shape]
                frame.copy_(values)
                replay()

    def _frames(
        self, tensors: dict[int, list[Tensor]], clips: list[float], sizes: np.ndarray
    ) -> np.ndarray:
        """(replays, 2, fields). The last is filled up with steps of no tokens."""
        firsts = np.arange(0, len(sizes), _STEPS)
        frames = np.zeros((len(firsts), 2, _FIELDS), np.int64)
        for field, pair in tensors.items():
            frames[:, :, field] = [self._gpu.address(tensor) for tensor in pair]
        bits = np.array(clips, np.float32).view(np.int32)
        frames[:, :, fields.CELL_CLIP.value] = bits[0::2]
        frames[:, :, fields.PROJ_CLIP.value] = bits[1::2]
        starts = np.concatenate([[0], sizes.cumsum()])
        steps = firsts[:, None, None] + np.arange(_STEPS + 1)
        frames[:, :, fields.STARTS.value :] = starts.take(steps, mode="clip")
        return frames

    def _capture(
        self, tiles: StepTiles, row_blocks: int, width: int, cells: int
    ) -> tuple[Tensor, Callable[[], None]]:
        kernels = list(zip(self._kernels, tiles, (cells, width), strict=True))

        def launches(steps: int = _STEPS) -> None:
            for step in range(steps)[:: self._order]:
                for kernel, tile, columns in kernels:
                    grid = columns // tile.COLUMNS, row_blocks, 2
                    arguments = frame, step, width, cells, self._precision
                    self._gpu.launch(kernel, grid, *arguments, **tile._asdict())

        with torch.inference_mode(False):  # later calls write to what is made here
            frame = torch.zeros(2, _FIELDS, dtype=torch.int64, device=self._gpu.device)
            launches(1)  # an empty step, so that no kernel is compiled or loaded during capture
            return frame, self._gpu.capture(launches)
