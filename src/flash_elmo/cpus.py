"""How many cores the process may use, and how many of them torch would take.

joblib counts them too, but importing it takes longer than embedding a sentence.
"""

import functools
import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# In version 2 and in version 1. Together, each one's files hold the quota and then its period.
_QUOTA_FILES = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]


@functools.cache
def cores() -> int:
    """Those of this process, within its affinity and its container's CPU quota."""
    from . import _native  # which a GPU can do without

    return min([_native.usable_cpus(), *_quota()])


@functools.cache
def torch_default() -> int:
    """What `torch.get_num_threads()` would say in a new process."""
    for name in "MKL_NUM_THREADS", "OMP_NUM_THREADS":
        first = os.environ.get(name, "").partition(",")[0].strip()
        if first.isdecimal() and int(first):
            return int(first)
    import psutil

    return psutil.cpu_count(logical=False) or cores()


def _quota() -> list[int]:
    for names in _QUOTA_FILES:
        with suppress(OSError):
            quota, period = " ".join((_CGROUP / name).read_text() for name in names).split()
            return [math.ceil(int(quota) / int(period))] if quota.isdecimal() else []
    return []
