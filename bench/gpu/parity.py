"""The steps that compare the kernels with the float64 reference. A message means failure."""

from collections.abc import Iterator

import torch
from torch import Tensor

from bench import fine_tuning
from flash_elmo import Elmo, batch_to_ids, load
from flash_elmo.backends import GPU_PRECISIONS
from flash_elmo.checkpoints.sources import read_model
from flash_elmo.checks import self_check
from flash_elmo.checks.tolerance import Error, compare, compare_gradients
from flash_elmo.diagnostics.validate import Validator

from .setting import Setting


def parity(setting: Setting) -> str | None:
    return _report(_stages(setting), _modules(setting))


def gradients(setting: Setting) -> str | None:
    return _report(_gradients(setting))


def _report(*groups: Iterator[tuple[str, Error]]) -> str | None:
    failed = 0
    for checks in groups:
        for name, error in checks:
            print(f"{name:<44} {error}  {'ok' if error.ok else 'MISMATCH'}")
            failed += not error.ok
    return f"{failed} checks failed." if failed else None


def sanitizer(setting: Setting) -> None:
    """Every binary on awkward sizes, and then sizes that need no padding."""
    for precision in GPU_PRECISIONS[:1] if setting.rehearsal else GPU_PRECISIONS:
        self_check.verify(setting.backend(precision))
        print(precision, "ran")
    for precision in [] if setting.rehearsal else ["fp32", "bf16"]:  # the two ways back
        self_check.verify(setting.backend(precision), needs_grad=True)
        print(precision, "ran with gradients")
    (batch,) = setting.batches(17, 1)
    load(setting.checkpoint, "cuda").embed([sentence[:3] for sentence in batch])


def _stages(setting: Setting) -> Iterator[tuple[str, Error]]:
    """What `flash-elmo validate` checks."""
    (batch,) = setting.batches(20, 1)
    validator = Validator(read_model(setting.checkpoint), [sentence[:20] for sentence in batch])
    for precision in GPU_PRECISIONS:
        for check in validator.check(setting.backend(precision)):
            yield f"{precision} {check.name}", check.error


def _modules(setting: Setting) -> Iterator[tuple[str, Error]]:
    """`Elmo` as it is used: calls of many sizes, with the state carried between them."""
    sizes = [2] if setting.rehearsal else [1, 64, 17, 300, 1]
    calls = [batch_to_ids(setting.batches(size, 1)[0]).to("cuda") for size in sizes]

    def make(**settings: str) -> Elmo:
        return Elmo(*setting.files, 1, **settings).eval().to("cuda")

    def run(model: torch.nn.Module) -> Tensor:
        model.reset_states()
        results = [model(ids) for ids in calls]
        return torch.cat([x["elmo_representations"][0][x["mask"]] for x in results]).detach().cpu()

    exact = run(make(backend="reference").double())
    model = make(backend="triton")
    with torch.inference_mode():  # first, so that the graphs are captured in this mode
        first = run(model)
    yield "Elmo", compare(first, exact, "fp32")
    again = run(model)
    yield "Elmo again, bit for bit", compare(again, first, "fp32")._replace(ok=again.equal(first))
    with torch.cuda.stream(torch.cuda.Stream()):
        yield "Elmo on another stream", compare(run(model), exact, "fp32")
    compiled = torch.compile(model, backend="aot_eager")
    yield "Elmo under torch.compile", compare(run(compiled), exact, "fp32")
    with torch.autocast("cuda", torch.bfloat16):
        ours = run(model)
    yield "Elmo under bf16 autocast", compare(ours, exact, "bf16")
    yield "Elmo.half()", compare(run(model.half()), exact, "fp16")


def _gradients(setting: Setting) -> Iterator[tuple[str, Error]]:
    """The worst parameter's, summed over two calls with the state carried between them."""
    calls = [[sentence[:5] for sentence in setting.batches(size, 1)[0]] for size in (17, 2)]

    def run(dtype: torch.dtype, **settings: str) -> list[Tensor]:
        model = Elmo(*setting.files, 1, True, **settings).eval().to("cuda", dtype)
        for batch in calls:
            fine_tuning.loss(model, batch_to_ids(batch).to("cuda")).backward()
        return [parameter.grad for parameter in model.parameters()]

    exact = run(torch.float64, backend="reference")
    for precision in ("fp32", "bf16") if setting.rehearsal else GPU_PRECISIONS:
        ours = run(torch.float32, backend="triton", precision=precision)
        yield f"{precision} gradients", compare_gradients(ours, exact, precision)
