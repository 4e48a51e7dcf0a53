"""The biLM as an ONNX graph, for any number of sentences and tokens.

It follows reference.py. ONNX's own LSTM has no projection and clips elsewhere, so each is a Scan.
"""

import math
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper

from ..characters import MARKS, word_ids
from ..weights import EncoderWeights, LstmWeights, Weights, tensors_of

_OPSET, _IR = 17, 8  # ONNX Runtime has read these since 1.13
_MAX_BYTES = 2**31 - 2**24  # of one protobuf message, less room for the graph


class _Graph:
    """`graph.Add(a, b)` adds that operator, and returns the name of its output.

    An input is such a name, or else a constant. A loop's body keeps its own in the outer graph.
    """

    def __init__(self, outer: "_Graph | None" = None) -> None:
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = outer.constants if outer else []
        self._numbers: count[int] = outer._numbers if outer else count()  # noqa: SLF001

    def name(self) -> str:
        return f"elmo_{next(self._numbers)}"

    def __getattr__(self, operator: str) -> Any:
        def add(*inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
            names = [self.name() for _ in range(outputs)]
            given = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            self.nodes.append(helper.make_node(operator, given, names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, self.name()))
        return self.constants[-1].name

    def clip(self, x: str, limit: float) -> str:
        return self.Clip(x, -limit, limit) if math.isfinite(limit) else x

    def affine(self, x: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.Add(self.MatMul(x, weight), bias)


def onnx_model(weights: Weights) -> ModelProto:
    if weights.encoder.lexicon is not None:
        raise ValueError("An ELMoForManyLangs model cannot be exported: it reads no UTF-8 ids.")
    if sum(x.nbytes for x in tensors_of(weights)) > _MAX_BYTES:
        raise ValueError("This model is over 2 GB, which is more than one ONNX file can hold.")
    g, characters = _Graph(), weights.encoder.max_characters
    mask = g.Greater(g.ReduceMax("ids", axes=[2], keepdims=0), 0)
    lengths = g.ReduceSum(g.Cast(mask, to=TensorProto.INT64), [1], keepdims=0)
    ids = _marked(g, lengths, characters)  # (steps, sentences, characters) from here on
    # Each distinct word is encoded once.
    words, _, places = g.Unique(g.Reshape(ids, [-1, characters]), axis=0, outputs=3)
    places = g.Reshape(places, g.Shape(ids, end=2), allowzero=1)
    x = g.Gather(_word_vectors(g, words, weights.encoder), places)

    def turned(x: str) -> str:
        return g.ReverseSequence(x, g.Add(lengths, 2), time_axis=0, batch_axis=1)

    below, layers = [x, turned(x)], [g.Concat(x, x, axis=2)]
    for depth, cells in enumerate(weights.stack.layers):
        for d, cell in enumerate(cells):
            y = _lstm(g, below[d], cell)
            below[d] = g.Add(y, below[d]) if depth and weights.stack.skip_connections else y
        layers.append(g.Concat(below[0], turned(below[1]), axis=2))
    stacked = g.Concat(*(g.Unsqueeze(layer, [0]) for layer in layers), axis=0)
    tokens = g.Transpose(g.Slice(stacked, [1], [-1], [1]), perm=[2, 0, 1, 3])
    kept = g.Cast(g.Unsqueeze(mask, [1, 3]), to=TensorProto.FLOAT)
    g.nodes.append(helper.make_node("Mul", [tokens, kept], ["layers"]))

    depth, width = weights.output_shape()
    graph = helper.make_graph(
        g.nodes,
        "elmo",
        [helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch", "tokens", characters])],
        [_floats("layers", ["batch", depth, "tokens", width])],
        g.constants,
    )
    return helper.make_model(
        graph,
        ir_version=_IR,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="flash-elmo",
        producer_version=version("flash-elmo"),
    )


def _marked(g: _Graph, lengths: str, characters: int) -> str:
    """The ids with <S> before each sentence and </S> after it, and with the steps first."""
    start, end = word_ids(list(MARKS), characters)
    ids = g.Pad(g.Transpose("ids", perm=[1, 0, 2]), [1, 0, 0, 1, 0, 0])
    steps = g.Unsqueeze(g.Range(0, g.Gather(g.Shape(ids), 0), 1), [1, 2])
    ids = g.Where(g.Equal(steps, 0), start, ids)
    return g.Where(g.Equal(steps, g.Unsqueeze(g.Add(lengths, 1), [0, 2])), end, ids)


def _word_vectors(g: _Graph, ids: str, encoder: EncoderWeights) -> str:
    characters = g.Transpose(g.Gather(encoder.conv.embedding, ids), perm=[0, 2, 1])
    responses = [
        g.Flatten(g.GlobalMaxPool(g.Conv(characters, weight.T, bias)))
        for weight, bias in encoder.conv.filters
    ]
    x = getattr(g, encoder.conv.activation.capitalize())(g.Concat(*responses, axis=1))
    for layer in encoder.highways:
        carry = g.Sigmoid(g.affine(x, layer.carry, layer.carry_bias))
        transform = g.Relu(g.affine(x, layer.transform, layer.transform_bias))
        x = g.Add(g.Mul(carry, x), g.Mul(g.Sub(1.0, carry), transform))
    return g.affine(x, *encoder.projection)


def _lstm(g: _Graph, x: str, cell: LstmWeights) -> str:
    """Padding follows each sentence, so what is computed for it changes no token."""
    rows = g.Shape(x, start=1, end=2)
    sizes = reversed(cell.projection.shape)
    h, c = (g.ConstantOfShape(g.Concat(rows, [size], axis=0)) for size in sizes)
    sums = g.affine(x, cell.input, cell.bias)
    return g.Scan(h, c, sums, body=_step(_Graph(g), cell), num_scan_inputs=1, outputs=3)[2]


def _step(g: _Graph, cell: LstmWeights) -> GraphProto:
    inputs = h, c, sums = g.name(), g.name(), g.name()
    i, f, new, o = g.Split(g.Add(sums, g.MatMul(h, cell.recurrent)), axis=1, outputs=4)
    c = g.clip(g.Add(g.Mul(g.Sigmoid(f), c), g.Mul(g.Sigmoid(i), g.Tanh(new))), cell.cell_clip)
    h = g.clip(g.MatMul(g.Mul(g.Sigmoid(o), g.Tanh(c)), cell.projection), cell.proj_clip)
    outputs = h, c, g.Identity(h)
    given, made = ([_floats(name, [None, None]) for name in names] for names in (inputs, outputs))
    return helper.make_graph(g.nodes, g.name(), given, made)


def _floats(name: str, shape: list[Any]) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
