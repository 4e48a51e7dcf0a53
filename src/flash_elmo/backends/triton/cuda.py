"""Every call into CUDA. Without a GPU, the tests replace this class and run all the rest."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ... import threads

_capturing = threads.Lock()  # torch allows one capture at a time in a process


class Gpu:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
        with torch.cuda.device(self.device):  # Triton takes the current device and its stream
            kernel[grid](*arguments, **constants)

    def upload(self, tensor: Tensor) -> Tensor:
        # CUDA has read unpinned memory by the time that this returns.
        return tensor.contiguous().to(self.device, non_blocking=True)

    def address(self, tensor: Tensor) -> int:
        return tensor.data_ptr()

    def stream(self) -> int:
        return torch.cuda.current_stream(self.device).cuda_stream

    def wait(self) -> None:
        torch.cuda.current_stream(self.device).synchronize()

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        """Record the launches without running them. The result runs them on the current stream."""
        side = torch.cuda.Stream(self.device)  # the default stream cannot be captured
        with _capturing, torch.cuda.device(self.device), torch.cuda.stream(side):
            # `torch.cuda.graph` would also wait for the device and empty the allocator's cache.
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                launches()
            finally:
                graph.capture_end()
        return graph.replay
