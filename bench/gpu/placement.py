"""Gives torch a CUDA device on a machine that has none, with CUDA's rules for what goes where.

A tensor that is "on the GPU" is a CPU tensor whose storage is marked. It reports a CUDA device,
refuses conversion to NumPy, and refuses to be mixed with the host's tensors.

This file imports nothing from flash-elmo, so that stub.py can use it with any version.
"""

import threading
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

CUDA, HOST = torch.device("cuda", 0), torch.device("cpu")
_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
# These hand a value to Python, or give a result whose size depends on values, so the host waits.
_READS = {"tolist", "item", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__"}
_READS |= {"nonzero", "masked_select", "unique", "unique_consecutive", "bincount"}
_MAY_MIX = {"copy_", "__getitem__", "__setitem__", "__set__", "_has_compatible_shallow_copy_type"}
_MAY_MIX |= {"backward", "grad", "expand_as", "view_as", "reshape_as"}
_PACKING = {"_pack_padded_sequence", "_pad_packed_sequence"}
_MAY_MIX |= {"lstm", *_PACKING}  # whose lengths and batch sizes are on the host
_IN_PLACE = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__"}

_on_gpu: "weakref.WeakSet[torch.UntypedStorage]" = weakref.WeakSet()
_pinned: "weakref.WeakSet[torch.UntypedStorage]" = weakref.WeakSet()


def on_gpu(x: Tensor) -> bool:
    return x.untyped_storage() in _on_gpu


def _tensors_in(values: Iterable[object]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


def _mark(result: Any) -> Any:
    _on_gpu.update(x.untyped_storage() for x in _tensors_in([result]))
    return result


class Placement(TorchFunctionMode):
    """Follows every call into torch. Subclasses watch the work through the last four methods."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            return self._property(function, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._to(name, *args, **kwargs)
        if name in ("numpy", "__array__") and on_gpu(args[0]):
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy.")
            return self._to("cpu", args[0].detach()).numpy()
        if name == "__dlpack__" and on_gpu(args[0]):
            raise BufferError("The simulated GPU does not export its tensors.")
        if name == "pin_memory" or kwargs.get("pin_memory"):
            if name == "pin_memory":
                return self._pinned(lambda: self.on_host(args[0].clone))
            return self._pinned(lambda: function(*args, **kwargs | {"pin_memory": False}))
        if kwargs.get("device") is not None and name != "_parse_to":
            return self._make(name, function, args, kwargs)
        tensors = list(_tensors_in([*args, *kwargs.values()]))
        if not any(map(on_gpu, tensors)):
            return self.on_host(lambda: function(*args, **kwargs))
        return self._operate(name, function, args, kwargs, tensors)

    def _property(self, getter: Any, x: Tensor) -> Any:
        name = getattr(getter.__self__, "__name__", "")
        if not on_gpu(x):
            return getter(x)
        return _PROPERTIES[name] if name in _PROPERTIES else _mark(getter(x))

    def _to(self, name: str, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        layout = kwargs.pop("memory_format", torch.preserve_format)
        copy = kwargs.pop("copy", False)
        if name in ("cpu", "cuda"):
            args = (name,)
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            device = CUDA if on_gpu(args[0]) else device
        was_there = on_gpu(x)
        goes_there = was_there if device is None else device.type == "cuda"
        moves = was_there != goes_there
        if not (was_there or goes_there):
            return self.on_host(lambda: x.to(device, dtype, copy=copy, memory_format=layout))

        def convert() -> Tensor:
            return x.to(HOST, dtype, copy=copy or moves, memory_format=layout)

        if not moves and not copy and dtype in (None, x.dtype):
            return _mark(convert())
        if moves and not non_blocking:
            self.waited()
        if goes_there:
            return _mark(self.submit("upload" if moves else name, convert))
        result = self.submit("download", convert)
        if non_blocking:  # torch then allocates pinned memory
            _pinned.add(result.untyped_storage())
        else:
            self.filled_unpinned(result)
        return result

    def _pinned(self, make: Callable[[], Tensor]) -> Tensor:
        result = make()
        _pinned.add(result.untyped_storage())
        return result

    def _make(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        """A call that names the device of its result."""
        device = kwargs["device"]
        to_gpu = isinstance(device, int) or torch.device(device).type == "cuda"
        if name in ("tensor", "as_tensor"):
            made = function(*args, **kwargs | {"device": HOST})
            return self._to("to", made, CUDA if to_gpu else device)
        if not to_gpu:
            return self.on_host(lambda: function(*args, **kwargs))
        kwargs = kwargs | {"device": HOST}
        return _mark(self.submit(name, lambda: function(*args, **kwargs)))

    def _operate(
        self, name: str, function: Any, args: Any, kwargs: Any, tensors: list[Tensor]
    ) -> Any:
        """A call with at least one tensor on the GPU."""
        on_host = [x for x in tensors if not on_gpu(x) and x.dim()]  # CUDA takes host scalars
        indexes = name in ("__getitem__", "__setitem__")
        host_indexed_from_gpu = (
            indexes and not on_gpu(args[0]) and any(map(on_gpu, _tensors_in([args[1]])))
        )
        if host_indexed_from_gpu or (on_host and name not in _MAY_MIX):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu."
            )
        masked = indexes and any(x.dtype == torch.bool for x in _tensors_in([args[1]]))
        copies = on_host and (indexes or name == "copy_")
        if name in _READS or masked or (copies and not kwargs.get("non_blocking")):
            self.waited()
        if name in _READS | _IN_PLACE or (name.endswith("_") and name[0] != "_") or "out" in kwargs:
            result = self.submit(name, lambda: function(*args, **kwargs))
            if copies and not on_gpu(args[0]):
                if args[0].untyped_storage() not in _pinned:
                    self.filled_unpinned(args[0])
                return result
            return _mark(result)
        with _cuda_autocast():
            result = self.submit(name, lambda: function(*args, **kwargs), may_be_free=True)
        _mark(result[0] if name in _PACKING else result)
        return result

    def submit(self, name: str, work: Callable[[], Any], may_be_free: bool = False) -> Any:
        """Do what the GPU would. A call that `may_be_free` could be only a view or a size."""
        return work()

    def on_host(self, work: Callable[[], Any]) -> Any:
        """Do what has nothing to do with the GPU."""
        return work()

    def waited(self) -> None:
        """The host would now wait for the GPU."""

    def filled_unpinned(self, x: Tensor) -> None:
        """The host would now copy into `x` itself, since a GPU writes only to pinned memory."""


class Waits(Placement):
    """`places` has the file and line of each call that would make the host wait for the GPU."""

    def __init__(self) -> None:
        super().__init__()
        self.places: list[str] = []

    def waited(self) -> None:
        frames = traceback.walk_stack(None)
        files = ((Path(frame.f_code.co_filename), line) for frame, line in frames)
        own = (f"{file.name}:{line}" for file, line in files if "flash_elmo" in file.parts)
        self.places.append(next(own, "caller"))


def _cuda_autocast() -> AbstractContextManager[object]:
    """The CPU does the work, so its autocast must have the settings of CUDA's."""
    enabled = torch.is_autocast_enabled("cuda")
    if not enabled and not torch.is_autocast_enabled("cpu"):
        return nullcontext()
    return torch.autocast("cpu", torch.get_autocast_dtype("cuda"), enabled)


def is_new(result: object) -> bool:
    """Whether a call that was just submitted made a tensor, as opposed to a view or a size."""
    return not all(map(on_gpu, _tensors_in([result])))


@contextmanager
def simulated_cuda(mode: Placement) -> Iterator[None]:
    """Apply the mode in this thread, in those that it starts, and in backward passes."""
    start, run_backward = threading.Thread.start, torch.autograd._engine_run_backward
    custom_backward, backward_on_gpu = BackwardCFunction.apply, threading.local()

    def start_in_mode(thread: threading.Thread) -> None:
        thread.run = _within(mode, thread.run)
        start(thread)

    def run_backward_in_mode(outputs: tuple[Tensor, ...], *args: Any, **kwargs: Any) -> Any:
        backward_on_gpu.value = any(map(on_gpu, _tensors_in(outputs)))
        return _within(mode, run_backward)(outputs, *args, **kwargs)

    def with_marked_gradients(node: BackwardCFunction, *gradients: Any) -> Any:
        """The mode does not see autograd's own operations, which made these."""
        return custom_backward(node, *(_mark(gradients) if backward_on_gpu.value else gradients))

    with (
        mock.patch.object(threading.Thread, "start", start_in_mode),
        mock.patch.object(torch.autograd, "_engine_run_backward", run_backward_in_mode),
        mock.patch.object(BackwardCFunction, "apply", with_marked_gradients),
        mock.patch("torch.cuda.amp.common.amp_definitely_not_available", lambda: False),
        mock.patch("torch.cuda.is_bf16_supported", lambda: True),
        mode,
    ):
        yield


def _within(mode: Placement, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with mode:
            return function(*args, **kwargs)

    return call
