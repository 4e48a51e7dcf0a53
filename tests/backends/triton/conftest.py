import pytest
import torch


@pytest.fixture
def interpreted(monkeypatch):
    """`bench.gpu.interpreted`, with a record of first-use checks that is the test's own."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("with a GPU, `make gpu-check` takes the stand-in's place")
    from bench.gpu import interpreted

    monkeypatch.setattr("flash_elmo.engine.self_check._passed", set())
    return interpreted
