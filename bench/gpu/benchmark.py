"""The steps that tune and time the kernels. Every peer gets the same batches."""

import importlib.util
from functools import partial

import torch

from bench import fine_tuning
from flash_elmo import Elmo, batch_to_ids
from flash_elmo.checkpoints.sources import read_model
from flash_elmo.cli import main
from flash_elmo.diagnostics import allennlp_import
from flash_elmo.diagnostics.gpu_bench import passes, report

from .setting import Setting


def tune(setting: Setting, precision: str) -> int:
    """`flash-elmo tune`. With torch's tf32 on, cuBLAS is a candidate for that precision too."""
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    return main(["tune", "--model", str(setting.checkpoint), "--precision", precision])


def timing(setting: Setting) -> None:
    """The LSTM layers at fp16, beside cuDNN's."""
    (text,) = setting.batches(256, 1)
    for line in report([setting.backend("fp16")], read_model(setting.checkpoint), text):
        print(line)


def bench(setting: Setting) -> int:
    """`flash-elmo bench --device cuda`, which takes AllenNLP as a peer if it is there."""
    flags = ["--model", str(setting.checkpoint), "--device", "cuda"]
    flags += ["--text", str(setting.text)] if setting.text else []
    flags += ["--max-tokens", "3", "--batch", "1", "--repeat", "1"] if setting.rehearsal else []
    return main(["bench", *flags])


@torch.no_grad()
def profile(setting: Setting) -> None:
    model = Elmo(*setting.files, 1, precision="fp16", backend="triton").eval().to("cuda")
    for size in 1, 64:
        ids = batch_to_ids(setting.batches(size, 1)[0]).to("cuda")
        model(ids)
        with torch.profiler.profile() as profiler:
            model(ids)
            torch.cuda.synchronize()
        print(f"One fp16 call on ids of shape {tuple(ids.shape)}")
        order = "self_cpu_time_total" if setting.rehearsal else "self_device_time_total"
        print(profiler.key_averages().table(sort_by=order, row_limit=10, max_name_column_width=30))


def training(setting: Setting) -> None:
    """A fine-tuning step at batch 32, from ids on the device."""
    batches = [batch_to_ids(batch).to("cuda") for batch in setting.batches(32, 3)]
    makers = {f"flash-elmo {p}": partial(Elmo, precision=p) for p in ("fp32", "tf32", "bf16")}
    if importlib.util.find_spec("allennlp"):
        makers["AllenNLP fp32"] = allennlp_import.load().Elmo
    else:
        print("AllenNLP was not run. Give its wheel with --wheels.")
    print(f"{'':<18} {'ms a step':>10} {'spread':>6} {'peak GB':>8}")
    for name, make in makers.items():
        if not setting.rehearsal:
            torch.cuda.reset_peak_memory_stats()
        model = make(*map(str, setting.files), 1, requires_grad=True).eval().to("cuda")
        runs = [partial(fine_tuning.step, model, ids) for ids in batches]
        median, spread = passes(torch.cuda.synchronize, runs)
        peak = "" if setting.rehearsal else f"{torch.cuda.max_memory_allocated() / 1e9:.2f}"
        print(f"{name:<18} {median:>10.1f} {spread:>6.0%} {peak:>8}")
        del model, runs
