import copy
import importlib.util
import os
from functools import partial

import hypothesis
import pytest
import torch

from flash_elmo.backends import GPU_PRECISIONS, available, cpu
from flash_elmo.backends.cpu.backward import CpuBackend
from flash_elmo.checkpoints import seeded
from flash_elmo.diagnostics import allennlp_import
from flash_elmo.settings import CPU_PRECISIONS
from tests import varied
from tests.emulated import backend as emulated

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=20,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
varied.install()

CPU_TARGETS = [
    *(pytest.param((CpuBackend, target), id=target) for target in cpu.targets()),
    *(
        pytest.param(
            (emulated.EmulatedBackend, name), id=f"emulated-{name}", marks=pytest.mark.slow
        )
        for name in emulated.BUILDS
    ),
]

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported


@pytest.fixture(autouse=True)
def seeded_torch():
    """Otherwise each process has another seed, and a failure cannot be repeated."""
    torch.default_generator.manual_seed(varied.VARIATION)


def poisoned(backend):
    """Fill new buffers with NaN, so that an entry which no kernel writes cannot pass."""
    empty = backend.empty

    def filled(*shape):
        out = empty(*shape)
        out[...] = float("nan")
        return out

    backend.empty = filled
    return backend


@pytest.fixture(params=CPU_TARGETS)
def cpu_target(request):
    """Makes one target's backend, given a precision."""
    kind, target = request.param
    return lambda precision: poisoned(kind(target, precision))


@pytest.fixture(params=CPU_PRECISIONS)
def cpu_backend(request, cpu_target):
    return cpu_target(request.param)


def triton_backend(precision, coarse):
    """On the GPU if there is one, and otherwise under the interpreter."""
    pytest.importorskip("triton")
    if HAS_GPU:
        return copy.copy(available(torch.device("cuda", 0), precision)[0])
    from bench.gpu import interpreted

    return interpreted.backend(precision, coarse)


def every_backend(cpu_precisions=CPU_PRECISIONS, quick_gpu_precisions=("fp32", "fp16")):
    for case in CPU_TARGETS:
        ((kind, target),) = case.values
        for precision in cpu_precisions:
            make = partial(kind, target, precision)
            yield pytest.param(make, id=f"{case.id}-{precision}", marks=case.marks)
    for precision in quick_gpu_precisions:  # tests/backends/triton checks the others quickly
        yield pytest.param(partial(triton_backend, precision, True), id=f"triton-{precision}")
    for precision in GPU_PRECISIONS:
        shipped = partial(triton_backend, precision, False)
        yield pytest.param(shipped, id=f"triton-shipped-tiles-{precision}", marks=pytest.mark.slow)


@pytest.fixture(params=list(every_backend()))
def backend(request):
    """Every set of kernels, at every precision."""
    return poisoned(request.param())


@pytest.fixture(params=list(every_backend(["fp32"], ["fp32"])))
def trainable(request):
    """Every set of kernels that has backward kernels."""
    return poisoned(request.param())


@pytest.fixture
def set_threads(monkeypatch):
    """These threads are really started, however few the cores."""
    monkeypatch.setattr("flash_elmo.threads.cores", lambda: 1000)
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def odd(tmp_path_factory):
    """The options file and weight file of a small model with awkward sizes."""
    return seeded.write(tmp_path_factory.mktemp("odd"), seeded.ODD)


@pytest.fixture(scope="session")
def odd_folder(odd):
    return odd[0].parent


@pytest.fixture(scope="session")
def allennlp():
    """AllenNLP's own `allennlp.modules.elmo`."""
    if importlib.util.find_spec("allennlp") is None:
        pytest.skip("needs `pip install --no-deps allennlp==2.10.1`")
    return allennlp_import.load()


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """The folder of a model that has learnt the toy language."""
    from tests.training import runs

    folder = tmp_path_factory.mktemp("toy")
    runs.trained(folder / "model", *runs.prepare(folder, runs.toy_language(1800)))
    return folder / "model"
