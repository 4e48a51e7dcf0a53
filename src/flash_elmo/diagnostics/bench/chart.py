"""A sweep's report as a chart: a panel of bars for each number of threads and batch size."""

import statistics
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import facts
from .contenders import OUR_MODULE, OURS
from .markdown import batch_name, distinct, name_of
from .sweep import Result

_OUR_COLOUR, _RIVALS_COLOUR = "#d9480f", "#868e96"


def draw(report: dict[str, Any], path: Path, image_format: str) -> None:
    results, info = report["results"], report["info"]
    counts, sizes = distinct(results, "threads"), distinct(results, "batch")
    names = list(dict.fromkeys(map(name_of, results)))
    inches = max(8, 2 + 2.8 * len(sizes)), 0.5 + len(counts) * (0.6 + 0.32 * len(names))
    figure = Figure(inches, layout="constrained")
    panels = figure.subplots(len(counts), len(sizes), sharey=True, sharex="col", squeeze=False)
    for count, row in zip(counts, panels, strict=True):
        for size, panel in zip(sizes, row, strict=True):
            _bars(panel, names, [x for x in results if (x["threads"], x["batch"]) == (count, size)])
            panel.set_title(f"{batch_name(size)}, {facts.counted(count, 'thread')}", fontsize=10)
    panels[0, 0].set_yticks(range(len(names)), [name.replace("`", "") for name in names])
    panels[0, 0].invert_yaxis()
    title = (
        f"Tokens a second, as median and range, for {info['model']}\n"
        f"{info['processor']}, {info['target'] or info['backend']} kernels"
    )
    figure.suptitle(title, fontsize=10, parse_math=False)
    figure.savefig(path, format=image_format, dpi=100)


def _bars(panel: Axes, names: list[str], results: list[Result]) -> None:
    for result in results:
        speeds = result["tokens_per_second"]
        middle = statistics.median(speeds)
        bar = panel.barh(
            names.index(name_of(result)),
            middle,
            xerr=[[middle - min(speeds)], [max(speeds) - middle]],
            color=_OUR_COLOUR if result["contender"] in (OURS, OUR_MODULE) else _RIVALS_COLOUR,
            error_kw={"linewidth": 0.8},
        )
        panel.bar_label(bar, [f"{middle:,.0f}"], padding=3, fontsize=8)
    panel.set(xticks=[], xmargin=0.22)
    panel.spines[["top", "right", "bottom"]].set_visible(False)
