"""How much arithmetic a text needs, and how fast this machine can multiply matrices at best."""

import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np

from ... import threads
from .. import measure
from .contenders import Batch

_ROWS, _INPUTS, _OUTPUTS = 1024, 2048, 4096
_ROUNDS = 5


def needed_flops(info: dict[str, Any], calls: list[Batch]) -> int:
    """The operations in the products, two for a multiply-add, for a model with this `info`.

    Each distinct word counts once, and so does each step that a call's sentences share. Padding
    and the sentence marks do not count.
    """
    lstm_layers, width, cells = info["layers"] - 1, info["width"] // 2, info["cells"]
    channels = sum(count for _, count in info["filters"])
    window = info["character_size"] * sum(span * count for span, count in info["filters"])
    gates = width * 4 * cells
    # The first layer's input products depend on the word alone, in both directions.
    per_word = info["highways"] * 2 * channels**2 + channels * width + 2 * gates
    per_step = (lstm_layers - 1) * gates + lstm_layers * (gates + cells * width)

    words = set(chain.from_iterable(chain(*calls)))
    windows = sum(min(len(word.encode()) + 2, info["max_characters"]) for word in words)
    steps = sum(
        _distinct_prefixes(batch) + _distinct_prefixes([sentence[::-1] for sentence in batch])
        for batch in calls
    )
    return 2 * (len(words) * per_word + windows * window + steps * per_step)


def _distinct_prefixes(sentences: Batch) -> int:
    numbers: dict[tuple[int, str], int] = {}
    for sentence in sentences:
        prefix = -1
        for token in sentence:
            prefix = numbers.setdefault((prefix, token), len(numbers))
    return len(numbers)


class BareProduct:
    """One large float32 product, in each library that is installed.

    No one library is best everywhere: on AMD's Zen 5, `torch.mm` has half of oneDNN's rate.
    """

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self._x = rng.random((_ROWS, _INPUTS), np.float32)
        self._weight = rng.random((_INPUTS, _OUTPUTS), np.float32)
        self._out = np.zeros((_ROWS, _OUTPUTS), np.float32)

    def rates(self) -> dict[str, float]:
        """Each library's GFLOP/s, as the median of several products."""
        rates = {}
        for library, product in self._products():
            seconds = statistics.median(timeit.repeat(product, number=1, repeat=_ROUNDS))
            rates[library] = 2 * _ROWS * _INPUTS * _OUTPUTS / seconds / 1e9
            measure.wait_for_idle_cores()
        return rates

    def _products(self) -> Iterator[tuple[str, Callable[[], object]]]:
        yield "NumPy", partial(np.matmul, self._x, self._weight, out=self._out)
        if find_spec("torch"):
            yield from self._in_torch()
        if find_spec("onnx") and find_spec("onnxruntime"):
            yield "ONNX Runtime", self._in_onnx_runtime()

    def _in_torch(self) -> Iterator[tuple[str, Callable[[], object]]]:
        import torch

        x, weight, out = map(torch.from_numpy, (self._x, self._weight, self._out))
        yield "torch.mm", partial(torch.mm, x, weight, out=out)
        if torch.backends.mkldnn.is_available():
            # These are the operators that `torch.compile` uses on a frozen model's weights.
            onednn = torch.ops.mkldnn
            packed = onednn._reorder_linear_weight(weight.T.contiguous(), _ROWS)  # noqa: SLF001
            yield "oneDNN", partial(onednn._linear_pointwise, x, packed, None, "none", [], "")  # noqa: SLF001

    def _in_onnx_runtime(self) -> Callable[[], object]:
        import onnx
        import onnxruntime

        model = onnx.parser.parse_model(
            f"""<ir_version: 8, opset_import: ["" : 17]>
            graph (float[{_ROWS}, {_INPUTS}] x) => (float[{_ROWS}, {_OUTPUTS}] y) {{
                y = MatMul(x, weight)
            }}"""
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(self._weight, "weight"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads.count()
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return partial(session.run, ["y"], {"x": self._x})
