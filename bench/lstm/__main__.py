"""Times LSTM layers alone, and then inside flair, Stanza and fastai."""

import argparse
import warnings
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import torch
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from flash_elmo.diagnostics import measure
from flash_elmo.diagnostics.synthetic import synthetic_text
from flash_elmo.formats.text import read_sentences

from ..pages import rewrite, table
from . import peers, whole
from .peers import FP32_PEERS, INT8_PEERS, OURS, OURS_INT8, TORCH
from .shapes import BATCH, SHAPES, STEP, WORKLOADS, calls
from .timing import best_seconds

Text = list[list[str]]
_NAMES = OURS, *FP32_PEERS, OURS_INT8, *INT8_PEERS


def inference(name: str, workload: str, text: Text, rounds: int) -> dict[str, float]:
    """Each contender's seconds, after a first call whose outputs are checked."""
    modules, work = SHAPES[name].modules(), calls(SHAPES[name], workload, text)
    works = {x: own for x in _NAMES if (own := peers.prepare(x, modules, work, workload == STEP))}

    def tokens(contender: str) -> torch.Tensor:
        out, lengths = works[contender](), work[-1].lengths
        if isinstance(out, PackedSequence):
            return out.data
        out = torch.as_tensor(out)
        return pack_padded_sequence(out, lengths).data if lengths else out

    with torch.no_grad():
        wanted = tokens(TORCH)
        for contender in works:
            error = (tokens(contender) - wanted).norm() / wanted.norm()
            assert error < (0.2 if "int8" in contender else 1e-4), (contender, error)
        return best_seconds(works, rounds)


def training(name: str, text: Text, rounds: int) -> dict[str, float]:
    def step(contender: str) -> peers.Work:
        (module,) = peers.converted(contender, shape.modules()).train()
        leaves = [x.data, *module.parameters()]
        return lambda: torch.autograd.grad(module(x)[0].data.square().sum(), leaves)

    shape = SHAPES[name]
    x = peers.for_torch(calls(shape, BATCH, text)[0])
    x.data.requires_grad_()
    works = {contender: step(contender) for contender in (OURS, TORCH)}
    for ours, theirs in zip(works[OURS](), works[TORCH](), strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()
    return best_seconds(works, rounds)


def _inference_table(workload: str, times: dict[str, dict[str, float]]) -> str:
    def ratios(seconds: dict[str, float]) -> list[float | None]:
        best = min(seconds[x] for x in FP32_PEERS if x in seconds)
        fp32 = [seconds[x] / seconds[OURS] if x in seconds else None for x in FP32_PEERS]
        int8 = [seconds[x] / seconds[OURS_INT8] if x in seconds else None for x in INT8_PEERS]
        return [*fp32, best / seconds[OURS], *int8]

    def rows() -> Iterator[list[str]]:
        for name, seconds in times.items():
            ours = [f"{1e3 * seconds[x]:,.1f}" for x in (OURS, OURS_INT8)]
            yield [name, " / ".join(ours), *(f"{x:.2f}" if x else "" for x in ratios(seconds))]
        columns = zip(*(ratios(x) for name, x in times.items() if name != "tiny"), strict=True)
        known = [list(filter(None, column)) for column in columns]
        yield ["geometric mean", "", *(f"{geometric_mean(x):.2f}" if x else "" for x in known)]

    return table([workload, "our ms, fp32 / int8", *FP32_PEERS, "the best", *INT8_PEERS], rows())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.lstm", description=__doc__)
    parser.add_argument("--text", type=Path, help="one tokenised sentence a line")
    parser.add_argument("--page", type=Path)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, help="time only these layers")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers' notices
    text = list(filter(None, read_sentences(args.text))) if args.text else synthetic_text(2001)
    shapes = args.shapes or list(SHAPES)
    versions = ", ".join(f"{x} {version(x)}" for x in ("torch", "onnxruntime", "openvino"))
    parts = [f"These figures were measured on {measure.hardware()}.\nThe run used {versions}."]
    for workload in WORKLOADS:
        times = {name: inference(name, workload, text, args.rounds) for name in shapes}
        parts.append(_inference_table(workload, times))
    steps = {x: training(x, text, args.rounds) for x in shapes if SHAPES[x].packed}
    rows = [[x, f"{1e3 * t[OURS]:,.0f}", f"{t[TORCH] / t[OURS]:.2f}"] for x, t in steps.items()]
    parts.append(table(["a training step on packed input", "our ms", TORCH], rows))
    if not args.shapes:
        header = ["32 sentences, in the library's own code", "seconds before", "fp32", "int8"]
        parts.append(table(header, whole.rows(text[:: len(text) // 32][:32])))
    rewrite(args.page, "results", "\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
