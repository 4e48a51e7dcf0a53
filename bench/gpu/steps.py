"""Runs one step in a process of its own, since a CUDA fault ruins the process that meets it."""

import sys
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    name, device, folder, *text = sys.argv[1:]
    # The rehearsal must not lean on what a bare GPU machine lacks.
    sys.modules.update(dict.fromkeys(["flash_elmo._native", "pooch"]))
    from .setting import Setting

    setting = Setting(device, Path(folder), Path(text[0]) if text else None)
    stand_in = nullcontext
    if setting.rehearsal:
        from .interpreted import in_place_of_cuda as stand_in
    modules = {"prepare": "setting"} | dict.fromkeys(["parity", "gradients", "sanitizer"], "parity")
    module = modules.get(name, "benchmark")
    with stand_in():
        sys.exit(getattr(import_module(f"bench.gpu.{module}"), name)(setting))
