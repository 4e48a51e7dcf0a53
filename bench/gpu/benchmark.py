"""The steps that tune and time the kernels. Every peer gets the same batches."""

import importlib.util
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import torch

from bench import fine_tuning
from bench.peers import allennlp_import
from flash_elmo import Elmo, batch_to_ids
from flash_elmo.backends import GPU_PRECISIONS
from flash_elmo.cli import bench as bench_command
from flash_elmo.cli import tune as tune_command
from flash_elmo.diagnostics.gpu_bench import passes

from .setting import Setting

_BATCHES = {1: 16, 64: 4}  # of each size


def tune(setting: Setting, precision: str) -> int:
    """`flash-elmo tune`. With torch's tf32 on, cuBLAS is a candidate for that precision too."""
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    model = str(setting.checkpoint)
    return tune_command.run(Namespace(model=model, device="cuda", precision=precision))


def cudnn(setting: Setting) -> int:
    """`flash-elmo bench --device cuda`."""
    text = {"text": setting.text, "max_tokens": 3 if setting.rehearsal else 4000}
    model = str(setting.checkpoint)
    return bench_command.run(Namespace(model=model, device="cuda", precision=None, **text))


@torch.no_grad()
def benchmark(setting: Setting) -> None:
    """From ids on the device to one mix on the device, with the state carried."""
    print(f"{'':<18} {'batch':>5} {'ms a batch':>10} {'spread':>6} {'over our fp32':>13}")
    ours: dict[int, float] = {}
    for name, model in _models(setting):
        for size, count in _BATCHES.items():
            batches = [batch_to_ids(x).to(setting.device) for x in setting.batches(size, count)]
            median, spread = passes(setting.wait, [partial(model, ids) for ids in batches])
            ratio = median / ours.setdefault(size, median)
            print(f"{name:<18} {size:>5} {median:>10.3f} {spread:>6.0%} {ratio:>13.2f}")


@torch.no_grad()
def profile(setting: Setting) -> None:
    model = _elmo(setting, "fp16")
    for size in _BATCHES:
        ids = batch_to_ids(setting.batches(size, 1)[0]).to(setting.device)
        model(ids)
        with torch.profiler.profile() as profiler:
            model(ids)
            setting.wait()
        print(f"One fp16 call on ids of shape {tuple(ids.shape)}")
        order = "self_cpu_time_total" if setting.rehearsal else "self_device_time_total"
        print(profiler.key_averages().table(sort_by=order, row_limit=10, max_name_column_width=30))


def training(setting: Setting) -> None:
    """A fine-tuning step at batch 32, from ids on the device."""
    batches = [batch_to_ids(batch).to(setting.device) for batch in setting.batches(32, 3)]
    makers = {f"flash-elmo {p}": partial(Elmo, precision=p) for p in ("fp32", "tf32", "bf16")}
    if importlib.util.find_spec("allennlp"):
        makers["AllenNLP fp32"] = allennlp_import.load().Elmo
    else:
        print("AllenNLP was not run. Give its wheel with --allennlp.")
    print(f"{'':<18} {'ms a step':>10} {'spread':>6} {'peak GB':>8}")
    for name, make in makers.items():
        if not setting.rehearsal:
            torch.cuda.reset_peak_memory_stats()
        model = make(*map(str, setting.files), 1, requires_grad=True).eval().to(setting.device)
        runs = [partial(fine_tuning.step, model, ids) for ids in batches]
        median, spread = passes(setting.wait, runs)
        peak = "" if setting.rehearsal else f"{torch.cuda.max_memory_allocated() / 1e9:.2f}"
        print(f"{name:<18} {median:>10.1f} {spread:>6.0%} {peak:>8}")
        del model, runs


def _elmo(setting: Setting, precision: str) -> Elmo:
    return Elmo(*setting.files, 1, precision=precision, backend="triton").eval().to(setting.device)


def _models(setting: Setting) -> Iterator[tuple[str, torch.nn.Module]]:
    for precision in GPU_PRECISIONS:
        yield f"flash-elmo {precision}", _elmo(setting, precision)
    if importlib.util.find_spec("allennlp"):
        theirs = allennlp_import.load().Elmo(*map(str, setting.files), 1)
        yield "AllenNLP fp32", theirs.eval().to(setting.device)
    else:
        print("AllenNLP was not run. Give its wheel with --allennlp.")
