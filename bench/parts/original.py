"""The published size

This is what `flash-elmo bench --model seeded:original` prints. The README's table comes from it.
"""

from bench.rows import Setting
from bench.sweeps import sweep


def section(setting: Setting) -> str:
    chart = ["--plot", str(setting.page.with_name("speeds.png")), "--force"] if setting.page else []
    return sweep(setting, "seeded:small" if setting.quick else "seeded:original", *chart)
