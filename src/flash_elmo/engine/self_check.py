"""A tiny batch through the real kernels, before they are first trusted on a machine."""

from ..backends.base import Backend
from . import stored_check
from .tolerance import Error

_passed: set[tuple[str, int, bool]] = set()


def verify(backend: Backend | None, needs_grad: bool = False) -> None:
    """Raise unless the kernels are right. Each number of threads divides the work differently."""
    if backend is None or (key := (backend.name, backend.threads(), needs_grad)) in _passed:
        return
    _require(backend, error_of(backend, needs_grad))
    _passed.add(key)


def verify_softmax(backend: Backend) -> None:
    """The same for the CPU's output layer, which is in float32 at every precision."""
    _require(backend, stored_check.softmax_error_of(backend))


def _require(backend: Backend, error: Error) -> None:
    if not error.ok:
        raise RuntimeError(
            f"The {backend.name} kernels disagree with the reference on this machine ({error}). "
            'Please report this. Meanwhile load and Elmo are right with backend="reference", '
            "and torch.nn.LSTM can stand in for ours."
        )


def error_of(backend: Backend, needs_grad: bool = False) -> Error:
    if backend.threads() and not needs_grad:
        return stored_check.error_of(backend)
    from . import full_check

    return full_check.error_of(backend, needs_grad)
