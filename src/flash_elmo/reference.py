"""ELMo in plain torch, in any dtype. This file defines what the kernels must compute."""

import torch
from torch import Tensor

from .weights import (
    CharConvWeights,
    EncoderWeights,
    HighwayWeights,
    LinearWeights,
    LstmWeights,
    StackWeights,
)

State = tuple[Tensor, Tensor]  # h and c
ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh}


def char_conv(ids: Tensor, conv: CharConvWeights) -> Tensor:
    """Each filter's strongest response anywhere in a word. ids: (words, characters)."""
    characters = torch.embedding(conv.embedding, ids).transpose(1, 2)
    responses = [
        torch.conv1d(characters, weight.permute(2, 1, 0), bias).max(dim=2).values
        for weight, bias in conv.filters
    ]
    return ACTIVATIONS[conv.activation](torch.cat(responses, dim=1))


def highway(x: Tensor, layer: HighwayWeights) -> Tensor:
    """Blend each word's vector with a transform of it. x: (words, channels)."""
    carry = torch.sigmoid(x @ layer.carry + layer.carry_bias)
    return carry * x + (1 - carry) * torch.relu(x @ layer.transform + layer.transform_bias)


def linear(x: Tensor, layer: LinearWeights) -> Tensor:
    return x @ layer.weight + layer.bias


def with_word_embedding(x: Tensor, ids: Tensor, table: Tensor | None) -> Tensor:
    """Some models also look up the whole word, by an id that follows its characters."""
    return x if table is None else torch.cat([table[ids[:, -1]], x], dim=1)


def word_vectors(ids: Tensor, encoder: EncoderWeights) -> Tensor:
    """What each word means out of context. ids: (words, characters)."""
    x = char_conv(ids[:, : encoder.max_characters], encoder.conv)
    for layer in encoder.highways:
        x = highway(x, layer)
    return linear(with_word_embedding(x, ids, encoder.word_embedding), encoder.projection)


def lstm_step(x: Tensor, h: Tensor, c: Tensor, cell: LstmWeights) -> State:
    i, f, g, o = (x @ cell.input + h @ cell.recurrent + cell.bias).chunk(4, dim=1)
    c = (f.sigmoid() * c + i.sigmoid() * g.tanh()).clamp(-cell.cell_clip, cell.cell_clip)
    h = o.sigmoid() * c.tanh()
    h = h @ cell.projection if cell.projection.numel() else h
    return h.clamp(-cell.proj_clip, cell.proj_clip), c


def lstm(
    x: Tensor, lengths: Tensor, state: State, cell: LstmWeights, backward: bool
) -> tuple[Tensor, State]:
    """Read each sentence in one direction. x: (tokens, width), the sentences end to end."""
    h, c = state
    sizes, rows, places, back = _steps(lengths, backward, x.device)
    outputs = [x[:0]]
    for x_t, running in zip(x[places].split(sizes), rows.split(sizes), strict=True):
        h_t, c_t = lstm_step(x_t, h[running], c[running], cell)
        h = h.index_put((running,), h_t.to(h.dtype))
        c = c.index_put((running,), c_t.to(c.dtype))
        outputs.append(h_t)
    return torch.cat(outputs)[back], (h, c)


def _steps(
    lengths: Tensor, backward: bool, device: torch.device
) -> tuple[list[int], Tensor, Tensor, Tensor]:
    """How many sentences take each step, which they are, their tokens' places, and the way back.

    This is worked out on the host, so that no step waits for a GPU.
    """
    lengths = lengths.cpu()
    ends, longest = lengths.cumsum(0), max(lengths.tolist(), default=0)
    t, rows = torch.where(torch.arange(longest, device="cpu")[:, None] < lengths)
    places = ends[rows] - 1 - t if backward else (ends - lengths)[rows] + t
    rows, places, back = torch.stack([rows, places, places.argsort()]).to(device)
    return t.bincount().tolist(), rows, places, back


def bilm(x: Tensor, lengths: Tensor, state: State, stack: StackWeights) -> tuple[Tensor, State]:
    """Every layer's vectors, (1 + layers, tokens, 2 * width), from the word vectors x.

    The state is (layers, sentences, 2 * size). Forward is the first half throughout.
    """
    below, layers, states = [x, x], [torch.cat([x, x], dim=1)], []
    for depth, cells in enumerate(stack.layers):
        h, c = (list(part[depth].chunk(2, dim=1)) for part in state)
        for d, cell in enumerate(cells):
            y, (h[d], c[d]) = lstm(below[d], lengths, (h[d], c[d]), cell, backward=d == 1)
            below[d] = y + below[d] if depth > 0 and stack.skip_connections else y
        layers.append(torch.cat(below, dim=1))
        states.append((torch.cat(h, dim=1), torch.cat(c, dim=1)))
    final_h, final_c = zip(*states, strict=True)
    return torch.stack(layers), (torch.stack(final_h), torch.stack(final_c))
