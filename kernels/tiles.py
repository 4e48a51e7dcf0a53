"""Every configuration that is shipped. A run-time autotuner would cost seconds for each shape.

The bounds are 255 registers a thread, and the 99 KiB of shared memory a block on sm_86 and sm_89.
"""

from typing import NamedTuple

PADDING = 64  # COLUMNS and DEPTH divide this, but for the projection's DEPTH


class Tile(NamedTuple):
    """One block computes ROWS by COLUMNS results, DEPTH terms at a time."""

    ROWS: int
    COLUMNS: int
    DEPTH: int
    num_warps: int
    num_stages: int
    enable_fp_fusion: bool = True  # Triton's default depends on its version


class StepTiles(NamedTuple):
    """The two have the same ROWS."""

    cells: Tile
    projection: Tile


class Tiles(NamedTuple):
    char_conv: Tile
    highway: Tile
    linear: Tile
    few_rows: StepTiles
    many_rows: StepTiles


# A step of few rows waits on its weights, so narrow tiles spread them over many multiprocessors.
_HALF = Tiles(
    char_conv=Tile(32, 64, 16, 4, 2),
    highway=Tile(64, 64, 64, 4, 3),
    linear=Tile(128, 64, 32, 4, 3),
    few_rows=StepTiles(Tile(16, 32, 64, 4, 4), Tile(16, 16, 256, 2, 4)),
    many_rows=StepTiles(Tile(64, 32, 64, 4, 3), Tile(64, 16, 128, 4, 4)),
)
_TF32 = Tiles(
    char_conv=Tile(32, 64, 16, 4, 2),
    highway=Tile(64, 64, 32, 4, 3),
    linear=Tile(64, 64, 32, 4, 3),
    few_rows=StepTiles(Tile(16, 32, 32, 4, 4), Tile(16, 16, 128, 2, 4)),
    many_rows=StepTiles(Tile(64, 32, 32, 4, 3), Tile(64, 16, 64, 4, 4)),
)
# Without tensor cores, a thread holds all DEPTH terms of its rows and columns in registers.
_FP32 = Tiles(
    char_conv=Tile(32, 64, 16, 4, 2),
    highway=Tile(32, 64, 16, 4, 3),
    linear=Tile(64, 64, 16, 4, 3),
    few_rows=StepTiles(Tile(16, 32, 16, 4, 4), Tile(16, 16, 64, 4, 4)),
    many_rows=StepTiles(Tile(32, 32, 16, 4, 3), Tile(32, 16, 32, 4, 4)),
)
TILES = {"fp32": _FP32, "tf32": _TF32, "fp16": _HALF, "bf16": _HALF}

# Going back, the convolution is float32. So is the LSTM for fp32, and otherwise it is tf32, which
# has the range that gradients need.
CHAR_CONV_BACKWARD = Tile(32, 32, 16, 4, 2)
HIGHWAY_BACKWARD = Tile(8, 64, 1, 4, 1)
LSTM_BACKWARD = {
    "fp32": (
        StepTiles(Tile(16, 32, 16, 4, 3), Tile(16, 16, 64, 4, 4)),
        StepTiles(Tile(32, 32, 16, 4, 3), Tile(32, 16, 32, 4, 4)),
    ),
    "tf32": (
        StepTiles(Tile(16, 32, 32, 4, 3), Tile(16, 16, 128, 2, 4)),
        StepTiles(Tile(64, 32, 16, 4, 3), Tile(64, 16, 64, 4, 4)),
    ),
}
