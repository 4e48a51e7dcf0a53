"""Every configuration that may run. Of each kernel's candidates, the first runs until
`flash-elmo tune` has found a faster one. Tuning unasked would cost seconds for each shape.

The bounds are 255 registers a thread, and the 99 KiB of shared memory a block on sm_86, sm_89 and
sm_120. On sm_75, which runs only fp32, it is 64 KiB.
"""

from typing import Any, NamedTuple

PADDING = 64  # COLUMNS and DEPTH divide this
FEW_ROWS, MANY_ROWS = 16, 64  # a step runs the few, or a multiple of the many
LEAST_TURNS = 5  # of a share's loop: one more than the deepest pipeline has stages


class Tile(NamedTuple):
    """One block computes ROWS by COLUMNS results, DEPTH terms at a time."""

    ROWS: int
    COLUMNS: int
    DEPTH: int
    num_warps: int
    num_stages: int
    splits: int = 1  # the most shares into which the depth is cut
    tf32x3: bool = False  # float32 on tensor cores
    cublas: bool = False  # in place of this tile, whenever torch's settings give the same precision

    def constants(self, precision: str | None = None) -> dict[str, Any]:
        """The keywords of a launch. Triton's default for fusion depends on its version."""
        found = dict(zip(self._fields[:5], self, strict=False), enable_fp_fusion=True)
        if precision is None:
            return found
        return found | {"PRECISION": "tf32x3" if self.tf32x3 else precision}

    def cut(self, depth: int) -> tuple[int, int]:
        """How many shares this depth is cut into, and the turns in each."""
        turns = max(-(-depth // (self.DEPTH * self.splits)), LEAST_TURNS)
        return -(-depth // (self.DEPTH * turns)), turns

    def __str__(self) -> str:
        if self.cublas:
            return "cuBLAS"
        text = f"{self.ROWS}x{self.COLUMNS}x{self.DEPTH}, {self.num_warps} warps"
        text += f", {self.num_stages} stages" + f", {self.splits} splits" * (self.splits > 1)
        return text + ", tf32x3" * self.tf32x3


Tiles = dict[str, Tile]
Candidates = dict[str, list[Tile]]

SUM = Tile(8, 64, 16, 4, 1)  # its DEPTH bounds every tile's splits


def _split(tile: Tile, *splits: int) -> list[Tile]:
    """One binary serves them all."""
    return [tile._replace(splits=count) for count in splits]


# A step of few rows waits on its weights, so narrow tiles and splits spread them over the whole
# chip. At the published size, the first candidates make 256 blocks for a step of up to 64 rows.
_HALF = {
    "char_conv": [Tile(32, 64, 16, 4, 2), Tile(64, 64, 16, 4, 2)],
    "highway": [Tile(64, 64, 64, 4, 3), Tile(128, 64, 32, 8, 3)],
    "linear": [Tile(128, 64, 32, 4, 3), Tile(64, 64, 64, 4, 3)],
    "few_cells": [Tile(16, 32, 64, 4, 4), Tile(16, 16, 64, 2, 4)],
    "few_shares": _split(Tile(16, 32, 64, 4, 4), 8, 4, 16, 1),
    "many_cells": [Tile(64, 32, 64, 4, 3), Tile(32, 32, 64, 4, 3)],
    "many_shares": _split(Tile(64, 32, 64, 4, 4), 8, 4, 2, 1),
}
_TF32 = {
    "char_conv": [Tile(32, 64, 16, 4, 2), Tile(64, 64, 16, 4, 2)],
    "highway": [Tile(64, 64, 32, 4, 3), Tile(128, 64, 32, 8, 3)],
    "linear": [Tile(64, 64, 32, 4, 3), Tile(128, 64, 32, 4, 3)],
    "few_cells": [Tile(16, 32, 32, 4, 4), Tile(16, 16, 64, 2, 3)],
    "few_shares": _split(Tile(16, 32, 64, 4, 4), 8, 4, 16, 1),
    "many_cells": [Tile(64, 32, 32, 4, 3), Tile(32, 32, 32, 4, 3)],
    "many_shares": _split(Tile(64, 32, 64, 4, 3), 8, 4, 2, 1),
}
# Without tensor cores, a thread holds all DEPTH terms of its rows and columns in registers.
_FP32 = {
    "char_conv": [Tile(32, 64, 16, 4, 2)],
    "highway": [Tile(32, 64, 16, 4, 3)],
    "linear": [Tile(64, 64, 16, 4, 3)],
    "few_cells": [Tile(16, 32, 16, 4, 4)],
    "few_shares": _split(Tile(16, 32, 32, 4, 4), 8, 16, 1),
    "many_cells": [Tile(32, 32, 16, 4, 3)],
    "many_shares": _split(Tile(32, 32, 32, 4, 4), 4, 8, 1),
    "few_cells_backward": [Tile(16, 32, 16, 4, 3)],
    "few_shares_backward": _split(Tile(16, 32, 32, 4, 4), 8, 16),
    "many_cells_backward": [Tile(32, 32, 16, 4, 3)],
    "many_shares_backward": _split(Tile(32, 32, 32, 4, 4), 4, 8),
}
_TF32X3 = {
    "char_conv": [Tile(32, 64, 16, 4, 2)],
    "highway": [Tile(64, 32, 32, 4, 3)],
    "linear": [Tile(64, 64, 32, 4, 3), Tile(128, 64, 16, 8, 3)],
    "few_cells": [Tile(16, 32, 32, 4, 4)],
    "few_shares": _split(Tile(16, 32, 64, 4, 4), 8, 16, 1),
    "many_cells": [Tile(64, 32, 16, 4, 3), Tile(32, 32, 32, 4, 3)],
    "many_shares": _split(Tile(64, 32, 32, 4, 4), 8, 4, 1),
    "few_cells_backward": [Tile(16, 32, 32, 4, 3)],
    "few_shares_backward": _split(Tile(16, 32, 64, 4, 4), 8, 16),
    "many_cells_backward": [Tile(32, 32, 16, 4, 3)],
    "many_shares_backward": _split(Tile(64, 32, 32, 4, 4), 8, 4),
}
# Going back, the LSTM of every reduced precision is tf32, which has the range that gradients need.
_TF32_BACKWARD = {
    "few_cells_backward": [Tile(16, 32, 32, 4, 3), Tile(16, 16, 32, 2, 3)],
    "few_shares_backward": _split(Tile(16, 32, 64, 4, 4), 8, 16),
    "many_cells_backward": [Tile(32, 32, 32, 4, 3), Tile(64, 32, 16, 4, 3)],
    "many_shares_backward": _split(Tile(64, 32, 32, 4, 4), 8, 4),
}
_ALWAYS_FP32 = {
    "char_conv_backward": [Tile(32, 32, 16, 4, 2), Tile(16, 64, 16, 4, 2)],
    "highway_backward": [Tile(8, 64, 1, 4, 1), Tile(32, 64, 1, 4, 1)],
}
# The candidate of each precision that spills registers there, and is left out.
_SPILLS_ON_SM_120 = {
    "fp32": ("char_conv", 1),
    "tf32": ("many_cells", 0),
    "fp16": ("highway", 0),
    "bf16": ("highway", 0),
}


def candidates(precision: str, capability: tuple[int, int]) -> Candidates:
    if capability < (8, 0):  # its tensor cores have no tf32
        found = _FP32
    elif precision == "fp32":
        cores = {name: [x._replace(tf32x3=True) for x in own] for name, own in _TF32X3.items()}
        # By their data sheets, the A100, H100 and B200 multiply tf32 at least seven times as fast
        # as float32. On most others it is at most twice, which three products use up.
        first, second = (
            (cores, _FP32) if capability[0] in (9, 10) or capability == (8, 0) else (_FP32, cores)
        )
        found = {name: first[name] + second[name] for name in first}
    else:
        found = (_TF32 if precision == "tf32" else _HALF) | _TF32_BACKWARD
    if capability[0] == 12:
        name, place = _SPILLS_ON_SM_120[precision]
        found = found | {name: found[name][:place] + found[name][place + 1 :]}
    linear = [*found["linear"], found["linear"][0]._replace(cublas=True)]
    return found | {"linear": linear} | _ALWAYS_FP32


def untuned(precision: str, capability: tuple[int, int]) -> Tiles:
    return {name: own[0] for name, own in candidates(precision, capability).items()}
