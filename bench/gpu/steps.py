"""Runs one step in a process of its own, since a CUDA fault ruins the process that meets it."""

import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import torch

_MODULES = {
    "parity": ["parity", "gradients", "sanitizer"],
    "benchmark": ["timing", "bench", "training", "profile", "tune"],
    "cores": ["build", "cores", "workers"],
}


def run(step: str, mode: str, folder: str, text: str = "") -> int | str | None:
    """The exit status, or a message that says why the step failed."""
    name, *arguments = step.split("-")
    (module,) = (module for module, names in _MODULES.items() if name in names)
    needs_gpu, rehearsal = module != "cores", mode == "rehearsal"
    print(f"Python {sys.version.split()[0]}, torch {torch.__version__}")
    if rehearsal:
        print("This is a rehearsal on the CPU, so its timings mean nothing.")
    elif needs_gpu and not torch.cuda.is_available():
        return "This torch sees no GPU. With --rehearse the check runs without one."
    elif needs_gpu:
        print(torch.cuda.get_device_properties(0), "cuDNN", torch.backends.cudnn.version())
    if needs_gpu:
        print("Triton", import_module("triton").__version__)
        sys.modules.update(dict.fromkeys(["flash_elmo._native", "psutil"]))  # which it may lack
    from .setting import Setting

    setting = Setting(rehearsal, Path(folder), Path(text) if text else None)
    with ExitStack() as patches:
        if rehearsal:
            from . import interpreted

            patches.enter_context(interpreted.little_work())
            if needs_gpu:
                patches.enter_context(interpreted.in_place_of_cuda())
        return getattr(import_module(f"bench.gpu.{module}"), name)(setting, *arguments)


if __name__ == "__main__":
    sys.exit(run(*sys.argv[1:]))
