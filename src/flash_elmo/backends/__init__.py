"""Chooses the backend for a device. Choosing the CPU's kernels imports no torch."""

import functools
import importlib.util
import os
import shutil
import warnings
from typing import TYPE_CHECKING, TypeVar

from ..arrays import Device, to_numpy
from ..settings import CPU_PRECISIONS, GPU_PRECISIONS, Settings
from ..weights import map_tensors
from .base import Backend, KernelBackend

if TYPE_CHECKING:
    import torch

    from .cpu.forward import CpuForward

T = TypeVar("T")

TOO_LARGE_FOR_FP16 = 'The biLM has weights too large for fp16. Use precision="bf16".'
OLDEST_TRITON = "3.2"  # which torch 2.6 brings
_DEVICE_TYPES = {"cpu": "cpu", "triton": "cuda"}
_SIXTEEN_BITS = {"torch.float16": "fp16", "torch.bfloat16": "bf16"}
_warned: set[str] = set()
_ruled_out: dict[tuple[str, bool], str] = {}  # the cause, by a backend's name and `needs_grad`


def cpu_alone(precision: str) -> "CpuForward":
    """The CPU's fastest kernels, for a caller that does not use torch."""
    from . import cpu  # Imported late, because a GPU runs without the compiled module.

    return cpu.backend(cpu.targets()[0], precision, beside_torch=False)


def available(device: Device, precision: str, beside_torch: bool = True) -> list[KernelBackend]:
    """Every set of kernels for this device, fastest first. Only that device's are imported.

    `beside_torch` says that torch's operations run between the kernels, or need their gradients.
    """
    if _type_of(device) == "cpu":
        from . import cpu

        targets = cpu.targets() if precision in CPU_PRECISIONS else []
        return [cpu.backend(target, precision, beside_torch) for target in targets]
    if _type_of(device) == "cuda" and precision in GPU_PRECISIONS:
        return [] if gpu_obstacle(device, precision) else [_triton_backend(device, precision)]
    return []


@functools.cache  # One backend is kept for each, because it holds the CUDA graphs.
def _triton_backend(device: "torch.device", precision: str) -> KernelBackend:
    from .triton import TritonBackend, cuda, tuned

    gpu = cuda.Gpu(device)
    return TritonBackend(gpu, precision, tuned.tiles_for(gpu, precision))


@functools.cache
def gpu_obstacle(device: "torch.device", precision: str) -> str | None:
    """Why the kernels cannot run here, as the end of "There are no kernels for ...", or None."""
    import torch
    from torch.torch_version import TorchVersion

    if torch.version.hip:
        return "AMD GPUs"
    capability = torch.cuda.get_device_capability(device)
    if capability < (7, 5):
        return "GPUs before compute capability 7.5"
    if capability < (8, 0) and precision != "fp32":  # These lack tf32 and bf16, and fp16 spills.
        return f"{precision} on GPUs before compute capability 8.0"
    if importlib.util.find_spec("triton") is None:
        return "GPUs unless Triton is installed"
    # Triton's cache may hold enough to start without a compiler, and then fail at a later kernel.
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "GPUs unless Triton has a C compiler (install gcc, or set CC)"
    try:
        import triton

        if TorchVersion(triton.__version__) < OLDEST_TRITON:
            return f"GPUs with Triton {triton.__version__}, which is older than {OLDEST_TRITON}"
        triton.runtime.driver.active.get_current_target()  # This builds Triton's own C module.
    except Exception as error:  # Its type depends on the cause, and on Triton's version.
        return (
            "GPUs where Triton cannot start (it needs a working C compiler, Python's headers and "
            f"libcuda, and raised {type(error).__name__}: {error})"
        )
    return None


def rule_out(backend: Backend, needs_grad: bool, obstacle: str) -> None:
    """From now on, `choose` passes over these kernels, as if there were none for `obstacle`."""
    _ruled_out[backend.name, needs_grad] = obstacle


def choose(
    settings: Settings,
    device: Device,
    dtype: "torch.dtype | None" = None,
    needs_grad: bool = False,
    beside_torch: bool = True,
) -> Backend:
    """The backend to use. What was asked for by name runs or raises.

    On a GPU, a 16-bit `dtype` selects its own kernels in place of float32's, if there are any.
    """
    if settings.backend == "reference":
        return _reference(device, "The reference was asked for.")
    precision, kind = settings.precision, _type_of(device)
    if kind == "cuda" and precision == "fp32" and (own := _SIXTEEN_BITS.get(str(dtype))):
        precision = precision if gpu_obstacle(device, own) else own
    if needs_grad and kind == "cpu" and precision != "fp32":
        obstacle = "gradients of the biLM"
    elif needs_grad and _in_forward_mode():
        obstacle = "forward-mode derivatives"
    elif str(dtype) == "torch.float64":
        obstacle = "float64"
    elif _DEVICE_TYPES.get(settings.backend, kind) != kind:
        obstacle = f"{kind} devices"
    elif not (found := available(device, precision, beside_torch)):
        could_run = kind == "cuda" and precision in GPU_PRECISIONS
        obstacle = (could_run and gpu_obstacle(device, precision)) or f"{kind} devices"
    elif not (obstacle := _ruled_out.get((found[0].name, needs_grad), "")):
        return found[0]
    if settings.backend != "auto" or settings.precision != "fp32":
        raise RuntimeError(
            f"backend={settings.backend!r} with precision={settings.precision!r} has no kernels "
            f"for {obstacle}. {_advice(settings, kind)}"
        )
    _warn_once(obstacle)
    return _reference(device, f"There are no kernels for {obstacle}.")


def _reference(device: Device, reason: str) -> Backend:
    from .reference import ReferenceBackend

    return ReferenceBackend(device, reason)


def _warn_once(obstacle: str) -> None:
    """The warning names no argument, since most commands have no flag for the backend."""
    kind = obstacle.partition(" (")[0]  # a compiler's own words differ from kernel to kernel
    if kind not in _warned:
        _warned.add(kind)
        warnings.warn(
            f"flash-elmo has no kernels for {obstacle}, so the slower plain torch reference runs.",
            stacklevel=3,
        )


def _type_of(device: Device) -> str:
    return str(device).partition(":")[0]


def _in_forward_mode() -> bool:
    from ..tensors import in_forward_mode

    return in_forward_mode()


def _advice(settings: Settings, kind: str) -> str:
    """What to do instead. It names only the settings that must change."""
    if kind == "cpu" and settings.backend != "triton" and settings.precision not in CPU_PRECISIONS:
        choices = " or ".join(f'"{name}"' for name in CPU_PRECISIONS)
        return f"It is for GPUs. On a CPU, use precision={choices}."
    safe = {"backend": "auto", "precision": "fp32"}
    changes = [f'{name}="{x}"' for name, x in safe.items() if getattr(settings, name) != x]
    return f"Use {' with '.join(changes)}."


def placed(weights: T, device: Device) -> T:
    """As arrays for the CPU, and as tensors for any other device."""
    if _type_of(device) == "cpu":
        return map_tensors(to_numpy, weights)
    from ..tensors import as_tensors

    return as_tensors(weights, device)


def usable_device(name: "str | torch.device") -> "torch.device":
    import torch

    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"The device {str(name)!r} cannot be used here: {cause}") from None
