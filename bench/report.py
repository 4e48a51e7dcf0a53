"""Turns pytest-benchmark's JSON into tables and a chart: `python -m bench.report JSON [PAGE]`."""

import json
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib import pyplot

from .contenders import (
    ALLENNLP,
    DROP_IN,
    FP32_PEERS,
    NAMES,
    ONNX_INT8,
    OURS,
    OURS_BF16,
    OURS_INT8,
    OURS_INT16,
)
from .pages import rewrite, table
from .targets import RATIOS, for_cpu
from .workloads import ALONE, BATCH_64, CORPUS, FINE_TUNING, PROTEINS
from .workloads import NAMES as WORKLOADS

Record = dict[str, Any]

# The captions of the tables, broken into lines as they appear on the page.
_TABLES = """\
Each model has three tables. The first gives speeds in tokens a second, with the mean and the worst
cosine between a token's vector and that of the float64 reference. The second says how many times
faster flash-elmo is than the contender that the row names, with the range over the parts of the
workload. The third compares flash-elmo with the project's targets, in float32 unless a row says
otherwise."""
_KERNELS = """\
Each figure is the time in milliseconds for one operation alone, so lower is better."""
_STEPS = """\
Each figure is the median over the batches, with the range in brackets. For the last column,
AllenNLP's figure is divided by flash-elmo's for each batch separately, and the median of those
ratios is shown. The ratio varies from batch to batch, so this need not equal one column divided
by the other."""


class Results:
    def __init__(self, records: list[Record]) -> None:
        self.records = records

    def where(self, **facts: object) -> list[Record]:
        return [r for r in self.records if all(r.get(key) == facts[key] for key in facts)]

    def turns(self, name: str, workload: str) -> list[Record]:
        """AllenNLP takes a corpus in batches of 64, so that is its figure for one."""
        stand_in = BATCH_64 if (name, workload) == (ALLENNLP, CORPUS) else workload
        return self.where(table="throughput", name=name, workload=stand_in)

    def speed(self, name: str, workload: str) -> float:
        return _speed(self.turns(name, workload))

    def ratio(self, name: str, peers: Iterable[str], workload: str) -> str:
        """To the fastest of the peers, with the range over the parts that both ran."""
        peer = max(peers, key=lambda peer: self.speed(peer, workload))
        ours, theirs = self.turns(name, workload), self.turns(peer, workload)
        if not ours:
            return ""
        paired = theirs[0]["workload"] == workload
        parts = [_speed([a]) / _speed([b]) for a, b in zip(ours, theirs, strict=False) if paired]
        return f"{_speed(ours) / _speed(theirs):.2f}{_range(parts, '.2f')}"


def _speed(turns: list[Record]) -> float:
    return sum(r["tokens"] for r in turns) / sum(r["seconds"] for r in turns) if turns else 0


def _range(values: list[float], style: str) -> str:
    return f" ({min(values):{style}} to {max(values):{style}})" if len(values) > 1 else ""


def _middle(values: list[float], style: str) -> str:
    return f"{median(values):{style}}{_range(values, style)}"


def _speed_rows(results: Results) -> Iterator[list[str]]:
    for name in NAMES:
        speeds = [results.speed(name, workload) for workload in WORKLOADS]
        error = results.turns(name, ALONE)[0]
        cosines = f"{error['mean_cosine']:.5f} / {error['worst_cosine']:.5f}"
        yield [name, *(f"{speed:,.0f}" if speed else "" for speed in speeds), cosines]


def _ratio_rows(results: Results) -> Iterator[list[str]]:
    for label, name, peers in [
        ("`Elmo` with no cache, against AllenNLP", DROP_IN, [ALLENNLP]),
        ("fp32 against AllenNLP", OURS, [ALLENNLP]),
        ("fp32 against the faster of torch and ONNX Runtime", OURS, FP32_PEERS),
        ("int16 against AllenNLP", OURS_INT16, [ALLENNLP]),
        ("int16 against our own fp32", OURS_INT16, [OURS]),
        ("int8 against AllenNLP", OURS_INT8, [ALLENNLP]),
        ("int8 against our own fp32", OURS_INT8, [OURS]),
        ("int8 against ONNX Runtime int8", OURS_INT8, [ONNX_INT8]),
    ]:
        ran = [any(results.turns(peer, workload) for peer in peers) for workload in WORKLOADS]
        ratios = [
            results.ratio(name, peers, w) if r else "" for w, r in zip(WORKLOADS, ran, strict=True)
        ]
        yield [label, *ratios]


def _kernel_rows(results: Results, names: list[str]) -> Iterator[list[str]]:
    for kernel in dict.fromkeys(r["kernel"] for r in results.where(table="kernels")):
        runs = [results.where(kernel=kernel, name=name)[0] for name in names]
        yield [kernel, *(f"{1e3 * r['seconds'] / r['calls']:.3g}" for r in runs)]


def _situation_rows(shape: str, results: Results) -> Iterator[list[str]]:
    for label, workload, unit, target in [
        ("fp32 on a corpus, against torch's bare product", CORPUS, "GFLOP/s", "90%"),
        ("memory bandwidth reached one sentence at a time", ALONE, "GB/s", "90%"),
    ]:
        turns = results.turns(OURS, workload)
        shares = [r["needed"] / r["seconds"] / r["limit"] for r in turns]
        limit = median(r["limit"] for r in turns) / 1e9
        if shape != "mini":  # whose weights stay in the cache
            yield [f"{label}, of about {limit:.0f} {unit}", _middle(shares, ".0%"), target]
    for label, workload, name, peer, *targets in RATIOS[shape]:
        yield [label, results.ratio(name, [peer], workload), for_cpu(*targets)]
    for r in results.where(table="situations"):
        for label, style, target, values in r["rows"]:
            yield [label, _middle(values, style), target]
    for r in results.where(table="start"):
        yield [
            f"seconds from process start to first vector: {r['name']}",
            f"{r['seconds']:.1f}",
            "",
        ]
    for r in results.where(table="memory"):
        yield [f"peak GB for one batch of 64: {r['name']}", f"{r['peak'] / 1e9:.2f}", ""]
    for r in results.where(table="command"):
        yield ["peak GB for `flash-elmo embed` on the corpus", f"{r['peak'] / 1e9:.2f}", ""]


def _measured_on(machine: Record) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "onnxruntime", "allennlp"))
    return (
        f"These figures were measured on {machine['hardware']}.\n"
        f"The run used {versions}, and read {machine['text']}."
    )


def _fine_tuning_rows(shapes: dict[str, Results]) -> Iterator[list[str]]:
    for shape, results in shapes.items():
        theirs, ours = (results.where(table=FINE_TUNING, name=n) for n in (ALLENNLP, DROP_IN))
        if not ours:
            continue
        for label, key, unit in ("seconds", "step_seconds", 1), ("peak GB", "peak", 1e9):
            figures = [_middle([r[key] / unit for r in runs], ".2f") for runs in (theirs, ours)]
            ratios = [a[key] / b[key] for a, b in zip(theirs, ours, strict=True)]
            yield [f"`{shape}`, {label}", *figures, _middle(ratios, ".2f")]


def fine_tuning(machine: Record, shapes: dict[str, Results]) -> str:
    header = ["one step", ALLENNLP, "flash-elmo `Elmo`", "median of the ratios"]
    return f"{_measured_on(machine)}\n\n{_STEPS}\n\n{table(header, _fine_tuning_rows(shapes))}\n"


def markdown(machine: Record, shapes: dict[str, Results]) -> str:
    parts = [_measured_on(machine), _TABLES]
    for shape, results in shapes.items():
        parts += [
            f"### `{shape}`",
            table(["tokens a second", *WORKLOADS, "mean / worst cosine"], _speed_rows(results)),
            table(["times faster (range)", *WORKLOADS], _ratio_rows(results)),
            table(["situation", "median (range)", "target"], _situation_rows(shape, results)),
        ]
        if names := list(dict.fromkeys(r["name"] for r in results.where(table="kernels"))):
            parts += [_KERNELS, table(["milliseconds", *names], _kernel_rows(results, names))]
    return "\n\n".join(parts) + "\n"


def chart(path: Path, title: str, results: Results) -> None:
    shown = ALONE, BATCH_64, CORPUS, PROTEINS
    names = [name for name in reversed(NAMES) if name not in (DROP_IN, OURS_BF16)]
    colours = ["#d9480f" if name.startswith(OURS) else "#868e96" for name in names]
    figure, axes = pyplot.subplots(
        1, len(shown), figsize=(11, 3), sharey=True, layout="constrained"
    )
    for plot, workload in zip(axes, shown, strict=True):
        bars = plot.barh(names, [results.speed(name, workload) for name in names], color=colours)
        plot.bar_label(bars, fmt="{:,.0f}", padding=2, fontsize=8)
        plot.set(title=workload, xticks=[], xmargin=0.2)
        plot.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(title, fontsize=10)
    figure.savefig(path, dpi=90)


def main(source: Path, page: Path | None = None) -> None:
    run = json.loads(source.read_text())
    records = [{**b["extra_info"], "seconds": b["stats"]["median"]} for b in run["benchmarks"]]
    names = dict.fromkeys(r["shape"] for r in records)
    shapes = {name: Results([r for r in records if r["shape"] == name]) for name in names}
    machine, tables = run["machine_info"], {r["table"] for r in records}
    if "throughput" in tables:
        rewrite(page, "results", markdown(machine, shapes))
        if page:
            title = f"Tokens a second, original shape. {machine['hardware']}"
            chart(page.with_name("speeds.png"), title, shapes["original"])
    if FINE_TUNING in tables:
        rewrite(page, FINE_TUNING, fine_tuning(machine, shapes))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
