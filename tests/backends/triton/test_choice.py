"""Which kernels a device, dtype and setting get."""

import importlib.util
import subprocess
import sys
import warnings
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from flash_elmo import Elmo, backends, batch_to_ids, load
from flash_elmo.backends import Settings, choose
from flash_elmo.checkpoints import seeded
from flash_elmo.checks.self_check import checked_backend
from flash_elmo.checks.tolerance import RELATIVE_LIMITS
from flash_elmo.settings import CPU_PRECISIONS, PRECISIONS
from tests.helpers import TINY, assert_close, assert_within

CUDA = torch.device("cuda", 1)
BATCH = [["A", "cat"], ["sat"]]


@pytest.fixture
def capability(monkeypatch, tmp_path):
    """Set `capability[:]` to that of the GPU which torch is to report."""
    triton, reported = pytest.importorskip("triton"), [8, 0]
    monkeypatch.setenv("CC", sys.executable)
    monkeypatch.setenv("FLASH_ELMO_CACHE", str(tmp_path))
    monkeypatch.setattr(triton.runtime, "driver", mock.Mock())
    chip = SimpleNamespace(name="A100", major=8, minor=0, multi_processor_count=108)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: chip)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: tuple(reported))
    monkeypatch.setattr(backends, "_warned", set())
    monkeypatch.setattr(backends, "_ruled_out", {})
    backends.gpu_obstacle.cache_clear()
    yield reported
    backends.gpu_obstacle.cache_clear()


def test_every_precision_has_kernels_and_a_tolerance():
    assert {*CPU_PRECISIONS, *backends.GPU_PRECISIONS} == set(PRECISIONS)
    assert {"fp32", *RELATIVE_LIMITS} == set(PRECISIONS)


@pytest.mark.parametrize(
    "asked, dtype, chosen",
    [
        ("fp32", torch.float32, "fp32"),
        ("fp32", torch.float16, "fp16"),
        ("fp32", torch.bfloat16, "bf16"),
        ("tf32", torch.float32, "tf32"),
        ("bf16", torch.float16, "bf16"),
    ],
)
def test_precision_on_a_gpu(capability, asked, dtype, chosen):
    backend = choose(Settings(asked), CUDA, dtype, False)
    assert backend.name == f"triton/cuda:1/{chosen}"
    assert backend is choose(Settings(asked, "triton"), CUDA, dtype, False)


def test_a_t4_has_only_fp32_kernels(capability):
    capability[:] = 7, 5
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        assert choose(Settings(), CUDA, dtype).name == "triton/cuda:1/fp32"
    for precision in "tf32", "fp16", "bf16":
        with pytest.raises(RuntimeError, match=f"{precision} on GPUs before compute capability 8"):
            choose(Settings(precision), CUDA)


@pytest.fixture
def failing(interpreted, monkeypatch):
    """A function that makes each launch raise an error, inside the real `Gpu.launch`."""
    monkeypatch.setattr(backends, "_warned", set())
    monkeypatch.setattr(backends, "_ruled_out", {})
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    kernel = mock.MagicMock()

    def launch(gpu, _, *arguments, **constants):
        interpreted.Gpu.launch(gpu, kernel, *arguments, **constants)

    monkeypatch.setattr(interpreted.InterpretedGpu, "launch", launch)
    with interpreted.in_place_of_cuda():
        yield lambda errors: kernel.__getitem__.return_value.configure_mock(side_effect=errors)


def test_a_gpu_that_triton_cannot_compile_for_warns_once_or_raises(failing, tmp_path):
    from triton.runtime.errors import PTXASError

    files, ids = seeded.write(tmp_path, TINY), batch_to_ids(BATCH)
    # There are only two errors, so a third attempt to compile would fail in another way.
    failing([PTXASError(f"{name}.ptx:\nValue 'sm_99' is not defined") for name in "ab"])
    wanted = Elmo(*files, 1, backend="reference").eval()(ids)
    with pytest.warns(UserWarning, match="cannot compile .*PTXASError.*: Value 'sm_99'") as said:
        found = [Elmo(*files, 1, grad).eval().cuda()(ids.cuda()) for grad in (False, True)]
        assert load(tmp_path, "cuda")._engine.stack.backend.kind == "reference"
    assert len(said) == 1
    assert_close(
        [x["elmo_representations"][0].cpu() for x in found], wanted["elmo_representations"] * 2
    )
    with pytest.raises(RuntimeError, match=r"cannot compile .*sm_99"):
        load(tmp_path, "cuda", backend="triton")


def test_a_full_gpu_is_not_taken_for_one_without_kernels(failing):
    failing(RuntimeError("Triton Error [CUDA]: out of memory"))
    with pytest.raises(RuntimeError, match="out of memory"):
        checked_backend(Settings(), CUDA)
    assert not backends._ruled_out


@pytest.mark.parametrize(
    "cause",
    [
        "compute capability",
        "AMD",
        "Triton is installed",
        "has a C compiler",
        "Python's headers.*CalledProcessError",
        "Triton 3.1.0, which is older",
    ],
)
def test_a_gpu_without_kernels_warns_once_or_raises(capability, monkeypatch, cause):
    if cause == "compute capability":
        capability[:] = 7, 0
    elif cause == "AMD":
        monkeypatch.setattr(torch.version, "hip", "6.2")
    elif "compiler" in cause:
        monkeypatch.delenv("CC")
        monkeypatch.setenv("PATH", "")
    elif "headers" in cause:  # Triton's own driver, with a compiler that fails as it would then
        from triton.backends.nvidia import driver

        monkeypatch.setenv("CC", "false")
        monkeypatch.setattr(driver, "library_dirs", list)
        sys.modules["triton"].runtime.driver.active.get_current_target = driver.CudaDriver
    elif "older" in cause:
        monkeypatch.setattr("triton.__version__", "3.1.0")
    else:
        monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.warns(UserWarning, match=cause):
        assert choose(Settings(), CUDA, torch.float32, False).kind == "reference"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert choose(Settings(), CUDA, torch.float16, False).kind == "reference"
    for settings in (Settings(backend="triton"), Settings("fp16")):
        with pytest.raises(RuntimeError, match=cause):
            choose(settings, CUDA, torch.float32, False)


@pytest.mark.parametrize(
    "settings, device",
    [
        (Settings(backend="triton"), "cpu"),
        (Settings("tf32"), "cpu"),
        (Settings(backend="cpu"), "cuda"),
        (Settings("int8"), "cuda"),
    ],
)
def test_what_a_device_lacks_is_refused(capability, settings, device):
    with pytest.raises(RuntimeError, match=f"no kernels for {device} devices"):
        choose(settings, torch.device(device), torch.float32, False)


def test_modules_run_on_the_kernels_that_their_dtype_selects(interpreted, tmp_path, monkeypatch):
    files, ids, used = seeded.write(tmp_path, TINY), batch_to_ids(BATCH), []
    monkeypatch.setattr(
        "flash_elmo.checks.self_check.verify", lambda x, *_: x and used.append(x.name)
    )
    wanted = Elmo(*files, 1, stateful=False, backend="reference").eval()(ids)
    wanted_arrays = load(tmp_path, backend="reference").embed(BATCH)
    model = Elmo(*files, 1, stateful=False).eval()

    def check(precision, dtype):
        used.clear()
        (ours,) = model(ids.cuda())["elmo_representations"]
        assert_within(ours.cpu(), wanted["elmo_representations"][0], precision)
        assert (used, ours.dtype) == ([f"triton/cuda:0/{precision}"] * 2, dtype)

    with interpreted.in_place_of_cuda():
        model.cuda()
        check("fp32", torch.float32)
        with torch.autocast("cuda", torch.bfloat16):
            check("bf16", torch.float32)
        model.half()
        check("fp16", torch.float16)
        assert_within(
            load(tmp_path, "cuda", precision="tf32").embed(BATCH)[0], wanted_arrays[0], "tf32"
        )


def test_the_cpu_path_imports_neither_triton_nor_the_compiler(odd):
    code = (
        "import sys, flash_elmo as f; f.Elmo(*sys.argv[1:], 1)(f.batch_to_ids([['a']]));"
        "print({'triton', 'torch._dynamo', 'sympy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, *odd], text=True) == "set()\n"
