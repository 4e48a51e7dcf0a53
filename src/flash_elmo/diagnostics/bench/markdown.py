"""A sweep's report as Markdown, ready to paste into a bug report."""

import statistics
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .. import facts
from .contenders import OUR_MODULE, OURS
from .sweep import Result
from .workloads import ALL, SORTED_BATCH, BatchSize

_STAGES = {
    "reading": "reading and tokenising",
    "character_encoder": "character encoder",
    "input_products": "input products",
    "lstm_steps": "LSTM steps",
    "outside_kernels": "outside the kernels",
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def median_and_range(values: Sequence[float], style: str) -> str:
    middle, low, high = (format(pick(values), style) for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def name_of(result: Result) -> str:
    if result["contender"] == OUR_MODULE:
        return "flash-elmo `Elmo`, no cache"
    return f"{OURS} {result['precision']}" if result["contender"] == OURS else result["contender"]


def batch_name(size: BatchSize) -> str:
    return {1: "one at a time", ALL: "whole corpus"}.get(size, f"batches of {size}")


def distinct(results: list[Result], key: str) -> list[Any]:
    return list(dict.fromkeys(result[key] for result in results))


def markdown(report: dict[str, Any]) -> str:
    results = report["results"]
    about = report["info"] | {key: report[key] for key in ("libraries", "text", "repeat")}
    parts = ["```text\n" + "\n".join(facts.lines(about)) + "\n```"]
    for rival in distinct(results, "contender"):
        if rival not in (OURS, OUR_MODULE):
            parts += _ratios(results, rival)
    parts += [*_speeds(report), *_stages(report)]
    if "cudnn" in report:
        parts.append(report["cudnn"])
    return "\n\n".join([*parts, *report["notes"]])


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _ratios(results: list[Result], rival: str) -> Iterator[str]:
    theirs = {(x["threads"], x["batch"]): x for x in results if x["contender"] == rival}
    rows: dict[tuple[str, str], dict[BatchSize, str]] = {}
    for result in results:
        peer = theirs.get((result["threads"], result["batch"]))
        if peer and result["contender"] in (OURS, OUR_MODULE):
            turns = zip(result["tokens_per_second"], peer["tokens_per_second"], strict=True)
            row = rows.setdefault((name_of(result), str(result["threads"])), {})
            row[result["batch"]] = median_and_range([a / b for a, b in turns], ".1f")
    sizes = distinct(results, "batch")
    yield table(
        [f"times as fast as {rival}", "threads", *map(batch_name, sizes)],
        ([*name, *(row.get(size, "") for size in sizes)] for name, row in rows.items()),
    )


def _speeds(report: dict[str, Any]) -> Iterator[str]:
    def cells(result: Result) -> list[str]:
        waits, error = result.get("latency_ms", {}), result["error"]
        return [
            name_of(result),
            str(result["threads"]),
            str(result["batch"]),
            median_and_range(result["tokens_per_second"], ",.0f"),
            " / ".join(f"{wait:,.1f}" for wait in waits.values()),
            f"{result['peak_mb']:,.0f}" if result["peak_mb"] else "",
            *(_error_cells(error) if error else ["", ""]),
        ]

    results, against = report["results"], report["error_against"]
    yield table(
        [
            "contender",
            "threads",
            "batch",
            "tokens a second",
            "ms a sentence, p50 / p90 / p99",
            "peak MB",
            "largest error",
            "relative error",
        ],
        map(cells, results),
    )
    sentences = [
        "Speeds and ratios are medians over the turns, with the range in brackets.",
        "Every turn starts with an empty word cache.",
    ]
    if any(x["batch"] == ALL and x["contender"] != OURS for x in results):
        sentences.append(
            f"AllenNLP and ONNX Runtime get a whole corpus sorted by length, {SORTED_BATCH} "
            "sentences at a time."
        )
    if against:
        sentences.append(f"Errors are measured against {against}.")
    yield _paragraph(" ".join(sentences))


def _error_cells(error: dict[str, Any]) -> list[str]:
    largest, relative = (
        "not finite" if error[key] is None else f"{error[key]:.1e}"
        for key in ("largest", "relative")
    )
    return [largest, relative if error["ok"] else f"{relative}, past its tolerance"]


def _stages(report: dict[str, Any]) -> Iterator[str]:
    rates = {product["threads"]: product["gflops"] for product in report["bare_products"]}
    if not rates:
        return

    def cells(result: Result) -> list[str]:
        seconds, best = result["seconds"], max(rates[result["threads"]].values())
        return [
            name_of(result),
            str(result["threads"]),
            str(result["batch"]),
            *(f"{seconds[stage] / sum(seconds.values()):.1%}" for stage in _STAGES),
            f"{result['gflops']:,.0f}",
            f"{result['gflops'] / best:.0%}",
        ]

    header = ["where the time goes", "threads", "batch", *_STAGES.values()]
    rows = (cells(result) for result in report["results"] if "seconds" in result)
    yield table([*header, "GFLOP/s", "of the best bare product"], rows)
    yield _paragraph(
        "The input products are the first LSTM layer's, for the upper layers' are fused with "
        "their steps. The rate counts only the arithmetic that the text needs. "
        "The bare product is one large "
        "float32 matrix product in each library that is installed, so an integer precision can "
        "pass it."
    )
    libraries = list(next(iter(rates.values())))
    yield table(
        ["bare product, GFLOP/s", *libraries],
        (
            [facts.counted(count, "thread"), *(f"{rate[name]:,.0f}" for name in libraries)]
            for count, rate in rates.items()
        ),
    )
