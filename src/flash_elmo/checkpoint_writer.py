"""From weights to the published layout: the inverse of checkpoint.py."""

import math
from typing import Any

import torch
from torch import Tensor

from .characters import ALPHABET
from .checkpoint import cell_name
from .weights import Weights


def options_of(weights: Weights) -> dict[str, Any]:
    encoder, cell = weights.encoder, weights.stack.layers[0][0]
    cells, width = cell.projection.shape
    return {
        "lstm": {
            "dim": cells,
            "projection_dim": width,
            "n_layers": len(weights.stack.layers),
            "cell_clip": cell.cell_clip if math.isfinite(cell.cell_clip) else None,
            "proj_clip": cell.proj_clip if math.isfinite(cell.proj_clip) else None,
            "use_skip_connections": weights.stack.skip_connections,
        },
        "char_cnn": {
            "activation": encoder.conv.activation,
            "embedding": {"dim": encoder.conv.embedding.shape[1]},
            "filters": [[len(weight), len(bias)] for weight, bias in encoder.conv.filters],
            "n_highway": len(encoder.highways),
            "n_characters": ALPHABET,
            "max_characters_per_token": encoder.max_characters,
        },
    }


def datasets_of(weights: Weights) -> dict[str, Tensor]:
    encoder = weights.encoder
    out = {"char_embed": encoder.conv.embedding[1:]}
    for k, (weight, bias) in enumerate(encoder.conv.filters):
        out[f"CNN/W_cnn_{k}"], out[f"CNN/b_cnn_{k}"] = weight[None], bias
    for k, layer in enumerate(encoder.highways):
        name = f"CNN_high_{k}"
        out[f"{name}/W_transform"], out[f"{name}/b_transform"] = layer[:2]
        out[f"{name}/W_carry"], out[f"{name}/b_carry"] = -layer.carry, -layer.carry_bias
    out["CNN_proj/W_proj"], out["CNN_proj/b_proj"] = encoder.projection
    for depth, cells in enumerate(weights.stack.layers):
        for direction, cell in enumerate(cells):
            name = cell_name(direction, depth)
            i, f, g, o = torch.cat([cell.input, cell.recurrent]).chunk(4, dim=1)
            out[f"{name}/W_0"] = torch.cat([i, g, f, o], dim=1)
            i, f, g, o = cell.bias.chunk(4)
            out[f"{name}/B"] = torch.cat([i, g, f - 1, o])
            out[f"{name}/W_P_0"] = cell.projection
    return out
