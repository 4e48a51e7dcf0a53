"""The steps that time the kernels. Every peer gets the same batches."""

import importlib.util
import statistics
import time
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from bench import fine_tuning
from bench.peers import allennlp_import
from flash_elmo import Elmo, batch_to_ids
from flash_elmo.backends import GPU_PRECISIONS
from flash_elmo.checkpoints.sources import read_model
from flash_elmo.engine.core import assemble
from flash_elmo.engine.sentences import Sentences
from flash_elmo.engine.tolerance import compare
from flash_elmo.weights import map_tensors

from .peers import Cudnn, PlainTorch, Run
from .setting import Batch, Setting

_BATCHES = {1: 16, 64: 4}  # of each size
Rows = Iterator[tuple[str, int, list[Run]]]


@torch.no_grad()
def benchmark(setting: Setting) -> None:
    batches = {size: setting.batches(size, count) for size, count in _BATCHES.items()}
    print(f"{'':<42} {'batch':>5} {'ms a batch':>10} {'spread':>6} {'over our fp16':>13}")
    for rows in (_whole_model(setting, batches), _stack_alone(setting, batches)):
        ours: dict[int, float] = {}
        for name, size, runs in rows:
            times = _milliseconds(setting, runs)
            median = statistics.median(times)
            spread, ratio = (
                (max(times) - min(times)) / median,
                median / ours.setdefault(size, median),
            )
            print(f"{name:<42} {size:>5} {median:>10.3f} {spread:>6.0%} {ratio:>13.2f}")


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
        times = _milliseconds(setting, [partial(fine_tuning.step, model, ids) for ids in batches])
        median = statistics.median(times)
        peak = "" if setting.rehearsal else f"{torch.cuda.max_memory_allocated() / 1e9:.2f}"
        print(f"{name:<18} {median:>10.1f} {(max(times) - min(times)) / median:>6.0%} {peak:>8}")
        del model


def _elmo(setting: Setting, precision: str) -> Elmo:
    return Elmo(*setting.files, 1, precision=precision, backend="triton").eval().to(setting.device)


def _whole_model(setting: Setting, batches: dict[int, list[Batch]]) -> Rows:
    """From ids on the device to one mix on the device, with the state carried."""

    def rows(name: str, model: torch.nn.Module) -> Rows:
        for size, some in batches.items():
            yield name, size, [partial(model, batch_to_ids(x).to(setting.device)) for x in some]

    for precision in sorted(GPU_PRECISIONS, key=lambda name: name != "fp16"):
        yield from rows(f"Elmo: flash-elmo {precision}", _elmo(setting, precision))
    if importlib.util.find_spec("allennlp"):
        theirs = allennlp_import.load().Elmo(*map(str, setting.files), 1)
        yield from rows("Elmo: AllenNLP fp32", theirs.eval().to(setting.device))
    else:
        print("Elmo: AllenNLP was not run. Give its wheel with --allennlp.")


def _stack_alone(setting: Setting, batches: dict[int, list[Batch]]) -> Rows:
    """From word vectors on the device, and from a zero state. Every token counts as distinct."""
    weights = map_tensors(lambda x: x.to(setting.device), read_model(setting.checkpoint))
    reader = assemble(setting.backend("fp32"), weights)
    stack = assemble(setting.backend("fp16"), weights).stack

    def vectors(batch: Batch) -> list[Tensor]:
        words, sentences = reader.read(batch)
        tokens, lengths = sentences.marked()
        return list(words[torch.from_numpy(tokens)].split(lengths.tolist()))

    def prepare(sentences: list[Tensor]) -> Run:
        batch = torch.cat(sentences), Sentences.in_order(map(len, sentences))
        return partial(stack.run, *batch, stack.zero, False)

    inputs = {size: [vectors(batch) for batch in some] for size, some in batches.items()}
    check = inputs[64][0]
    exact = PlainTorch(weights.stack, torch.float64).top_layer(check)
    error = compare(prepare(check)()[0][-1], exact, "fp16")
    if not error.ok:
        raise RuntimeError(f"The plain torch peer computes something else: {error}.")
    ways = {
        "flash-elmo fp16": prepare,
        "plain torch fp16, CUDA graphs": PlainTorch(weights.stack, torch.half).prepare,
        "cuDNN fp16, padded (inexact)": Cudnn(weights.stack, torch.half, packed=False).prepare,
        "cuDNN fp16, packed (inexact)": Cudnn(weights.stack, torch.half, packed=True).prepare,
    }
    for name, way in ways.items():
        for size, some in inputs.items():
            yield f"LSTM stack: {name}", size, [way(sentences) for sentences in some]


def _milliseconds(setting: Setting, runs: list[Run]) -> list[float]:
    """The mean time of a batch, host included, in each pass after one to warm up."""
    passes = []
    for _ in range(2 if setting.rehearsal else 6):
        setting.wait()
        start = time.perf_counter()
        for run in runs:
            run()
            setting.wait()
        passes.append((time.perf_counter() - start) / len(runs) * 1000)
    return passes[1:]
