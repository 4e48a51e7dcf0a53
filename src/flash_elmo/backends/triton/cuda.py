"""Every call into CUDA. Without a GPU, the tests replace this class and run all the rest."""

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import threads
from ...errors import is_out_of_memory
from ..base import CannotCompile

_capturing = threads.Lock()  # torch allows one capture at a time in a process


class Chip(NamedTuple):
    name: str
    capability: tuple[int, int]
    multiprocessors: int


class Gpu:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    def chip(self) -> Chip:
        found = torch.cuda.get_device_properties(self.device)
        return Chip(found.name, (found.major, found.minor), found.multi_processor_count)

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
        with torch.cuda.device(self.device):  # Triton takes the current device and its stream
            try:
                kernel[grid](*arguments, **constants)
            except Exception as error:  # Triton, ptxas, gcc and the driver each raise their own
                if is_out_of_memory(error) or isinstance(error, TimeoutError):  # a caller's alarm
                    raise
                cause = textwrap.shorten(f"{type(error).__name__}: {error}", 300)
                raise CannotCompile(cause) from error

    def upload(self, tensor: Tensor) -> Tensor:
        # CUDA has read unpinned memory by the time that this returns.
        return tensor.contiguous().to(self.device, non_blocking=True)

    def address(self, tensor: Tensor) -> int:
        return tensor.data_ptr()

    def stream(self) -> int:
        return torch.cuda.current_stream(self.device).cuda_stream

    def wait(self) -> None:
        torch.cuda.current_stream(self.device).synchronize()

    def cublas_gives(self, precision: str) -> bool:
        """Whether torch's settings, as they are now, make cuBLAS multiply in this precision."""
        settings = torch.backends.cuda.matmul
        if precision in ("fp16", "bf16"):  # torch 2.8 was the first to give float32 results
            return torch.__version__ >= "2.8" and not settings.allow_fp16_accumulation
        if torch.__version__ >= "2.9":  # where `allow_tf32` raises if the new setting was used
            return (settings.fp32_precision == "tf32") == (precision == "tf32")
        return settings.allow_tf32 == (precision == "tf32")

    def cublas(self, x: Tensor, weight: Tensor, bias: Tensor, out: Tensor) -> None:
        """Autocast leaves alone a call that has `out`."""
        with torch.no_grad():
            if x.dtype == out.dtype:
                torch.addmm(bias, x, weight, out=out)
            else:  # some versions' `addmm` would want a bias of 16 bits
                torch.mm(x, weight, out_dtype=out.dtype, out=out).add_(bias)

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        """Record the launches without running them. The result runs them on the current stream.

        Before torch 2.11, a process's graphs share two tensors of the random generator, which the
        first graph makes, and every capture and replay writes. Made in inference mode, they can be
        written only in that mode (pytorch/pytorch#166792). So this makes them outside it, and
        writes them inside it.
        """
        side = torch.cuda.Stream(self.device)  # the default stream cannot be captured
        with _capturing, torch.cuda.device(self.device), torch.cuda.stream(side):
            # `torch.cuda.graph` would also wait for the device and empty the allocator's cache.
            graph = torch.cuda.CUDAGraph()
            if torch.__version__ < "2.11":
                generator = torch.cuda.default_generators[torch.cuda.current_device()]
                with torch.inference_mode(False):
                    graph.register_generator_state(generator)
            with torch.inference_mode():
                graph.capture_begin(capture_error_mode="thread_local")
                try:
                    launches()
                finally:
                    graph.capture_end()
        return torch.inference_mode()(graph.replay)
