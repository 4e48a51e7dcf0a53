import pytest
import torch


@pytest.fixture
def interpreted(monkeypatch):
    """`bench.gpu.interpreted`, with a record of first-use checks that is the test's own."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("with a GPU, `make gpu-check` takes the stand-in's place")
    from bench.gpu import interpreted

    monkeypatch.setattr("flash_elmo.checks.self_check._passed", set())
    return interpreted


@pytest.fixture
def set_matmul():
    """Sets torch's precision for cuBLAS's float32 products."""
    matmul = torch.backends.cuda.matmul
    if not hasattr(matmul, "fp32_precision"):
        pytest.skip("needs torch 2.9")
    before = matmul.fp32_precision
    yield lambda setting: setattr(matmul, "fp32_precision", setting)
    matmul.fp32_precision = before
