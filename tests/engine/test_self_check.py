"""The first-use check must meet every way in which the kernels divide their work."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from flash_elmo import Elmo, backends, batch_to_ids, load
from flash_elmo.backends import cpu
from flash_elmo.backends.cpu.backward import CpuBackend
from flash_elmo.backends.cpu.layers import Linear, Lstm
from flash_elmo.checkpoints import seeded
from flash_elmo.checks import full_check, self_check, stored_check
from flash_elmo.checks.tolerance import compare
from flash_elmo.settings import Settings
from flash_elmo.weights import map_tensors
from tests.engine.stored_results import from_the_reference
from tests.helpers import assert_identical, randn


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    monkeypatch.setattr(self_check, "_passed", set())


def test_the_stored_results_are_the_references():
    for name, wanted in from_the_reference().items():
        np.testing.assert_allclose(np.load(stored_check.RESULTS[name]), wanted, rtol=0, atol=1e-10)


def test_a_fault_in_a_later_group_of_cells_is_caught(cpu_backend, monkeypatch):
    pack = cpu_backend.lstm

    def faulty(*cells, **options):
        sound = (np.arange(len(cells[0].projection)) < 128)[:, None]
        return pack(*(x._replace(projection=x.projection * sound) for x in cells), **options)

    self_check.verify(cpu_backend)
    monkeypatch.setattr(self_check, "_passed", set())
    monkeypatch.setattr(cpu_backend, "lstm", faulty)
    with pytest.raises(RuntimeError, match="disagree with the reference"):
        self_check.verify(cpu_backend)


def test_a_fault_in_the_output_layer_is_caught_before_any_score(monkeypatch):
    model, sound = load(precision="int8"), Linear.log_softmax
    monkeypatch.setattr(Linear, "log_softmax", lambda *x: sound(*x) + 1e-3)
    with pytest.raises(RuntimeError, match="disagree with the reference"):
        model.score([["a"]])


def test_a_fault_that_needs_several_threads_is_caught_when_they_are_first_used(
    odd_folder, set_threads, monkeypatch
):
    lstm = Lstm.__call__
    monkeypatch.setattr(Lstm, "__call__", lambda *x: np.roll(lstm(*x), torch.get_num_threads() - 1))
    set_threads(1)
    model = load(odd_folder)
    model.embed([["a"]])
    set_threads(2)
    with pytest.raises(RuntimeError, match="disagree with the reference"):
        model.embed([["a"]])


@pytest.mark.parametrize(
    "shape", [full_check.DIVIDED, full_check._UNPROJECTED, seeded.ODD, full_check._DEEP]
)
@pytest.mark.parametrize("seed", range(3))
def test_no_value_is_so_near_a_clip_that_another_machine_could_fail(monkeypatch, shape, seed):
    """Rounding that moved a value across a clip would change its gradient wholly."""
    backend, weights = CpuBackend(cpu.targets()[0], "fp32"), full_check._weights

    def jostled(*arguments):
        ours, exact = weights(*arguments)
        return map_tensors(lambda x: x * (1 + randn(*x.shape, seed=seed, scale=1e-6)), ours), exact

    monkeypatch.setattr(full_check, "_weights", jostled)
    assert full_check._gradient_error(backend, shape).ok


class Tf32(TorchDispatchMode):
    """What torch's float32 products become on a GPU with tf32 on, going back too."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.__name__.startswith(("mm", "addmm", "bmm")) and args[-1].dtype == torch.float:
            args = *args[:-2], *(x.half().float() for x in args[-2:])
        return function(*args, **kwargs or {})


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("needs_grad", [False, True])
@pytest.mark.parametrize(
    "setting",
    [
        Tf32,
        partial(default_dtype, torch.float16),
        partial(torch.autocast, "cpu"),
        torch.inference_mode,
    ],
    ids=["tf32", "default dtype", "autocast", "inference mode"],
)
def test_no_setting_of_torchs_changes_the_checks_result(setting, needs_grad):
    backend = CpuBackend(cpu.targets()[0], "fp32")
    usual = self_check.error_of(backend, needs_grad)
    with setting():
        assert self_check.error_of(backend, needs_grad) == usual and usual.ok


def test_tf32_would_fail_the_check_if_it_reached_the_products(monkeypatch):
    monkeypatch.setattr(CpuBackend, "product", lambda _, x, y: x @ y)
    with Tf32():
        assert not self_check.error_of(CpuBackend(cpu.targets()[0], "fp32"), True).ok


def test_tf32_does_not_reach_the_vectors_when_they_have_gradients(odd):
    model, ids = Elmo(*odd, 1, True, dropout=0, stateful=False), batch_to_ids([["a", "cat"]])
    wanted = model(ids)
    with Tf32():
        assert_identical(model(ids), wanted)


def test_a_gpu_that_fails_the_check_warns_once_and_runs_the_reference(monkeypatch):
    wrong = SimpleNamespace(kind="triton", name="triton/cuda:0/fp32", threads=lambda: 0)
    monkeypatch.setattr(backends, "available", lambda *_: [wrong])
    monkeypatch.setattr(backends, "_ruled_out", {})
    monkeypatch.setattr(backends, "_warned", set())
    monkeypatch.setattr(self_check, "error_of", lambda *_: compare(randn(3), -randn(3), "fp32"))
    with pytest.warns(UserWarning, match="fail their check") as caught:
        kinds = [self_check.checked_backend(Settings(), "cuda:0").kind for _ in range(2)]
    assert kinds == ["reference"] * 2 and len(caught) == 1
    with pytest.raises(RuntimeError, match="fail their check"):
        self_check.checked_backend(Settings(backend="triton"), "cuda:0")
