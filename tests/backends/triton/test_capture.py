"""The calls into CUDA, against a model of what torch's source does with them."""

import functools
import itertools
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.torch_version import TorchVersion

cuda = pytest.importorskip("flash_elmo.backends.triton.cuda", exc_type=ImportError)


@pytest.fixture
def streams(monkeypatch):
    """Torch's pool of 32 streams, and the driver, which gives a new handle each time."""
    made, entered, pool = [], [], itertools.cycle(range(1, 33))

    def create(handle, flags):
        made.append(flags)
        handle.contents.value = 1000 + len(made)
        return 0

    monkeypatch.setattr(cuda.ctypes, "CDLL", lambda _: SimpleNamespace(cuStreamCreate=create))
    monkeypatch.setattr(cuda, "_capture_stream", functools.cache(cuda._capture_stream.__wrapped__))
    monkeypatch.setattr(torch.cuda, "Stream", lambda *_: next(pool))
    monkeypatch.setattr(torch.cuda, "ExternalStream", lambda handle, _: handle)
    monkeypatch.setattr(torch.cuda, "stream", lambda x: nullcontext(entered.append(x)))
    return SimpleNamespace(made=made, entered=entered)


@pytest.fixture
def old_graph(monkeypatch, streams):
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
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    return Graph


def test_no_capture_is_on_a_stream_that_torch_could_give_a_user(old_graph, streams):
    for _ in range(40):
        cuda.Gpu(torch.device("cuda", 0)).capture(lambda: None)
    assert set(streams.entered) == {1001}
    assert streams.made == [1]  # one stream, which is non-blocking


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
