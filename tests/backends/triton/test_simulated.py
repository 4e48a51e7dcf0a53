"""The simulated GPU refuses what CUDA refuses, and the product runs on it all the same."""

import numpy as np
import pytest
import torch

from flash_elmo import Elmo, ElmoEmbedder, batch_to_ids, load
from flash_elmo.checkpoints import seeded
from tests.helpers import TINY, assert_close

BATCH = [["A", "cat", "sat"], [], ["It", "sat"]]


@pytest.fixture
def cuda(interpreted, monkeypatch):
    monkeypatch.setattr("flash_elmo.checks.self_check.verify", lambda *_: None)  # which is slow
    with interpreted.in_place_of_cuda():
        yield


def test_its_tensors_report_a_cuda_device(cuda):
    x = torch.ones(3).cuda()
    made = [x[1:], x + 1, x.half(), x.new_zeros(2), torch.zeros(1).to(x), torch.nn.Parameter(x)]
    made += [torch.arange(2, device=x.device), x[torch.tensor([0])], x * torch.tensor(2.0)]
    assert all(y.is_cuda and y.device == torch.device("cuda", 0) for y in made)
    assert not x.cpu().is_cuda and x.numpy(force=True).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda x, host: x.numpy(),
        lambda x, host: np.asarray(x),
        lambda x, host: np.from_dlpack(x),
        lambda x, host: x + host,
        lambda x, host: torch.cat([host, x]),
        lambda x, host: x.index_select(0, host.long()),
        lambda x, host: host[x.long()],
        lambda x, host: torch.add(x, x, out=host),
    ],
)
def test_it_refuses_numpy_and_the_host_s_tensors(cuda, call):
    with pytest.raises((TypeError, RuntimeError, BufferError), match=r"cuda:0|GPU"):
        call(torch.ones(3, device="cuda"), torch.ones(3))


@pytest.mark.parametrize("backend", ["triton", "reference"])
@pytest.mark.parametrize("stateful", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_model(cuda, tmp_path, backend, stateful):
    seeded.write(tmp_path, TINY)

    def results(model):
        model.warm_up([["So"]])
        return [model.embed(BATCH), model.embed(BATCH[2:], "average", "mean")]

    ours = results(load(tmp_path, "cuda", stateful, backend=backend))
    assert_close(ours, results(load(tmp_path, "cpu", stateful)))


def test_scores_and_blanks(cuda):
    def results(model):
        filled = model.fill([["A", "_"]], [1], candidates=["man", "the"])[0]
        return np.array([*model.score([["A", "zzyzx"]])[0][:2], *(p for _, p in filled)])

    ours = results(load(device="cuda", backend="reference"))
    np.testing.assert_allclose(ours, results(load()), atol=1e-3)


def test_an_embedder(cuda, tmp_path):
    files = seeded.write(tmp_path, TINY)
    ours = ElmoEmbedder(*files, cuda_device=0).embed_batch(BATCH)
    assert_close(ours, ElmoEmbedder(*files).embed_batch(BATCH))


def test_gradients(cuda, tmp_path):
    files = seeded.write(tmp_path, TINY)

    def gradients(device):
        model = Elmo(*files, 1, requires_grad=True).eval().to(device)
        model(batch_to_ids(BATCH).to(device))["elmo_representations"][0].square().sum().backward()
        assert all(x.grad.device.type == device for x in model.parameters())
        return [x.grad.cpu() for x in model.parameters()]

    for ours, theirs in zip(gradients("cuda"), gradients("cpu"), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4 * float(theirs.abs().max()), rtol=0)


@pytest.fixture
def submissions(interpreted, tmp_path):
    """Gives the origin of each submission that `embed` makes for these arguments."""
    from bench.gpu import host, stub

    seeded.write(tmp_path, host.SHAPE)
    with stub.stubbed(meter := stub.Meter()):
        model = load(tmp_path, "cuda")
        yield lambda *given: stub.submissions_of(meter, lambda: model.embed(*given))


def test_one_sentence_takes_at_most_25_submissions(submissions):
    origins = submissions([[f"word{i}" for i in range(32)]])
    assert 10 < len(origins) <= 25, origins


def test_a_batch_of_many_windows_is_uploaded_once_and_pooled_before_it_returns(submissions):
    batch = [[f"word{i * j % 300}" for j in range(1, 20 + i % 30)] for i in range(100)]
    origins = submissions(batch, "average", "mean")
    assert sum("_uploaded_products" in x for x in origins) > 4
    assert sum(x.startswith("upload") for x in origins) == 2  # the characters, and the indices
    assert "cuda.py:download" in origins[-1] and origins[-2].startswith("index_add_")
