"""Times the file that `flash-elmo export` writes, in ONNX Runtime, against `load()`."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from flash_elmo import batch_to_ids, load, threads
from flash_elmo.diagnostics import measure
from flash_elmo.formats.text import read_sentences

from .pages import rewrite, table

Text = list[list[str]]
_ROUNDS = 2  # the faster one counts
_BATCH = 32


def session_of(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads.count()
    # Otherwise its threads would go on spinning during our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def sorted_batches(text: Text) -> list[Text]:
    """The file computes the padding too, so this is the best way to call it."""
    ordered = sorted(text, key=len)
    return [ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH)]


def seconds(embed: Callable[[Text], object], calls: list[Text]) -> float:
    start = time.perf_counter()
    for call in calls:
        embed(call)
    return time.perf_counter() - start


def run_file(session: onnxruntime.InferenceSession, batch: Text) -> np.ndarray:
    return session.run(["layers"], {"ids": batch_to_ids(batch).numpy()})[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.exported", description=__doc__)
    parser.add_argument("file", type=Path, help="what `flash-elmo export` wrote")
    parser.add_argument("--model", required=True, help="the model that it was exported from")
    parser.add_argument("--text", type=Path, required=True, help="one tokenised sentence a line")
    parser.add_argument("--page", type=Path, help="write the table into this page")
    args = parser.parse_args()
    text = list(filter(None, read_sentences(args.text)))
    theirs, ours = partial(run_file, session_of(args.file)), load(args.model, cache_mb=0).embed
    np.testing.assert_allclose(theirs(text[:1])[0], ours(text[:1])[0], rtol=0, atol=1e-4)
    rows = []
    for name, calls in {
        "one at a time": [[sentence] for sentence in text[::200]],
        f"sorted batches of {_BATCH}": sorted_batches(text[::16]),
    }.items():
        turns = [(seconds(theirs, calls), seconds(ours, calls)) for _ in range(_ROUNDS)]
        best, tokens = np.min(turns, axis=0), sum(len(x) for call in calls for x in call)
        speeds = [f"{tokens / each:,.0f}" for each in best]
        rows.append([name, *speeds, f"{best[0] / best[1]:.2f}"])
    header = ["tokens a second", "the exported file", "flash-elmo, no cache", "times faster"]
    setting = f"Measured on {measure.hardware()}, with onnxruntime {onnxruntime.__version__}."
    rewrite(args.page, "exported", f"{setting}\n\n{table(header, rows)}\n")


if __name__ == "__main__":
    main()
