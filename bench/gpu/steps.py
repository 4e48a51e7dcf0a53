"""Runs one step in a process of its own, since a CUDA fault ruins the process that meets it."""

import sys
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    step, device, folder, *text = sys.argv[1:]
    name, *arguments = step.split("-")
    modules = dict.fromkeys(["parity", "gradients", "sanitizer"], "parity")
    modules |= {"prepare": "setting", "build": "cores", "cores": "cores"}
    module = modules.get(name, "benchmark")
    # The rehearsal must not lean on what a bare GPU machine lacks.
    absent = ["platformdirs", "pooch", "psutil", "sacremoses"]
    absent += ["flash_elmo._native"] * (module != "cores")
    sys.modules.update(dict.fromkeys(absent))
    from .setting import Setting

    setting = Setting(device, Path(folder), Path(text[0]) if text else None)
    with ExitStack() as patches:
        if setting.rehearsal:
            from . import interpreted

            patches.enter_context(interpreted.little_work())
            if module != "cores":
                patches.enter_context(interpreted.in_place_of_cuda())
        sys.exit(getattr(import_module(f"bench.gpu.{module}"), name)(setting, *arguments))
