"""`mini`

This is what `flash-elmo bench` prints.
"""

from bench.rows import Setting
from bench.sweeps import sweep


def section(setting: Setting) -> str:
    return sweep(setting, "mini")
