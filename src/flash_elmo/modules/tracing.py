"""What the modules do under torch's tracers.

Which words are distinct, and how sentences are sorted, is worked out on the host from the ids'
values. A trace would freeze that plan, and give the traced batch's vectors for every input.
"""

import functools
import sys
from collections.abc import Callable
from itertools import repeat
from typing import Any, NoReturn, TypeVar, cast

import torch
from torch.overrides import has_torch_function_unary

F = TypeVar("F", bound=Callable[..., Any])
_is_exporting = getattr(torch.compiler, "is_exporting", lambda: False)  # Torch 2.6 lacks this.
# This private function only saves time, so a torch that lacks it is fine.
_dispatch_modes = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 1)


def refuse_export(*_: object, **__: object) -> NoReturn:
    raise RuntimeError(
        "flash-elmo cannot be exported to ONNX, TorchScript, torch.export or torch.fx, because it "
        "plans each batch from the values of its ids. Export the layers after it, with its "
        "vectors as their input, and the biLM with `flash-elmo export`. torch.compile does work."
    )


def _is_recording() -> bool:
    """Whether new tensors are fake, or `make_fx` is recording the operations."""
    if not _dispatch_modes() and not has_torch_function_unary(None):
        return False
    # Importing `make_fx` takes seconds, and it cannot be running unless it is imported already.
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    mode = getattr(proxies, "get_proxy_mode", lambda: None)()
    return mode is not None or type(torch.empty(0, device="cpu")) is not torch.Tensor


def untraced(method: F, instead: Callable[..., Any] = refuse_export) -> F:
    """Make `torch.compile` call the method as it is, and make tracers call `instead`."""

    def checked(*args: Any, **kwargs: Any) -> Any:
        has_proxy = any(map(isinstance, (*args, *kwargs.values()), repeat(torch.fx.Proxy)))
        is_traced = has_proxy or torch.jit.is_tracing() or _is_recording()
        return (instead if is_traced else method)(*args, **kwargs)

    uncompiled = None

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        nonlocal uncompiled
        if _is_exporting():
            return instead(*args, **kwargs)
        # Importing the compiler takes seconds, and until then nothing can be compiling.
        if uncompiled is None and "torch._dynamo" in sys.modules:
            uncompiled = torch.compiler.disable(checked)
        return (uncompiled or checked)(*args, **kwargs)

    return cast(F, wrapper)
