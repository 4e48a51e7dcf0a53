"""Every call into CUDA. Without a GPU, the tests replace this class and run all the rest."""

import ctypes
import functools
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from triton.runtime import KernelInterface

from ... import threads
from ...errors import is_out_of_memory
from ..base import CannotCompile

Kernel: TypeAlias = KernelInterface

_SHARED_ARANGE = 4096  # as many as the words that are encoded at once
# Torch never frees pinned memory. This holds the largest batch of the published model.
_MOST_PINNED_BYTES = 1 << 29
_NON_BLOCKING_STREAM = 1  # CU_STREAM_NON_BLOCKING
_capturing = threads.Lock()  # torch allows one capture at a time in a process


class Chip(NamedTuple):
    name: str
    capability: tuple[int, int]
    multiprocessors: int


class Gpu:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._arange: Tensor | None = None

    def chip(self) -> Chip:
        found = torch.cuda.get_device_properties(self.device)
        return Chip(found.name, (found.major, found.minor), found.multi_processor_count)

    def launch(
        self, kernel: Kernel, grid: tuple[int, ...], *arguments: Any, **constants: Any
    ) -> None:
        with torch.cuda.device(self.device):  # Triton takes the current device and its stream
            try:
                kernel[grid](*arguments, **constants)
            except Exception as error:  # Triton, ptxas, gcc and the driver each raise their own
                # Neither a full GPU nor a caller's own time limit is a fault of the kernel.
                if is_out_of_memory(error) or isinstance(error, TimeoutError):
                    raise
                cause = textwrap.shorten(f"{type(error).__name__}: {error}", 300)
                raise CannotCompile(cause) from error

    def upload(self, tensor: Tensor) -> Tensor:
        # CUDA has read unpinned memory by the time that this returns.
        return tensor.contiguous().to(self.device, non_blocking=True)

    def upload_together(self, arrays: Sequence[np.ndarray]) -> list[Tensor]:
        """Arrays of one type, in a single copy. Each starts on a multiple of 16 bytes."""
        unit = 16 // arrays[0].itemsize
        starts = np.cumsum([0, *(x.size + -x.size % unit for x in arrays)]).tolist()
        joined = np.zeros(starts[-1], arrays[0].dtype)
        for start, x in zip(starts, arrays, strict=False):
            joined[start : start + x.size] = x.ravel()
        there = self.upload(torch.from_numpy(joined))
        return [
            there[at : at + x.size].view(x.shape) for at, x in zip(starts, arrays, strict=False)
        ]

    def download(self, x: Tensor) -> np.ndarray:
        """Into pinned memory, which the GPU fills with no work for the host.

        Torch uses that memory again once the array is dropped, so copy whatever is to be kept.
        """
        if x.nbytes > _MOST_PINNED_BYTES:
            return x.numpy(force=True)
        pinned = torch.empty(x.shape, dtype=x.dtype, device="cpu", pin_memory=True)
        pinned.copy_(x.detach(), non_blocking=True)
        self.wait()
        return pinned.numpy()

    def arange(self, count: int) -> Tensor:
        """As torch's, but a short one is shared between calls, and must not be written."""
        if count > _SHARED_ARANGE:
            return torch.arange(count, device=self.device)
        if self._arange is None:
            numbers = torch.arange(_SHARED_ARANGE, device=self.device)
            self.wait()  # so that any stream may read it
            self._arange = numbers
        return self._arange[:count]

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
        """The product in cuBLAS. Autocast does not change a call that has `out`."""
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
        with (
            _capturing,
            torch.cuda.device(self.device),
            torch.cuda.stream(_capture_stream(self.device)),
        ):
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


@functools.cache
def _capture_stream(device: torch.device) -> "torch.cuda.Stream":
    """A stream that nothing else can be using. `device` must be the current one.

    The default stream cannot be captured. `torch.cuda.Stream()` hands the same 32 streams round
    among all threads, so another thread's work could be recorded in our graph and never run. The
    stream is non-blocking, because other threads could otherwise not use the default stream during
    a capture. Triton needs the driver's library too, so it is there.
    """
    handle = ctypes.c_void_p()
    create = ctypes.CDLL("libcuda.so.1").cuStreamCreate
    if code := create(ctypes.pointer(handle), _NON_BLOCKING_STREAM):
        raise RuntimeError(f"CUDA could not create a stream on {device} (its error {code}).")
    return torch.cuda.ExternalStream(handle.value, device)
