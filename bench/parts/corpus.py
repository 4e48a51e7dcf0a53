"""Long inputs

A longer text repeats more of its words, and so runs faster than the sample that the rivals have
time for. Each figure is for one call of `embed` at the published size, with an empty word cache.
The proteins are 11 random sequences of 100 to 900 residues.
"""

import random
from collections.abc import Iterator
from functools import partial

from bench.rows import Row, Setting, seconds
from flash_elmo import load

_RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
_PROTEIN_LENGTHS = 100, 130, 170, 210, 250, 300, 350, 420, 500, 650, 900


def rows(setting: Setting) -> Iterator[Row]:
    rng = random.Random(0)
    proteins = [rng.choices(_RESIDUES, k=length) for length in _PROTEIN_LENGTHS]
    for precision in "fp32", "int16", "int8":
        model = load(setting.original, precision=precision)
        for name, whole in ("the whole text", setting.text), ("proteins", proteins):
            text = whole[:2] if setting.quick else whole
            model.clear_cache()
            speed = sum(map(len, text)) / seconds(partial(model.embed, text))
            yield Row(f"tokens a second on {name}, in {precision}", [speed], ",.0f")
