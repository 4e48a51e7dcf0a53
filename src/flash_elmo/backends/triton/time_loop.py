"""The LSTM's steps, replayed from CUDA graphs.

A graph freezes its kernels' arguments. So the kernels are given only the address of a frame, which
lives as long as the graph, and they read everything else from it (see kernels/frames.py). A graph
then depends only on the stream, the model's sizes, its number of frames, and its number of rows
rounded up.
"""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ... import threads
from ...kernels import frames as fields  # type: ignore[import-not-found]
from ...kernels import lstm_shares, lstm_step, lstm_step_backward
from ...kernels.tiles import FEW_ROWS, MANY_ROWS, SUM, Tiles  # type: ignore[import-not-found]
from .cuda import Gpu, Kernel

_STEPS, _FIELDS = fields.STEPS.value, fields.FIELDS.value
# Most sentences then take one replay for a layer. Each number of frames has a graph of its own.
_MOST_FRAMES = 4


class _Shape(NamedTuple):
    frames: int
    rows: int
    width: int
    cells: int


class _Graph(NamedTuple):
    frames: Tensor  # (frames, directions, fields)
    replay: Callable[[], None]


class TimeLoop:
    """A step takes three kernels: one updates the cells, one makes the partial sums of a product,
    and one adds those.
    """

    def __init__(self, gpu: Gpu, precision: str, tiles: Tiles, backward: bool = False) -> None:
        self._gpu, self._precision, self._backward = gpu, precision, backward
        self._order, ending = (-1, "_backward") if backward else (1, "")
        self._few_rows_tiles, self._many_rows_tiles = (
            (tiles[f"{rows}_cells{ending}"], tiles[f"{rows}_shares{ending}"])
            for rows in ("few", "many")
        )
        # The most partial sums that a step makes of one result.
        self.splits = max(self._few_rows_tiles[1].splits, self._many_rows_tiles[1].splits)
        self._graphs: dict[tuple[int, _Shape], _Graph] = {}
        # Held from writing a graph's frames until its replay is on the stream.
        self._lock = threads.Lock()

    def run(
        self,
        tensors: dict[int, list[Tensor]],
        clips: list[float],
        batch_sizes: np.ndarray,
        width: int,
        cells: int,
    ) -> None:
        """`tensors` has each direction's tensor for those fields of a frame that are addresses.

        `clips` has each direction's limit for the cell and its limit for the projection.
        """
        frames, stream = self._frames(tensors, clips, batch_sizes), self._gpu.stream()
        with self._lock:
            for first, count, rows in list(_replays(batch_sizes))[:: self._order]:
                # Two streams may run at the same moment, so they cannot share frames.
                key = stream, _Shape(count, rows, width, cells)
                if key not in self._graphs:
                    self._graphs[key] = self._capture(key[1])
                graph = self._graphs[key]
                # CUDA has read unpinned memory by the time that this returns.
                graph.frames.copy_(frames[first : first + count], non_blocking=True)
                graph.replay()

    def _frames(
        self, tensors: dict[int, list[Tensor]], clips: list[float], batch_sizes: np.ndarray
    ) -> Tensor:
        """(frames, 2, fields), on the host. Steps of no tokens fill up the last frame, and stand
        for the second direction of a layer that has only one.
        """
        first_steps = np.arange(0, len(batch_sizes), _STEPS)
        frames = np.zeros((len(first_steps), 2, _FIELDS), np.int64)
        used = frames[:, : len(clips) // 2]
        for field, by_direction in tensors.items():
            used[:, :, field] = [self._gpu.address(tensor) for tensor in by_direction]
        bits = np.array(clips, np.float32).view(np.int32)
        used[:, :, fields.CELL_CLIP.value] = bits[0::2]
        used[:, :, fields.PROJ_CLIP.value] = bits[1::2]
        starts = np.concatenate([[0], batch_sizes.cumsum()])
        steps = first_steps[:, None, None] + np.arange(_STEPS + 1)
        used[:, :, fields.STARTS.value :] = starts.take(steps, mode="clip")
        return torch.from_numpy(frames)

    def _capture(self, shape: _Shape) -> _Graph:
        # A tensor made in inference mode could not be written by a later call outside it.
        with torch.inference_mode(False):
            frames = torch.zeros(
                shape.frames, 2, _FIELDS, dtype=torch.int64, device=self._gpu.device
            )
            steps = [(frame, step) for frame in frames.unbind() for step in range(_STEPS)]

            def launch_all() -> None:
                for frame, step in steps[:: self._order]:
                    self._launch_step(frame, step, shape)

            # Run an empty step first, so that no kernel is compiled or loaded during the capture.
            self._launch_step(*steps[0], shape)
            return _Graph(frames, self._gpu.capture(launch_all))

    def _launch_step(self, frame: Tensor, step: int, shape: _Shape) -> None:
        _, rows, width, cells = shape

        def launch(
            kernel: Kernel, constants: dict[str, Any], columns: int, splits: int, *sizes: int
        ) -> None:
            grid = columns // constants["COLUMNS"], rows // constants["ROWS"], 2 * splits
            self._gpu.launch(kernel, grid, frame, step, width, *sizes, **constants)

        cells_tile, sums_tile = self._few_rows_tiles if rows == FEW_ROWS else self._many_rows_tiles
        kernel, depth = lstm_step.lstm_cells, cells
        if self._backward:
            kernel, depth = lstm_step_backward.lstm_cells_backward, 4 * cells
        splits, turns = sums_tile.cut(depth)
        which_pass = {"BACKWARD": self._backward}
        launch(kernel, cells_tile.constants(self._precision), cells, 1, cells)
        constants = sums_tile.constants(self._precision) | which_pass
        launch(lstm_shares.lstm_shares, constants, width, splits, depth, splits, turns)
        if splits > 1:
            launch(lstm_shares.lstm_sum, SUM.constants() | which_pass, width, 1, splits)


def _replays(batch_sizes: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Each replay's first frame, its number of frames, and the rows that its graph is made for."""
    rounded = [
        FEW_ROWS if rows <= FEW_ROWS else rows + -rows % MANY_ROWS
        for rows in batch_sizes[::_STEPS].tolist()
    ]
    for rows, run in groupby(range(len(rounded)), rounded.__getitem__):
        frames = list(run)
        for first in frames[::_MOST_FRAMES]:
            yield first, min(_MOST_FRAMES, frames[-1] + 1 - first), rows
