"""The first-use check must meet every way in which the kernels divide their work."""

import pytest
import torch

from flash_elmo import load
from flash_elmo.backends import cpu
from flash_elmo.backends.cpu import forward
from flash_elmo.engine import self_check
from flash_elmo.weights import map_tensors
from tests.helpers import randn


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    monkeypatch.setattr(self_check, "_passed", set())


def test_a_fault_in_a_later_group_of_cells_is_caught(cpu_backend, monkeypatch):
    pack = cpu_backend._pack_projection

    def faulty(projection, group):
        return pack(projection * (torch.arange(len(projection)) < group)[:, None], group)

    self_check.verify(cpu_backend)
    monkeypatch.setattr(self_check, "_passed", set())
    monkeypatch.setattr(cpu_backend, "_pack_projection", faulty)
    with pytest.raises(RuntimeError, match="disagree with the reference"):
        self_check.verify(cpu_backend)


def test_a_fault_that_needs_several_threads_is_caught_when_they_are_first_used(
    odd_folder, set_threads, monkeypatch
):
    lstm = cpu.CpuBackend.lstm
    monkeypatch.setattr(cpu.CpuBackend, "lstm", lambda *x: lstm(*x) * torch.get_num_threads())
    set_threads(1)
    model = load(odd_folder)
    model.embed([["a"]])
    set_threads(2)
    with pytest.raises(RuntimeError, match="disagree with the reference"):
        model.embed([["a"]])


@pytest.mark.parametrize("seed", range(4))
def test_no_value_is_so_near_a_clip_that_another_cpu_could_fail(monkeypatch, seed):
    """Rounding that moved a value across a clip would change its gradient wholly."""
    backend, weights = cpu.CpuBackend(cpu.targets()[0], "fp32"), self_check._weights

    def jostled(backend):
        ours, exact = weights(backend)
        return map_tensors(lambda x: x * (1 + randn(*x.shape, seed=seed, scale=1e-6)), ours), exact

    monkeypatch.setattr(self_check, "_weights", jostled)
    assert self_check._gradient_error(backend).ok
