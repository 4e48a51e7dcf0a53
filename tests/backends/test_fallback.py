"""The plain torch reference, as it runs on a GPU that has no kernels."""

import numpy as np
import pytest
import torch

from bench.gpu.placement import Waits, simulated_cuda
from flash_elmo import Elmo, backends, batch_to_ids
from flash_elmo.backends.reference import ReferenceStack
from flash_elmo.checkpoints import seeded
from flash_elmo.checkpoints.softmax import SPECIAL, Softmax, Vocabulary
from flash_elmo.cli import main
from flash_elmo.training.network import Network, StepInputs
from flash_elmo.training.sampled_softmax import Sample
from tests.command import write_text
from tests.helpers import TINY, assert_gradients_within, assert_within, randn
from tests.training.runs import prepare, toy_language, trained


@pytest.fixture
def no_kernels(monkeypatch):
    """A function after which the CPU is treated as an Apple GPU is."""

    def choose(settings, device, *rest):
        backend = backends.choose(settings, "mps", *rest)
        backend.device = device
        return backend

    monkeypatch.setattr(backends, "_warned", set())
    return lambda: monkeypatch.setattr("flash_elmo.checks.self_check.choose", choose)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_no_step_waits_for_the_device(tmp_path, requires_grad):
    model = Elmo(*seeded.write(tmp_path, TINY), 1, requires_grad, backend="reference")
    batches, waits = [batch_to_ids([["a"] * tokens, ["cat"]]) for tokens in (2, 30)], []
    with simulated_cuda(counted := Waits()):
        model.cuda()
        for ids in [x.cuda() for x in batches]:
            counted.places.clear()
            model(ids)
            waits.append(len(counted.places))
    assert 1 <= waits[0] == waits[1] <= 5, counted.places


def training_steps(device, skip_connections=True):
    """Two steps' losses, the second from a carried state, and the gradients of their sum."""
    weights, rng = seeded.checkpoint(TINY).weights(), np.random.default_rng(0)
    weights = weights._replace(stack=weights.stack._replace(skip_connections=skip_connections))
    softmax = Softmax(randn(5, 6), randn(5), Vocabulary([*SPECIAL, "a", "b"]))
    network, losses = Network(weights, softmax, torch.device(device)), []
    for seed in range(2):
        inputs, targets = rng.integers(3, size=(2, 2, 4, 3))
        dropout = 2.0 * (randn(2, 2, 3, 6, seed=seed) > 0)
        sample = Sample(np.arange(5), np.ones(5))
        losses.append(network(StepInputs(["a", "b", "cat"], inputs, targets, sample, dropout)))
    return torch.stack(losses), torch.autograd.grad(sum(losses), list(network.parameters()))


@pytest.mark.parametrize("skip_connections", [False, True])
def test_training_has_the_kernels_loss_and_gradients(no_kernels, skip_connections):
    wanted = training_steps("cpu", skip_connections)
    no_kernels()
    with pytest.warns(UserWarning, match="no kernels for mps devices"):
        losses, gradients = training_steps("cpu", skip_connections)
    assert_within(losses.detach()[None], wanted[0].detach()[None])
    assert_gradients_within(gradients, wanted[1])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:flash-elmo has no kernels")
def test_a_training_step_reads_nothing_back_from_the_device():
    """A meta tensor has no values, so reading one raises."""
    losses, gradients = training_steps("meta")
    assert all(x.is_meta for x in [losses, *gradients])


@pytest.mark.slow
def test_train_and_fine_tune_run_on_it(no_kernels, tmp_path, monkeypatch, capsys):
    text, used = toy_language(40), set()
    rows = [["label\ttext"], *([f"{tokens[1]}\t", *tokens] for tokens in text)]
    table = write_text(tmp_path / "classes.tsv", rows)

    def watched(method):
        def call(*given, **named):
            found = method(*given, **named)
            used.add((method.__name__, found[0][-1].requires_grad))
            return found

        return call

    for name in "steps", "run":
        monkeypatch.setattr(ReferenceStack, name, watched(getattr(ReferenceStack, name)))
    no_kernels()
    trained(tmp_path / "model", *prepare(tmp_path, text))
    flags = "--model", tmp_path / "model", "--out", tmp_path / "task", "--epochs", 1
    assert main(list(map(str, ["fit", table, "--fine-tune", *flags]))) == 0
    assert {("steps", True), ("run", True)} <= used
    said = capsys.readouterr().err
    assert said.count("no kernels for mps devices") == 1 and "backend" not in said
