"""The calls into CUDA, against a model of what torch's source does with them."""

from contextlib import nullcontext

import pytest
import torch
from torch.torch_version import TorchVersion

cuda = pytest.importorskip("flash_elmo.backends.triton.cuda", exc_type=ImportError)


@pytest.fixture
def old_graph(monkeypatch):
    """Torch 2.10's graphs all write one seed, which the first to be registered allocates."""
    seeds = []

    class Graph:
        def register_generator_state(self, _):
            seeds[:] = seeds or [torch.zeros(1)]

        def capture_begin(self, capture_error_mode="global"):
            self.register_generator_state(None)
            self.replay()

        def capture_end(self):
            pass

        def replay(self):
            seeds[0].fill_(1)

    monkeypatch.setattr(torch, "__version__", TorchVersion("2.10.0"))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "default_generators", [None])
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    for name in ("Stream", "stream", "device"):
        monkeypatch.setattr(torch.cuda, name, nullcontext)
    return Graph


def test_capture_after_the_users_graph_from_inference_mode(old_graph):
    with torch.inference_mode():
        old_graph().capture_begin()
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        old_graph().capture_begin()
    launched = []
    cuda.Gpu(torch.device("cuda", 0)).capture(lambda: launched.append(1))()
    assert launched == [1]


def test_the_user_can_capture_after_our_graph_from_inference_mode(old_graph):
    with torch.inference_mode():
        cuda.Gpu(torch.device("cuda", 0)).capture(lambda: None)
    old_graph().capture_begin()


@pytest.mark.parametrize("setting, wanted", [("ieee", "fp32"), ("none", "fp32"), ("tf32", "tf32")])
def test_cublas_runs_only_at_the_precision_that_torch_gives_it(set_matmul, setting, wanted):
    set_matmul(setting)
    gpu = cuda.Gpu(torch.device("cuda", 0))
    assert [name for name in ("fp32", "tf32") if gpu.cublas_gives(name)] == [wanted]
