"""Lookup, every filter, the maximum over positions, the bias and the activation."""

import triton
import triton.language as tl

from .arithmetic import add_product, relu, tanh


@triton.jit(do_not_specialize=["words", "characters", "use_tanh"])
def char_conv(
    ids: tl.tensor,  # (words, characters)
    windows: tl.tensor,  # (words,): later positions only repeat a window of padding
    embedding: tl.tensor,  # (alphabet, size)
    weight: tl.tensor,  # (widest span * size, channels), zero past each channel's own span
    bias: tl.tensor,
    spans: tl.tensor,  # (channels,)
    out: tl.tensor,  # (words, channels)
    saved: tl.tensor,  # None, or for training (words, channels) int32: the strongest position
    words: int,
    characters: int,
    size: int,  # a multiple of DEPTH
    channels: int,
    use_tanh: int,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    rows = tl.program_id(1).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    depths = tl.arange(0, DEPTH)
    present = rows < words
    span = tl.load(spans + columns)
    depth = tl.max(span) * size
    positions = tl.max(tl.load(windows + rows, present, other=0))

    best = tl.full((ROWS, COLUMNS), float("-inf"), tl.float32)
    strongest = tl.zeros((ROWS, COLUMNS), tl.int32)
    for position in range(positions):
        response = tl.zeros((ROWS, COLUMNS), tl.float32)
        for k in range(0, depth, DEPTH):
            at = tl.minimum(position + k // size, characters - 1)
            letters = tl.load(ids + rows * characters + at, present, other=0)
            x = tl.load(embedding + letters[:, None] * size + k % size + depths[None, :])
            w = tl.load(weight + (k + depths)[:, None] * channels + columns[None, :])
            response = add_product(response, x, w, PRECISION)
        fits = position + span <= characters
        if saved is not None:
            strongest = tl.where(fits[None, :] & (response > best), position, strongest)
        best = tl.where(fits[None, :], tl.maximum(best, response), best)

    best += tl.load(bias + columns)[None, :]
    result = tl.where(use_tanh != 0, tanh(best), relu(best))
    places = rows[:, None] * channels + columns[None, :]
    tl.store(out + places, result, present[:, None])
    if saved is not None:
        tl.store(saved + places, strongest, present[:, None])
