"""Compile what the Triton backend launches, for GPUs that are not here, and describe it as JSON.

    python -m tests.backends.triton.compile_kernels [--training] 80 90

This needs a process of its own, since the tests' process has Triton's interpreter switched on.
"""

import json
import re
import subprocess
import sys
import tempfile

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from flash_elmo.backends import GPU_PRECISIONS
from flash_elmo.backends.triton import TritonBackend
from flash_elmo.backends.triton.cuda import Gpu
from flash_elmo.characters import word_ids
from flash_elmo.checkpoints import seeded
from flash_elmo.engine.encoder import KernelEncoder
from flash_elmo.engine.kernel_stack import KernelStack
from flash_elmo.engine.self_check import _error, _gradient_error
from flash_elmo.engine.sentences import Sentences
from flash_elmo.engine.trainable import TrainableEncoder, TrainableStack
from flash_elmo.weights import map_tensors


class CompilingGpu(Gpu):
    """Also Triton's driver, so that Triton itself specialises each launch on its arguments."""

    def __init__(self, capability):
        super().__init__(torch.device("cpu"))
        self.capability, self.binaries = capability, {}

    def launch(self, kernel, grid, *arguments, **constants):
        binary = kernel.warmup(*arguments, grid=grid, **constants)
        self.binaries[binary.hash] = binary, constants

    def upload(self, tensor):
        return tensor.clone(memory_format=torch.contiguous_format)

    def stream(self):
        return 0

    def wait(self):
        pass

    def capture(self, launches):
        launches()
        return lambda: None

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0


def launch_other_models_and_batches(backend, training):
    kinds = (TrainableEncoder, TrainableStack) if training else (KernelEncoder, KernelStack)
    for shape in (seeded.Shape(1, 1, 1, 1, ((1, 1),)), seeded.Shape(256, 128, 1, 16, ((7, 64),))):
        weights = seeded.checkpoint(shape).weights()
        encoder, stack = map_tensors(lambda x: x.requires_grad_(training), weights)
        encoder = encoder._replace(conv=encoder.conv._replace(activation="tanh"))
        encode = kinds[0](backend, encoder)
        layers = kinds[1](backend, stack._replace(skip_connections=False))
        for rows, length, characters in [(1, 1, 7), (16, 16, 16), (3, 33, 50), (300, 2, 50)]:
            vectors = encode(word_ids(["a"] * rows, characters))
            sentences = Sentences(np.arange(rows).repeat(length), np.full(rows, length))
            out, _ = layers.run(vectors, sentences, layers.zero)
            if training:
                out.sum().backward()


def describe(binary, constants):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    ptx = binary.asm["ptx"]
    return {
        "kernel": binary.name,
        "rows": constants["ROWS"],
        "shared": binary.metadata.shared + int(usage["SHARED"]),
        "registers": int(usage["REG"]),
        "spilled": int(usage["STACK"]) + int(usage["LOCAL"]),
        "tensor_core_inputs": sorted(set(re.findall(r"mma\S*\.f32\.(tf32|f16|bf16)", ptx))),
        "copies_16_bytes_ahead": "cp.async.cg" in ptx,
    }


def report(capability, precision, training):
    gpu = CompilingGpu(capability)
    triton.runtime.driver.set_active(gpu)
    backend = TritonBackend(gpu, precision)
    (_gradient_error if training else _error)(backend)
    checked = set(gpu.binaries)
    launch_other_models_and_batches(backend, training)
    return [
        {"capability": capability, "precision": precision, "self_checked": key in checked}
        | describe(*found)
        for key, found in gpu.binaries.items()
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    training, chips = "--training" in sys.argv, map(int, filter(str.isdigit, sys.argv))
    rows = [row for c in chips for p in GPU_PRECISIONS for row in report(c, p, training)]
    json.dump({"triton": triton.__version__, "binaries": rows}, sys.stdout)
