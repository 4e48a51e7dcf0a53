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
    ends = lengths.cumsum(0)
    outputs, places = [x[:0]], [ends[:0]]
    for t in range(max(lengths.tolist(), default=0)):
        (rows,) = torch.where(t < lengths)
        at = (ends - 1 - t if backward else ends - lengths + t)[rows]
        h_t, c_t = lstm_step(x[at], h[rows], c[rows], cell)
        h, c = h.index_copy(0, rows, h_t.to(h.dtype)), c.index_copy(0, rows, c_t.to(c.dtype))
        outputs.append(h_t)
        places.append(at)
    return torch.cat(outputs)[torch.cat(places).argsort()], (h, c)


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
