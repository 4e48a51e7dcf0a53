"""A tiny batch through the real kernels, before they are first trusted on a machine."""

from typing import TYPE_CHECKING, cast

from ..arrays import Device
from ..backends import choose, rule_out
from ..backends.base import Backend, CannotCompile
from ..engine import Engine
from ..settings import Settings
from ..weights import Weights
from . import stored_check
from .tolerance import Error

if TYPE_CHECKING:
    import torch

    from ..backends.cpu.forward import CpuForward

_passed: set[tuple[str, int, bool]] = set()


class WrongKernels(RuntimeError):
    """They disagree with the reference."""


def checked_backend(
    settings: Settings,
    device: Device,
    dtype: "torch.dtype | None" = None,
    needs_grad: bool = False,
    beside_torch: bool = True,
) -> Backend:
    """What `choose` gives, after its first-use check. On a GPU, that compiles every kernel.

    If a GPU's kernels do not compile or are wrong, `choose` is asked again without them. It then
    warns and gives the reference, or raises if the settings ask for those very kernels.
    """
    backend = choose(settings, device, dtype, needs_grad, beside_torch)
    try:
        verify(backend, needs_grad)
    except CannotCompile as error:
        rule_out(backend, needs_grad, f"GPUs for which Triton cannot compile ({error})")
    except WrongKernels as error:
        if backend.kind == "cpu":
            raise
        rule_out(backend, needs_grad, f"GPUs on which they fail their check ({error})")
    else:
        return backend
    return choose(settings, device, dtype, needs_grad, beside_torch)


def open_trainable(parameters: Weights, stateful: bool = False) -> Engine:
    """An engine that reads the parameters anew at each call, and gives them gradients."""
    backend = checked_backend(Settings(), parameters.device(), needs_grad=True)
    return backend.engine(parameters, stateful, needs_grad=True)


def verify(backend: Backend, needs_grad: bool = False) -> None:
    """Raise unless the kernels are right. Each number of threads divides the work differently."""
    key = backend.name, backend.threads(), needs_grad
    if key not in _passed and backend.kind != "reference":
        _require(backend, error_of(backend, needs_grad))
        _passed.add(key)


def verify_softmax(backend: Backend) -> None:
    """The same for the CPU's output layer."""
    _require(backend, stored_check.softmax_error_of(cast("CpuForward", backend)))


def _require(backend: Backend, error: Error) -> None:
    if not error.ok:
        raise WrongKernels(
            f"The {backend.name} kernels disagree with the reference on this machine ({error}). "
            'Please report this. Meanwhile load and Elmo are right with backend="reference", '
            "and torch.nn.LSTM can stand in for ours."
        )


def error_of(backend: Backend, needs_grad: bool = False) -> Error:
    if backend.kind == "cpu" and not needs_grad:
        return stored_check.error_of(cast("CpuForward", backend))
    from . import full_check

    return full_check.error_of(backend, needs_grad)
