"""ONNX Runtime, in float32 or with its dynamic int8 quantisation."""

import functools
import logging
import tempfile
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor

from flash_elmo.backends import cpu


@functools.cache
def _session_options() -> onnxruntime.SessionOptions:
    """One pool for all sessions: a pool each would have their spinning threads fight for cores."""
    onnxruntime.set_global_thread_pool_sizes(torch.get_num_threads(), 1)
    options = onnxruntime.SessionOptions()
    options.use_per_session_threads = False
    options.log_severity_level = 3
    return options


def model_of(text: str, constants: dict[str, Tensor]) -> onnx.ModelProto:
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]> graph ' + text)
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.numpy(), name))
    return model


def session_of(text: str, constants: dict[str, Tensor], int8: bool) -> onnxruntime.InferenceSession:
    model = model_of(text, constants)
    if not int8:
        return onnxruntime.InferenceSession(model.SerializeToString(), _session_options())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "int8.onnx"
        # Without VNNI its byte products saturate unless the weights are held to 7 bits.
        saturates = cpu.targets()[0] in ("avx2", "avx512")
        logging.disable(logging.WARNING)  # advice to fold constants, of which these have none
        quantize_dynamic(model, path, ["MatMul", "LSTM"], per_channel=True, reduce_range=saturates)
        logging.disable(logging.NOTSET)
        return onnxruntime.InferenceSession(path, _session_options())
