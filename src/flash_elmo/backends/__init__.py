"""Chooses the kernels for a device."""

import warnings
from dataclasses import dataclass

import torch

from . import cpu
from .base import Backend

BACKENDS = ("auto", "cpu", "reference")
PRECISIONS = cpu.PRECISIONS
_warned: set[str] = set()


@dataclass(frozen=True)
class Settings:
    """How the user asked for a model to run. Pickles hold this, so new fields need defaults."""

    precision: str = "fp32"
    backend: str = "auto"
    cache_mb: float = 256

    def __post_init__(self) -> None:
        for name, choices in (("precision", PRECISIONS), ("backend", BACKENDS)):
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
        if self.backend == "reference" and self.precision != "fp32":
            raise ValueError(f"The reference backend has no {self.precision} precision.")
        if not isinstance(self.cache_mb, int | float) or not 0 <= self.cache_mb < float("inf"):
            raise ValueError(f"cache_mb must be a number from 0, not {self.cache_mb!r}.")


def available(device: torch.device, precision: str) -> list[Backend]:
    """Every set of kernels for this device, fastest first."""
    if device.type == "cpu":
        return [cpu.CpuBackend(target, precision) for target in cpu.targets()]
    return []


def choose(
    settings: Settings, device: torch.device, dtype: torch.dtype, needs_grad: bool
) -> Backend | None:
    """The kernels to use, or None for the reference. What was asked for by name runs or raises."""
    if settings.backend == "reference":
        return None
    if needs_grad:
        obstacle = "gradients of the biLM"
    elif dtype == torch.float64:
        obstacle = "float64"
    elif found := available(device, settings.precision):
        return found[0]
    else:
        obstacle = f"{device.type} devices"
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


def usable_device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"The device {str(name)!r} cannot be used here: {cause}") from None
