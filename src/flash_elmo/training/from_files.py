"""`train`: from the files and the first model that a user names to a run."""

from pathlib import Path

import torch

from ..checkpoints import seeded
from ..checkpoints.options import ModelOptions, parse_options, read_json
from ..checkpoints.softmax import Softmax
from ..checkpoints.sources import files_of, read_with_softmax
from ..checkpoints.urls import without_secrets
from ..checkpoints.writer import options_file
from ..files.destination import require_apart
from ..formats.inputs import Input
from ..weights import Weights
from .initial import fresh_weights
from .model_folder import files_in
from .recipe import SIZES, Recipe
from .run import Run
from .team import join_team

_MINI_FILTERS = (1, 32), (2, 32), (3, 64), (4, 128), (5, 128), (6, 128)


def train(
    corpus: list[Input],
    held_out: Input | None,
    out: Path,
    recipe: Recipe,
    *,
    start: str | None,
    size: str | None,
    device: str,
    epochs: float,
    dtype: str,
    save_minutes: float,
    resume: bool,
    force: bool,
) -> None:
    """Adapt the model `start`, or else train a new one of this `size`."""
    files = [source.path for source in corpus]
    if held_out and held_out.path.resolve() in [file.resolve() for file in files]:
        raise ValueError(f"{held_out.path} is in the corpus too, so it is not held out.")
    files += [held_out.path] if held_out else []
    require_apart(files_in(out), files if start is None else files + files_of(start))
    weights, softmax = _first_model(start, size or "mini", recipe.seed, out)
    # Moments that fade towards zero would otherwise slow the arithmetic on some CPUs.
    torch.set_flush_denormal(True)
    try:
        with join_team(device) as team:
            adapting = start is not None
            run = Run(out, recipe, epochs, team, adapting, dtype, save_minutes, resume, force)
            run.train(weights, softmax, corpus, held_out)
    finally:
        torch.set_flush_denormal(False)


def _first_model(
    start: str | None, size: str, seed: int, out: Path
) -> tuple[Weights, Softmax | None]:
    if start is not None:
        return read_with_softmax(start)
    weights, file = fresh_weights(_options(size), seed), Path(size)
    # The output's own options.json may give the size, if the run would write the same bytes.
    if file.is_file() and file.read_bytes() != options_file(weights):
        require_apart(files_in(out), [file])
    return weights, None


def _options(size: str) -> ModelOptions:
    shapes = {"mini": seeded.Shape(384, 192, 1, filters=_MINI_FILTERS), **seeded.PUBLISHED}
    if size.lower() in shapes:
        return parse_options(seeded.options(shapes[size.lower()]), size)
    if not Path(size).is_file():
        raise ValueError(f"--size must be {SIZES} or an options file, not {without_secrets(size)}.")
    return parse_options(read_json(Path(size)), size)
