"""The LSTM's steps, replayed from CUDA graphs a few at a time.

A graph holds one address: that of its frame, which lives as long as it does. The kernels find all
else in the frame. So a graph depends only on the stream, the model's sizes, and the number of rows
rounded up.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import threads
from ...kernels import frames as fields  # type: ignore[import-not-found]
from ...kernels import lstm_shares, lstm_step, lstm_step_backward
from ...kernels.tiles import FEW_ROWS, MANY_ROWS, SUM, Tiles  # type: ignore[import-not-found]
from .cuda import Gpu

_STEPS, _FIELDS = fields.STEPS.value, fields.FIELDS.value


class TimeLoop:
    """A step is a kernel over the cells, one for the shares of a product, and one to add them."""

    def __init__(self, gpu: Gpu, precision: str, tiles: Tiles, backward: bool = False) -> None:
        self._gpu, self._precision, self._backward = gpu, precision, backward
        self._order, ending = (-1, "_backward") if backward else (1, "")
        self._few, self._many = (
            (tiles[f"{rows}_cells{ending}"], tiles[f"{rows}_shares{ending}"])
            for rows in ("few", "many")
        )
        self.splits = max(self._few[1].splits, self._many[1].splits)  # for the frame's SHARES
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
        replays = list(zip(frames, sizes[::_STEPS].tolist(), strict=True))
        stream = self._gpu.stream()
        with self._lock:
            for values, rows in replays[:: self._order]:
                shape = FEW_ROWS if rows <= FEW_ROWS else rows + -rows % MANY_ROWS, width, cells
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

    def _capture(self, rows: int, width: int, cells: int) -> tuple[Tensor, Callable[[], None]]:
        def launches(steps: int = _STEPS) -> None:
            for step in range(steps)[:: self._order]:
                self._launch_step(frame, step, rows, width, cells)

        with torch.inference_mode(False):  # later calls write to what is made here
            frame = torch.zeros(2, _FIELDS, dtype=torch.int64, device=self._gpu.device)
            launches(1)  # an empty step, so that no kernel is compiled or loaded during capture
            return frame, self._gpu.capture(launches)

    def _launch_step(self, frame: Tensor, step: int, rows: int, width: int, cells: int) -> None:
        def launch(kernel: Any, constants: Any, columns: int, splits: int, *arguments: Any) -> None:
            grid = columns // constants["COLUMNS"], rows // constants["ROWS"], 2 * splits
            self._gpu.launch(kernel, grid, frame, step, width, *arguments, **constants)

        first, second = self._few if rows == FEW_ROWS else self._many
        kernel, depth = lstm_step.lstm_cells, cells
        if self._backward:
            kernel, depth = lstm_step_backward.lstm_cells_backward, 4 * cells
        splits, turns = second.cut(depth)
        way = {"BACKWARD": self._backward}
        launch(kernel, first.constants(self._precision), cells, 1, cells)
        constants = second.constants(self._precision) | way
        launch(lstm_shares.lstm_shares, constants, width, splits, depth, splits, turns)
        if splits > 1:
            launch(lstm_shares.lstm_sum, SUM.constants() | way, width, 1, splits)
