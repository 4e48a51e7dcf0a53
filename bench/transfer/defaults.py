"""Scores and residues' labels: `fit` with its default settings, beside a linear baseline."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from flash_elmo import load, transfer
from flash_elmo.formats.inputs import Input
from flash_elmo.transfer.labelled import Example, read_labelled

from ..pages import rewrite, table

_PENALTIES = 10.0 ** np.arange(-2, 5)  # of which the development file chooses one
_WINDOW = 15
_SYMBOLS = 27  # the letters, and one for a place beyond either end
Features = Callable[[list[Example]], np.ndarray]


def sick_scores(data: Path) -> list[str]:
    files = [data / "sick-scores" / f"{part}.tsv.gz" for part in ("train", "dev", "test")]
    columns = {
        "text_column": "sentence_A",
        "pair_column": "sentence_B",
        "label_column": "relatedness_score",
    }
    model = load()

    def compared(examples: list[Example]) -> np.ndarray:
        u, v = (model.embed([x.texts[i] for x in examples], "average", "mean") for i in (0, 1))
        return np.hstack([abs(u - v), u * v])

    baseline = _ridge([Input(x, language="en", **columns) for x in files], compared, True)
    task = transfer.fit(files[0], dev=files[1], label_type="scores", tokenize=True, **columns)
    figures = stats.pearsonr(*baseline)[0], task.evaluate(files[2], **columns)["pearson"]
    about = "SICK relatedness", "Pearson", "ridge regression on pooled vectors"
    return [*about, *(f"{x:.3f}" for x in figures)]


def gb1(data: Path) -> list[str]:
    files = [data / "gb1" / f"{part}.csv" for part in ("train", "dev", "test")]
    flags = {"text_column": "sequence", "label_column": "target", "residues": True}

    def one_hot(examples: list[Example]) -> np.ndarray:
        return _one_hot(np.array([_codes(x) for x in examples])).toarray()

    baseline = _ridge([Input(file, **flags) for file in files], one_hot, False)
    task = transfer.fit(files[0], dev=files[1], label_type="scores", **flags)
    figures = stats.spearmanr(*baseline)[0], task.evaluate(files[2], **flags)["spearman"]
    about = "GB1 fitness", "Spearman", "ridge regression on one-hot residues"
    return [*about, *(f"{x:.3f}" for x in figures)]


def structure(data: Path) -> list[str]:
    train, test = (
        (data / "structure" / f"{part}.fasta", data / "structure" / f"{part}-labels.fasta")
        for part in ("train", "test")
    )

    def windows(proteins: Path, labels: Path) -> tuple[sparse.csr_matrix, list[str]]:
        examples = read_labelled(Input(proteins), labels).examples
        padded = (np.pad(_codes(x), _WINDOW // 2, constant_values=_SYMBOLS - 1) for x in examples)
        rows = [np.lib.stride_tricks.sliding_window_view(codes, _WINDOW) for codes in padded]
        return _one_hot(np.concatenate(rows)), [label for x in examples for label in x.labels]

    baseline = LogisticRegression(max_iter=300).fit(*windows(*train)).score(*windows(*test))
    ours = transfer.fit(train[0], labels=train[1]).evaluate(test[0], labels=test[1])["score"]
    about = "secondary structure", "accuracy", f"logistic regression on a window of {_WINDOW}"
    return [*about, *(f"{100 * x:.1f}" for x in (baseline, ours))]


def _ridge(files: list[Input], features: Features, scaled: bool) -> tuple[np.ndarray, list[float]]:
    """The predictions for the last file, and its scores."""
    parts = (read_labelled(file).examples for file in files)
    train, dev, test = ((features(some), [float(x.labels[0]) for x in some]) for some in parts)
    fits = [
        make_pipeline(StandardScaler(with_std=scaled), Ridge(x)).fit(*train) for x in _PENALTIES
    ]
    return max(fits, key=lambda fit: fit.score(*dev)).predict(test[0]), test[1]


def _codes(example: Example) -> np.ndarray:
    return np.array([ord(residue) - ord("A") for residue in example.tokens])


def _one_hot(codes: np.ndarray) -> sparse.csr_matrix:
    rows, width = codes.shape
    columns = (codes + _SYMBOLS * np.arange(width)).ravel()
    parts = np.ones(codes.size), columns, width * np.arange(rows + 1)
    return sparse.csr_matrix(parts, (rows, width * _SYMBOLS))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.transfer.defaults", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that the study's README describes")
    parser.add_argument("--page", type=Path, help="the page to write the table into")
    args = parser.parse_args()
    rows = [task(args.data) for task in (sick_scores, gb1, structure)]
    header = ["test file", "measure", "baseline", "the baseline's score", "`fit` with `mini`"]
    rewrite(args.page, "defaults", table(header, rows) + "\n")


if __name__ == "__main__":
    main()
