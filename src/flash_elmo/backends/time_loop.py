"""The LSTM's steps, replayed from CUDA graphs a few at a time.

A graph holds one address: that of its frame, which lives as long as it does. The kernels find all
else in the frame, so one graph serves every layer, batch and model of the same sizes.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .. import threads
from ..kernels import lstm_step  # type: ignore[import-not-found]
from ..kernels.tiles import StepTiles, Tiles  # type: ignore[import-not-found]
from .cuda import Gpu

_STEPS, _FIELDS = lstm_step.STEPS.value, lstm_step.FIELDS.value


class TimeLoop:
    def __init__(self, gpu: Gpu, precision: str, tiles: Tiles) -> None:
        self._gpu, self._precision, self._tiles = gpu, precision, tiles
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
        tiles, stream = self._tiles, self._gpu.stream()
        with self._lock:
            for values, rows in zip(frames, sizes[::_STEPS].tolist(), strict=True):
                tile = tiles.few_rows if rows <= tiles.few_rows.cells.ROWS else tiles.many_rows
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
        frames[:, :, lstm_step.CELL_CLIP.value] = bits[0::2]
        frames[:, :, lstm_step.PROJ_CLIP.value] = bits[1::2]
        starts = np.concatenate([[0], sizes.cumsum()])
        steps = firsts[:, None, None] + np.arange(_STEPS + 1)
        frames[:, :, lstm_step.STARTS.value :] = starts.take(steps, mode="clip")
        return frames

    def _capture(
        self, tiles: StepTiles, row_blocks: int, width: int, cells: int
    ) -> tuple[Tensor, Callable[[], None]]:
        kernels = [
            (lstm_step.lstm_cells, tiles.cells, cells),
            (lstm_step.lstm_projection, tiles.projection, width),
        ]

        def launches(steps: int = _STEPS) -> None:
            for step in range(steps):
                for kernel, tile, columns in kernels:
                    grid = columns // tile.COLUMNS, row_blocks, 2
                    arguments = frame, step, width, cells, self._precision
                    self._gpu.launch(kernel, grid, *arguments, **tile._asdict())

        with torch.inference_mode(False):  # later calls write to what is made here
            frame = torch.zeros(2, _FIELDS, dtype=torch.int64, device=self._gpu.device)
            launches(1)  # an empty step, so that no kernel is compiled or loaded during capture
            return frame, self._gpu.capture(launches)
