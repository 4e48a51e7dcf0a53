"""The layers' times, as the tables of README.md. Each takes the seconds of each shape."""

from statistics import geometric_mean

from ..pages import table
from .layers import Seconds
from .peers import FP32_PEERS, INT8_PEERS, OURS, TORCH


def inference(workload: str, times: dict[str, Seconds]) -> str:
    rows = []
    for name, seconds in times.items():
        ours = " / ".join(f"{1e3 * seconds[x]:,.1f}" for x in OURS)
        rows.append([name, ours, *(f"{x:.2f}" if x else "" for x in _ratios(seconds))])
    columns = zip(*(_ratios(x) for name, x in times.items() if name != "tiny"), strict=True)
    if known := [list(filter(None, column)) for column in columns]:
        rows.append(
            ["geometric mean", "", *(f"{geometric_mean(x):.2f}" if x else "" for x in known)]
        )
    header = [workload, f"our ms, {' / '.join(OURS)}", *FP32_PEERS, "the best", *INT8_PEERS]
    return table(header, rows)


def training(times: dict[str, Seconds]) -> str:
    rows = [[x, f"{1e3 * t['fp32']:,.0f}", f"{t[TORCH] / t['fp32']:.2f}"] for x, t in times.items()]
    return table(["a training step on packed input", "our ms", TORCH], rows)


def _ratios(seconds: Seconds) -> list[float | None]:
    fp32 = [seconds[x] / seconds["fp32"] if x in seconds else None for x in FP32_PEERS]
    int8 = [seconds[x] / seconds["int8"] if x in seconds else None for x in INT8_PEERS]
    return [*fp32, min(filter(None, fp32)), *int8]
