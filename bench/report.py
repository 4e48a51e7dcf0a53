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
    NO_CACHE,
    ONNX_INT8,
    OURS,
    OURS_INT8,
)
from .pages import rewrite, table
from .workloads import ALONE, BATCH_64, CORPUS, FINE_TUNING, PROTEINS
from .workloads import NAMES as WORKLOADS

Record = dict[str, Any]

# The captions of the tables, broken into lines as they appear on the page.
_LIMITS = """\
The first table shows what the machine itself can do: its peak arithmetic rate at each precision,
and its memory bandwidth. Each was measured many times during the run."""
_SPEEDS = """\
Each figure is a speed in tokens a second. The last column gives the mean and the worst cosine
between a token's vector and that of the float64 reference."""
_RATIOS = """\
Each figure says how many times faster flash-elmo is than the contender that the row names. The
brackets give the range over the parts of the workload."""
_KERNELS = """\
Each figure is the time in milliseconds for one operation alone, so lower is better."""
_OTHERS = """\
The last table covers use of the hardware, start-up time and memory. A row that names no contender
describes flash-elmo in float32."""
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
        ("fp32 against itself with no cache", OURS, [NO_CACHE]),
        ("int8 against AllenNLP", OURS_INT8, [ALLENNLP]),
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


def _other_rows(results: Results) -> Iterator[list[str]]:
    for label, workload, work, limit in [
        ("fp32 peak reached on the whole corpus", CORPUS, "flops", "fp32"),
        ("memory bandwidth reached on one sentence at a time", ALONE, "bytes", "bandwidth"),
    ]:
        turns = results.turns(OURS, workload)
        best = max(limits[limit] for r in results.records for limits in r.get("limits", []))
        yield [label, _middle([r[work] / r["seconds"] / best for r in turns], ".0%")]
    pairs = zip(results.where(threads=1), results.where(threads=2), strict=True)
    yield [
        "speed-up from one thread to two",
        _middle([a["seconds"] / b["seconds"] for a, b in pairs], ".2f"),
    ]
    for name in (ALLENNLP, DROP_IN, OURS):
        seconds = [r["seconds"] for r in results.where(table="start", name=name)]
        yield [f"seconds from process start to first vector: {name}", _middle(seconds, ".1f")]
    for r in results.where(table="memory"):
        yield [f"peak GB for one batch of 64: {r['name']}", f"{r['peak'] / 1e9:.2f}"]
    for r in results.where(table="command"):
        yield ["peak GB for `flash-elmo embed` on the corpus", f"{r['peak'] / 1e9:.2f}"]
        (embed,) = results.where(table="embed")
        share = embed["seconds"] / r["seconds"]
        yield ["that command's speed, relative to a script that calls `embed()`", f"{share:.0%}"]


def _measured_on(machine: Record) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "onnxruntime", "allennlp"))
    return (
        f"These figures were measured on {machine['hardware']}.\n"
        f"The run used {versions}, and read {machine['text']}."
    )


def _fine_tuning_rows(shapes: dict[str, Results]) -> Iterator[list[str]]:
    for shape, results in shapes.items():
        theirs, ours = (results.where(table=FINE_TUNING, name=n) for n in (ALLENNLP, DROP_IN))
        for label, key, unit in ("seconds", "step_seconds", 1), ("peak GB", "peak", 1e9):
            figures = [_middle([r[key] / unit for r in runs], ".2f") for runs in (theirs, ours)]
            ratios = [a[key] / b[key] for a, b in zip(theirs, ours, strict=True)]
            yield [f"`{shape}`, {label}", *figures, _middle(ratios, ".2f")]


def fine_tuning(machine: Record, shapes: dict[str, Results]) -> str:
    header = ["one step", ALLENNLP, "flash-elmo `Elmo`", "median of the ratios"]
    return f"{_measured_on(machine)}\n\n{_STEPS}\n\n{table(header, _fine_tuning_rows(shapes))}\n"


def markdown(machine: Record, shapes: dict[str, Results]) -> str:
    limits = [
        x for results in shapes.values() for r in results.records for x in r.get("limits", [])
    ]
    rates = [[x[key] / 1e9 for x in limits] for key in limits[0]]
    parts = [
        _measured_on(machine),
        _LIMITS,
        table(
            ["limit", "fp32 GFLOP/s", "bf16 GFLOP/s", "int8 GOP/s", "memory reads, GB/s"],
            [[kind.__name__, *(f"{kind(r):.0f}" for r in rates)] for kind in (max, median, min)],
        ),
    ]
    for shape, results in shapes.items():
        names = list(dict.fromkeys(r["name"] for r in results.where(table="kernels")))
        parts += [
            f"### `{shape}` shape, untrained",
            _SPEEDS,
            table(["tokens a second", *WORKLOADS, "mean / worst cosine"], _speed_rows(results)),
            _RATIOS,
            table(["times faster (range)", *WORKLOADS], _ratio_rows(results)),
            _KERNELS,
            table(["milliseconds", *names], _kernel_rows(results, names)),
            _OTHERS,
            table(["other figures", "median (range)"], _other_rows(results)),
        ]
    return "\n\n".join(parts) + "\n"


def chart(path: Path, title: str, results: Results) -> None:
    shown = ALONE, BATCH_64, CORPUS, PROTEINS
    names = [name for name in reversed(NAMES) if name not in (DROP_IN, NO_CACHE)]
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
            chart(page.with_suffix(".png"), title, shapes["original"])
    if FINE_TUNING in tables:
        rewrite(page, FINE_TUNING, fine_tuning(machine, shapes))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
