"""Chooses the kernels for a device."""

import functools
import importlib.util
import os
import shutil
import warnings
from itertools import chain

import torch
from torch.torch_version import TorchVersion

from ..settings import BACKENDS as BACKENDS
from ..settings import GPU_PRECISIONS
from ..settings import PRECISIONS as PRECISIONS
from ..settings import Settings as Settings  # stored pickles name it here
from .base import Backend

INT8_VERSION = 3  # raise this when int8's numbers change, so that no output mixes two kinds
TOO_LARGE_FOR_FP16 = 'The biLM has weights too large for fp16. Use precision="bf16".'
OLDEST_TRITON = "3.2"  # which torch 2.6 brings
_DEVICE_TYPES = {"cpu": "cpu", "triton": "cuda"}
_SIXTEEN_BITS = {torch.float16: "fp16", torch.bfloat16: "bf16"}
_warned: set[str] = set()


def available(device: torch.device, precision: str) -> list[Backend]:
    """Every set of kernels for this device, fastest first. Only that device's are imported."""
    if device.type == "cpu":
        from . import cpu

        targets = cpu.targets() if precision in cpu.PRECISIONS else []
        return [cpu.CpuBackend(target, precision) for target in targets]
    if device.type == "cuda" and precision in GPU_PRECISIONS and not gpu_obstacle(device):
        return [_triton_backend(device, precision)]
    return []


@functools.cache  # it holds the CUDA graphs
def _triton_backend(device: torch.device, precision: str) -> Backend:
    from .triton import TritonBackend, cuda, tuned

    gpu = cuda.Gpu(device)
    return TritonBackend(gpu, precision, tuned.tiles_for(gpu, precision))


@functools.cache
def gpu_obstacle(device: torch.device) -> str | None:
    if torch.version.hip:
        return "AMD GPUs"
    if torch.cuda.get_device_capability(device) < (8, 0):
        return "GPUs before compute capability 8.0"
    if importlib.util.find_spec("triton") is None:
        return "GPUs unless Triton is installed"
    # Triton's cache may hold enough to start without a compiler, and then fail at a later kernel.
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "GPUs unless Triton has a C compiler (install gcc, or set CC)"
    try:
        import triton

        if TorchVersion(triton.__version__) < OLDEST_TRITON:
            return f"GPUs with Triton {triton.__version__}, which is older than {OLDEST_TRITON}"
        triton.runtime.driver.active.get_current_target()  # this builds Triton's own C module
    except Exception as error:  # its kind depends on the cause, and on Triton's version
        return (
            "GPUs where Triton cannot start (it needs a working C compiler, Python's headers and "
            f"libcuda, and raised {type(error).__name__}: {error})"
        )
    return None


def choose(
    settings: Settings, device: torch.device, dtype: torch.dtype, needs_grad: bool
) -> Backend | None:
    """The kernels to use, or None for the reference. What was asked for by name runs or raises.

    On a GPU, a 16-bit `dtype` selects its own kernels in place of the float32 ones.
    """
    if settings.backend == "reference":
        return None
    precision = settings.precision
    if device.type == "cuda" and precision == "fp32":
        precision = _SIXTEEN_BITS.get(dtype, precision)
    if needs_grad and device.type == "cpu" and precision != "fp32":
        obstacle = "gradients of the biLM"
    elif needs_grad and in_forward_mode():
        obstacle = "forward-mode derivatives"
    elif dtype == torch.float64:
        obstacle = "float64"
    elif _DEVICE_TYPES.get(settings.backend, device.type) != device.type:
        obstacle = f"{device.type} devices"
    elif found := available(device, precision):
        return found[0]
    else:
        obstacle = (device.type == "cuda" and gpu_obstacle(device)) or f"{device.type} devices"
    if settings.backend != "auto" or settings.precision != "fp32":
        raise RuntimeError(
            f"backend={settings.backend!r} with precision={settings.precision!r} has no kernels "
            f'for {obstacle}. Use backend="auto" or "reference", with precision="fp32".'
        )
    if obstacle not in _warned:
        _warned.add(obstacle)
        warnings.warn(
            f"flash-elmo has no kernels for {obstacle}, so the slower plain torch reference runs. "
            'Pass backend="reference" to choose it without this warning.',
            stacklevel=2,
        )
    return None


_PROBE = torch.empty(0, device="cpu")


def in_forward_mode() -> bool:
    """Outside a dual level, `unpack_dual` hands a tensor back as it is."""
    return torch.autograd.forward_ad.unpack_dual(_PROBE).primal is not _PROBE


def require_usable(weights: list[torch.Tensor], backend: Backend) -> None:
    """A maximum or a rounding inside a kernel could hide a NaN. This waits for a GPU only once."""
    given = [x.detach() for x in weights]
    rounded = (x.half() for x in given if backend.precision == "fp16" and x.dim() > 1)
    sums = [x.sum(dtype=torch.float32) for x in chain(given, rounded)]
    finite = torch.stack(sums).isfinite().tolist()
    if not all(finite[: len(given)]):
        raise ValueError("The biLM's parameters hold NaN or infinity.")
    if not all(finite):
        raise ValueError(TOO_LARGE_FOR_FP16)


def usable_device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"The device {str(name)!r} cannot be used here: {cause}") from None
