"""Compile what the Triton backend launches, for a GPU that is not here, and describe it as JSON.

    python -m tests.backends.triton.compile_kernels 90 fp32 fp16 [--training] [--candidates]

This needs a process of its own, since the tests' process has Triton's interpreter switched on.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import triton
from flash_elmo.kernels import tiles
from triton.backends.compiler import GPUTarget

from flash_elmo.backends.triton import TritonBackend
from flash_elmo.backends.triton.cuda import Gpu
from flash_elmo.characters import word_ids
from flash_elmo.checkpoints import seeded
from flash_elmo.checks import full_check
from flash_elmo.engine.sentences import Sentences
from flash_elmo.tensors import as_tensors
from flash_elmo.weights import map_tensors

CUOBJDUMP = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
# Blackwell's instruction names only a kind, which is f16 for both of the 16-bit formats.
TENSOR_CORE_INPUT = re.compile(r"mma\S*(?:\.f32\.|\.kind::)(tf32|f16|bf16)")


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

    def cublas_gives(self, precision):
        return False

    def capture(self, launches):
        return lambda: None  # each of its kernels has been launched before

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0


def launch_other_models_and_batches(backend, training):
    for shape in (seeded.Shape(1, 1, 1, 1, ((1, 1),)), seeded.Shape(512, 16, 1, 16, ((7, 64),))):
        weights = as_tensors(seeded.checkpoint(shape).weights())
        encoder, stack = map_tensors(lambda x: x.requires_grad_(training), weights)
        encoder = encoder._replace(conv=encoder.conv._replace(activation="tanh"))
        encode = backend.encoder(encoder, needs_grad=training)
        layers = backend.stack(stack._replace(skip_connections=False), needs_grad=training)
        for rows, length, characters in [(1, 1, 7), (16, 16, 16), (3, 33, 50), (300, 2, 50)]:
            vectors = encode(word_ids(["a"] * rows, characters))
            sentences = Sentences(np.arange(rows).repeat(length), np.full(rows, length))
            out, _ = layers.run(vectors, sentences, layers.zero)
            if training:
                out.sum().backward()


def launch_first_use_check(backend, training):
    """Nothing runs here, so `error_of` would stop at its first model."""
    for shape in (seeded.ODD, full_check._DEEP):
        (full_check._gradient_error if training else full_check._error)(backend, shape)


def describe(binary, constants):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        command = [CUOBJDUMP, "--dump-resource-usage", file.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    ptx = binary.asm["ptx"]
    return {
        "kernel": binary.name,
        "constants": constants,
        "shared": binary.metadata.shared + int(usage["SHARED"]),
        "registers": int(usage["REG"]),
        "spilled": int(usage["STACK"]) + int(usage["LOCAL"]),
        "tensor_core_inputs": sorted(set(TENSOR_CORE_INPUT.findall(ptx))),
        "copies_16_bytes_ahead": "cp.async.cg" in ptx,
    }


def report(capability, precision, training, candidates):
    gpu, uses = CompilingGpu(capability), [False, True][: 1 + training]
    triton.runtime.driver.set_active(gpu)
    backend = TritonBackend(gpu, precision, tiles.untuned(precision, divmod(capability, 10)))
    for use in uses:
        launch_first_use_check(backend, use)
    checked = set(gpu.binaries)
    for use in uses:
        launch_other_models_and_batches(backend, use)
    untuned, every = set(gpu.binaries), tiles.candidates(precision, divmod(capability, 10))
    for n in range(1, max(map(len, every.values())) if candidates else 0):
        backend = TritonBackend(gpu, precision, {k: x[n % len(x)] for k, x in every.items()})
        for use in uses:
            launch_other_models_and_batches(backend, use)
    return [
        {"precision": precision, "untuned": key in untuned, "self_checked": key in checked}
        | describe(*found)
        for key, found in gpu.binaries.items()
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("capability", type=int)
    parser.add_argument("precisions", nargs="+")
    parser.add_argument("--training", action="store_true", help="also the kernels for gradients")
    parser.add_argument("--candidates", action="store_true", help="also what `tune` may choose")
    args = parser.parse_args()
    torch.set_num_threads(1)
    options = args.training, args.candidates
    rows = [row for name in args.precisions for row in report(args.capability, name, *options)]
    json.dump({"triton": triton.__version__, "binaries": rows}, sys.stdout)
