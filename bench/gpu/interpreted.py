"""A stand-in for a GPU, on Triton's interpreter. Set TRITON_INTERPRET=1 before importing Triton.

It is stricter than a GPU. A graph keeps only addresses, as CUDA's does. A launch runs its blocks in
a shuffled order, and raises if they race, or if one touches memory that has been freed or lies
outside the tensors that it was given. placement.py makes torch treat it as a CUDA device.
"""

import functools
import itertools
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
import triton.language as tl
from flash_elmo.kernels import tiles
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from triton.runtime import interpreter

from flash_elmo import backends
from flash_elmo.backends.triton import TritonBackend
from flash_elmo.backends.triton.cuda import Chip, Gpu
from flash_elmo.checkpoints import seeded
from flash_elmo.checks import full_check
from flash_elmo.diagnostics import gpu_bench, kernel_work, tuning

from . import accesses
from .placement import CUDA, HOST, Placement, Waits, on_gpu, simulated_cuda

CHIP = Chip("Stand-in", (9, 0), 1)
_running = threading.RLock()  # the interpreter's state is global
_launch = accesses.Launch()
_order: Iterator[accesses.Block] = iter(())
_shuffler = random.Random(0)
_shipped = tiles.candidates


def coarse_candidates(precision: str, capability: tuple[int, int]) -> tiles.Candidates:
    """The interpreter's time goes by the number of tiles, so the largest are much quicker."""

    def coarse(name: str, tile: tiles.Tile) -> tiles.Tile:
        rows = tiles.FEW_ROWS if name.startswith("few") else tiles.MANY_ROWS
        depth = tile.DEPTH if name.startswith("char_conv") else tiles.PADDING
        return tile._replace(ROWS=rows, COLUMNS=tiles.PADDING, DEPTH=depth, tf32x3=False)

    shipped = _shipped(precision, capability)
    found = {name: [coarse(name, own[0])] for name, own in shipped.items()}
    found["linear"].append(found["linear"][0]._replace(cublas=True))
    return found


def backend(precision: str, coarse: bool = False) -> TritonBackend:
    every = (coarse_candidates if coarse else _shipped)(precision, CHIP.capability)
    return TritonBackend(InterpretedGpu(), precision, {k: own[0] for k, own in every.items()})


@contextmanager
def in_place_of_cuda() -> Iterator[Waits]:
    """Inside this block there is a device "cuda", whose kernels run with coarse tiles."""
    waits, make = Waits(), functools.cache(backends._triton_backend.__wrapped__)
    # A module that is first imported inside the block would keep the patches for good.
    for module in "model", "embedder", "jobs.runner", "training.team":
        import_module(f"flash_elmo.{module}")
    with (
        mock.patch.multiple(backends, _triton_backend=make, gpu_obstacle=lambda *_: None),
        mock.patch("flash_elmo.backends.triton.cuda.Gpu", lambda _: InterpretedGpu(waits)),
        mock.patch.object(tiles, "candidates", coarse_candidates),
        mock.patch.multiple(
            torch.cuda,
            synchronize=lambda *_: waits.waited(),
            # These do nothing. The kernels' own streams and graphs are InterpretedGpu's.
            **{name: mock.MagicMock() for name in ("Stream", "stream", "CUDAGraph", "graph")},
        ),
        simulated_cuda(waits),
    ):
        yield waits


@contextmanager
def little_work() -> Iterator[None]:
    """Shrink the first-use check, and what `tune` and `bench` time, to suit the interpreter."""
    tiny = seeded.Shape(8, 4, 1, 4, ((2, 4),), layers=1)
    steps = {"few": (1, 1), "many": (17, 1)}
    with (
        mock.patch.object(seeded, "ODD", tiny),
        mock.patch.multiple(full_check, TEXT="a", _DEEP=tiny),
        mock.patch.multiple(kernel_work, _WORDS=2, _ROWS_AND_STEPS=steps),
        mock.patch.multiple(tuning, _ROUNDS=1, _CALLS=1),
        mock.patch.multiple(gpu_bench, _BATCHES={1: 1, 2: 1}, _PASSES=1),
    ):
        yield


class InterpretedGpu(Gpu):
    """Without a `placement` it works on the CPU's tensors, which suits a test of one kernel."""

    def __init__(self, placement: Placement | None = None) -> None:
        super().__init__(CUDA if placement else HOST)
        self._placement = placement
        _adapt_interpreter()
        self.current_stream = self.captures = self.replays = 0
        self._loaded: set[object] = set()
        self._recording: list[Callable[[], None]] | None = None

    def chip(self) -> Chip:
        return CHIP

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
        return super().upload(tensor).clone()

    def download(self, x: Tensor) -> np.ndarray:
        return super().download(x) if self._placement else x.numpy(force=True)

    def address(self, tensor: Tensor) -> int:
        start = tensor.data_ptr()
        assert on_gpu(tensor) or not self._placement, "A kernel was given the host's memory."
        assert tensor.is_contiguous()
        assert tensor.dtype == torch.int64 or start % 16 == 0, "The kernels assume alignment."
        accesses.allow(tensor)
        return start

    def stream(self) -> int:
        return self.current_stream

    def wait(self) -> None:
        """Every launch has finished by the time that it returns."""
        if self._placement:
            self._placement.waited()

    def cublas(self, x: Tensor, weight: Tensor, bias: Tensor, out: Tensor) -> None:
        super().cublas(x.float(), weight.float(), bias, out)  # a CPU has no `out_dtype`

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

    global _launch, _order
    with _running, np.errstate(all="ignore"):
        blocks = list(itertools.product(*map(range, (*grid, 1, 1)[:3])))
        _shuffler.shuffle(blocks)
        _launch, _order = accesses.Launch(), iter(blocks)
        kernel[grid](*(typed(x) if isinstance(x, _Pointer) else x for x in arguments), **constants)
        if race := _launch.race():
            raise AssertionError(f"In {kernel.__name__}, {race}.")


def _record(pointers: Any, mask: Any, writes: bool) -> None:
    touched = pointers.data
    if not mask.data.all():
        touched = touched[np.broadcast_to(mask.data, touched.shape).astype(bool)]
    _launch.record(touched, pointers.get_element_ty().primitive_bitwidth // 8, writes)


def _widened(x: Any) -> np.ndarray:
    """The interpreter holds bf16 as integers, and would multiply those."""
    if x.dtype.scalar == tl.bfloat16:
        return (x.data.astype("u4") << 16).view("f4")
    return x.data.astype("f4", copy=False)


def _tf32(x: np.ndarray, rounding: int = 0) -> np.ndarray:
    """Tensor cores drop the last 13 bits."""
    return np.where(np.isnan(x), x, ((x.view("i4") + rounding) & -0x2000).view("f4"))


def _dot(a: Any, b: Any, total: Any, precision: Any, *_: Any) -> Any:
    x, y = _widened(a), _widened(b)
    if precision.name == "TF32x3":  # as in Triton's F32DotTC pass
        big_x, big_y = _tf32(x, 0x1000), _tf32(y, 0x1000)
        small = _tf32(x - big_x) @ big_y + big_x @ _tf32(y - big_y)
        product = big_x @ big_y + np.where(np.isnan(small), 0, small)
    else:
        product = _tf32(x) @ _tf32(y) if precision.name == "TF32" else x @ y
    return interpreter.TensorHandle(product + total.data, tl.float32)


@functools.cache
def _adapt_interpreter() -> None:
    """Record every access, give products a GPU's arithmetic, and skip work that is repeated."""
    builder = interpreter.interpreter_builder
    load, store = builder.create_masked_load, builder.create_masked_store
    narrow, enter = builder.create_fp_trunc, builder.set_grid_idx

    def next_block(*_: int) -> None:
        enter(*(block := next(_order)))
        _launch.begin(block)

    def checked_load(pointers: Any, mask: Any, *rest: Any, **named: Any) -> Any:
        _record(pointers, mask, writes=False)
        return load(pointers, mask, *rest, **named)

    def checked_store(pointers: Any, value: Any, mask: Any, *rest: Any, **named: Any) -> Any:
        _record(pointers, mask, writes=True)
        return store(pointers, value, mask, *rest, **named)

    def rounded(x: Any, kind: Any) -> Any:
        if kind.scalar != tl.bfloat16:
            return narrow(x, kind)
        bits = torch.tensor(x.data).bfloat16().view(torch.uint16)
        return interpreter.TensorHandle(bits.numpy(), tl.bfloat16)

    builder.create_masked_load, builder.create_masked_store = checked_load, checked_store
    builder.create_dot, builder.create_fp_trunc, builder.set_grid_idx = _dot, rounded, next_block
    object.__setattr__(builder.options, "sanitize_overflow", False)  # its findings go unreported
    _spare_repeated_work()


def _spare_repeated_work() -> None:
    """Most of the interpreter's time goes on describing the same few types again and again."""
    make_tensor, make_type, known = tl.tensor.__init__, tl.block_type.__init__, {}

    def tensor(self: Any, handle: Any, type: Any) -> None:
        if type.name not in known:
            make_tensor(self, None, type)
            known[type.name] = dict(vars(self))
        vars(self).update(known[type.name], handle=handle)

    def block_type(self: Any, element_ty: Any, shape: Any) -> None:
        key = element_ty.name, *[getattr(size, "value", size) for size in shape]
        if key not in known:
            make_type(self, element_ty, shape)
            known[key] = dict(vars(self))
        vars(self).update(known[key])

    numpy_type, numpy_types = interpreter._get_np_dtype, {}
    interpreter._get_np_dtype = lambda x: (
        numpy_types[x.name]
        if x.name in numpy_types
        else numpy_types.setdefault(x.name, numpy_type(x))
    )
    tl.tensor.__init__, tl.block_type.__init__ = tensor, block_type
    interpreter.TensorHandle.__post_init__ = lambda _: None
    # It would patch the language again at every launch and call.
    interpreter._patch_lang(_dot)  # or any function that can see `tl`
    interpreter._patch_lang(tl.zeros.fn)
    interpreter._patch_lang = lambda _: interpreter._LangPatchScope()
