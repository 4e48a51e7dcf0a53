"""What every benchmark needs of the machine: its name, idle cores and the peak of memory."""

import platform
import re
import sys
import time
from pathlib import Path

from .. import threads

_IDLE_SECONDS = 0.03  # A process is idle if it uses under a tenth of a core for this long.


def processor() -> str:
    path = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", path.read_text() if path.exists() else "", re.M))
    name = fields.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in fields:  # Virtual machines often hide the rest of the name.
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    return name


def hardware() -> str:
    from ..backends import cpu  # A GPU does without the C++ kernels, so they load only now.

    return f"{processor()}, {cpu.targets()[0]} kernels, {threads.count()} threads"


def wait_for_idle_cores() -> None:
    """A library's threads spin for a while after their work, and would slow the next contender."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(_IDLE_SECONDS)
        if time.process_time() - before < _IDLE_SECONDS / 10:
            return
    raise RuntimeError(
        "Some threads stay busy after their work, and would spoil the timing. "
        "Is OMP_WAIT_POLICY set to active?"
    )


def peak_bytes() -> int:
    """The most memory that this process has held so far."""
    if sys.platform == "linux":  # Here, getrusage's peak starts from that of the parent process.
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
