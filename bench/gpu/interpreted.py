"""A stand-in for a GPU, on Triton's interpreter. Set TRITON_INTERPRET=1 before importing Triton.

It is stricter than a GPU. A graph keeps only addresses, as CUDA's does, and a kernel that touches
memory which has been freed, or lies outside the tensors that it was given, raises.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
import triton.language as tl
from flash_elmo.kernels.tiles import PADDING, StepTiles, Tile, Tiles
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from triton.runtime import interpreter

from flash_elmo import backends
from flash_elmo.backends.triton import TritonBackend
from flash_elmo.backends.triton.cuda import Gpu

_running = threading.RLock()  # the interpreter's state is global
_memory: dict[tuple[int, int], weakref.ref] = {}  # each range of addresses, and its storage


def backend(precision: str, coarse: bool = False) -> TritonBackend:
    """The interpreter's time goes by the number of tiles, so `coarse` ones are much quicker."""
    few, many = Tile(16, PADDING, PADDING, 4, 1), Tile(64, PADDING, PADDING, 4, 1)
    steps = (StepTiles(tile, tile._replace(DEPTH=2 * PADDING)) for tile in (few, many))
    tiles = Tiles(many._replace(DEPTH=16), many, many, *steps)
    return TritonBackend(InterpretedGpu(), precision, tiles if coarse else None)


@contextmanager
def in_place_of_cuda() -> Iterator[None]:
    """Models on the CPU choose their kernels as if they were on a GPU, and get these."""
    choose, make = backends.choose, functools.cache(lambda _, name: backend(name, coarse=True))

    def choose_for_cuda(settings: Any, device: torch.device, *rest: Any, **named: Any) -> Any:
        return choose(settings, torch.device("cuda"), *rest, **named)

    with (
        mock.patch.multiple(backends, _triton_backend=make, _gpu_obstacle=lambda _: None),
        mock.patch("flash_elmo.modules.kernel_module.choose", choose_for_cuda),
        mock.patch("flash_elmo.engine.choose", choose_for_cuda),
    ):
        yield


class InterpretedGpu(Gpu):
    def __init__(self) -> None:
        super().__init__(torch.device("cpu"))
        _adapt_interpreter()
        self.current_stream = self.captures = self.replays = 0
        self._loaded: set[object] = set()
        self._recording: list[Callable[[], None]] | None = None

    def launch(self, kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
        frozen = [
            _Pointer(self.address(x), x.dtype) if isinstance(x, Tensor) else x for x in arguments
        ]
        run = functools.partial(_run, kernel, grid, frozen, constants)
        binary = kernel, *constants.values()
        if self._recording is None:
            self._loaded.add(binary)
            run()
        else:
            assert binary in self._loaded, "A kernel would be loaded during capture."
            self._recording.append(run)

    def upload(self, tensor: Tensor) -> Tensor:
        return tensor.clone(memory_format=torch.contiguous_format)

    def address(self, tensor: Tensor) -> int:
        start = tensor.data_ptr()
        assert tensor.is_contiguous()
        assert tensor.dtype == torch.int64 or start % 16 == 0, "The kernels assume alignment."
        extent = start, start + tensor.nbytes
        _memory[extent] = weakref.ref(tensor.untyped_storage(), lambda _: _memory.pop(extent, None))
        return start

    def stream(self) -> int:
        return self.current_stream

    def wait(self) -> None:
        """Every launch has finished by the time that it returns."""

    def capture(self, launches: Callable[[], None]) -> Callable[[], None]:
        recorded = self._recording = []
        self.captures += 1
        try:
            with _OnlyLaunches():
                launches()
        finally:
            self._recording = None

        def replay() -> None:
            self.replays += 1
            for run in recorded:
                run()

        return replay


class _Pointer(NamedTuple):
    address: int
    dtype: torch.dtype


class _OnlyLaunches(TorchDispatchMode):
    def __torch_dispatch__(self, function: Any, *_: Any, **__: Any) -> None:
        raise AssertionError(f"{function} ran during capture, and would be replayed.")


def _run(kernel: Any, grid: tuple[int, ...], arguments: list[Any], constants: Any) -> None:
    def typed(pointer: _Pointer) -> tl.tensor:
        kind = tl.pointer_type(getattr(tl, str(pointer.dtype).removeprefix("torch.")))
        return tl.tensor(interpreter.TensorHandle(np.array([pointer.address], "u8"), kind), kind)

    with _running, np.errstate(all="ignore"):
        kernel[grid](*(typed(x) if isinstance(x, _Pointer) else x for x in arguments), **constants)


def _check_bounds(pointers: Any, mask: Any) -> None:
    touched = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
    if touched.size:
        low, high = int(touched.min()), int(touched.max())
        if not any(start <= low and high < end for start, end in reversed(list(_memory))):
            raise AssertionError("A kernel touched memory outside every live tensor.")


def _widened(x: Any) -> Any:
    """The interpreter holds bf16 as integers, and would multiply those."""
    if x.dtype.scalar != tl.bfloat16:
        return x
    return interpreter.TensorHandle((x.data.astype("u4") << 16).view("f4"), tl.float32)


@functools.cache
def _adapt_interpreter() -> None:
    """Check every access, give bf16 a GPU's arithmetic, and skip work that is repeated."""
    builder = interpreter.interpreter_builder
    load, store = builder.create_masked_load, builder.create_masked_store
    dot, narrow = builder.create_dot, builder.create_fp_trunc

    def checked_load(pointers: Any, mask: Any, *rest: Any, **named: Any) -> Any:
        _check_bounds(pointers, mask)
        return load(pointers, mask, *rest, **named)

    def checked_store(pointers: Any, value: Any, mask: Any, *rest: Any, **named: Any) -> Any:
        _check_bounds(pointers, mask)
        return store(pointers, value, mask, *rest, **named)

    def rounded(x: Any, kind: Any) -> Any:
        if kind.scalar != tl.bfloat16:
            return narrow(x, kind)
        bits = torch.tensor(x.data).bfloat16().view(torch.uint16)
        return interpreter.TensorHandle(bits.numpy(), tl.bfloat16)

    builder.create_masked_load, builder.create_masked_store = checked_load, checked_store
    builder.create_dot = lambda a, b, *rest: dot(_widened(a), _widened(b), *rest)
    builder.create_fp_trunc = rounded
    object.__setattr__(builder.options, "sanitize_overflow", False)  # its findings go unreported

    # It would patch the language again at every launch and call, which takes most of its time.
    interpreter._patch_lang(_run)
    interpreter._patch_lang(tl.zeros.fn)
    interpreter._patch_lang = lambda _: interpreter._LangPatchScope()
