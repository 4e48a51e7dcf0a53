"""Run what has not been run, one process on each core, and write the tables."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean, stdev

import torch
from matplotlib import pyplot
from tqdm import tqdm

from flash_elmo.checkpoints.sources import read_model
from flash_elmo.diagnostics import measure
from flash_elmo.settings import DEFAULT_MODEL
from flash_elmo.weights import digest

from ..pages import rewrite, table
from .experiments import RECIPES, TASKS, TREC, Study
from .vectors import BASELINES, BOTH, DISTILBERT, MINI, NONE, TOP, WORD2VEC, train_word2vec

SHARES = (0.01, 0.1, 1)
ROWS = (*BASELINES, MINI, TOP, BOTH, DISTILBERT)
PLOTTED = (NONE, WORD2VEC, MINI)


def run_all(study: Study) -> None:
    jobs = [
        *product(TASKS, (MINI, *BASELINES, TOP, BOTH, DISTILBERT), [1], [""]),
        *product([TREC], [MINI], [1], RECIPES),
        *product(TASKS, PLOTTED, SHARES[:-1], [""]),
    ]
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(torch.get_num_threads(), spawn, torch.set_num_threads, (1,)) as pool:
        list(tqdm(pool.map(study.scores, *zip(*jobs, strict=True)), total=len(jobs)))


def spread(scores: list[float]) -> str:
    return f"{100 * fmean(scores):.1f} ± {100 * stdev(scores):.1f}"


def error_cut(study: Study, task: str, name: str) -> str:
    best = max(fmean(study.scores(task, baseline)) for baseline in BASELINES)
    return f"{(fmean(study.scores(task, name)) - best) / (1 - best):.0%}"


def markdown(study: Study) -> str:
    rows = [[name, *(spread(study.scores(task, name)) for task in TASKS)] for name in ROWS]
    effects = [
        [
            f"the best baseline's error removed by {name}",
            *(error_cut(study, x, name) for x in TASKS),
        ]
        for name in (MINI, BOTH)
    ]
    recipes = [
        [name or "frozen", spread(study.scores(TREC, MINI, 1, name))] for name in ("", *RECIPES)
    ]
    probes = [f"{100 * x:.1f}" for x in study.probes()]
    parts = [
        f"Measured on {measure.hardware()}. The runs took {study.core_minutes():.0f} core-minutes.",
        table(["test score", *TASKS], rows),
        table(["effect", *TASKS], effects),
        table(["recipe", TREC], recipes),
        table(["linear probe", *(f"layer {i}" for i in range(len(probes)))], [["tags", *probes]]),
        "![Scores by the share of the labels](shares.png)",
    ]
    return "\n\n".join(parts) + "\n"


def chart(study: Study, path: Path) -> None:
    figure, plots = pyplot.subplots(1, len(TASKS), figsize=(13, 3), layout="constrained")
    for (plot, task), name in product(zip(plots, TASKS, strict=True), PLOTTED):
        scores = [[100 * x for x in study.scores(task, name, share)] for share in SHARES]
        means, spreads = ([kind(x) for x in scores] for kind in (fmean, stdev))
        plot.errorbar([f"{x:.0%}" for x in SHARES], means, spreads, label=name.strip("`"))
        plot.set(title=task, xlabel="share of the labels")
    plots[0].legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.transfer", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that the study's README describes")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--page", type=Path, help="the page to write the tables into")
    choice.add_argument("--limit", type=int, help="rehearse on this many examples of each file")
    args = parser.parse_args()
    name = f"{digest(read_model(DEFAULT_MODEL))[:12]}-{args.limit or 'all'}"
    study = Study(args.data, Path(__file__).parents[2] / "build/transfer" / name, args.limit)
    study.folder.mkdir(parents=True, exist_ok=True)
    if not study.word2vec.exists():
        train_word2vec(args.data / "news", study.word2vec, args.limit)
    run_all(study)
    chart(study, (args.page.parent if args.page else study.folder) / "shares.png")
    rewrite(args.page, "results", markdown(study))


if __name__ == "__main__":
    main()
