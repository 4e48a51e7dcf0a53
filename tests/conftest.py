import importlib.util

import hypothesis
import pytest
import torch

from bench.peers import allennlp_import
from flash_elmo import seeded
from flash_elmo.backends import cpu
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

CPU_TARGETS = [
    *(pytest.param((cpu.CpuBackend, target), id=target) for target in cpu.targets()),
    *(
        pytest.param(
            (emulated.EmulatedBackend, name), id=f"emulated-{name}", marks=pytest.mark.slow
        )
        for name in emulated.BUILDS
    ),
]


def poisoned(backend):
    """Fill new buffers with NaN, so that an entry which no kernel writes cannot pass."""
    empty = backend.empty
    backend.empty = lambda *shape: empty(*shape).fill_(float("nan"))
    return backend


@pytest.fixture(params=CPU_TARGETS)
def cpu_target(request):
    """Makes one target's backend, given a precision."""
    kind, target = request.param
    return lambda precision: poisoned(kind(target, precision))


@pytest.fixture(params=cpu.PRECISIONS)
def cpu_backend(request, cpu_target):
    return cpu_target(request.param)


@pytest.fixture
def backend(cpu_backend):
    """Every set of kernels, at every precision."""
    return cpu_backend


@pytest.fixture
def set_threads():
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
