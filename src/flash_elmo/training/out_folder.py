"""The one rule for the --out of `train`, `convert` and `fit`: none spoils what another wrote."""

from pathlib import Path

from ..checkpoints.softmax import SOFTMAX, VOCABULARY
from ..files.destination import contents, require_parent

MODEL = ("options.json", VOCABULARY, SOFTMAX, "weights.hdf5")
STATE = "training.pt"
DESCRIPTION, HEADS = "task.json", "task.hdf5"
WORDS, VECTORS = "word_vectors.json", "word_vectors.npy"
_WRITES = {
    "train": {STATE, *MODEL},
    "convert": {*MODEL},
    "fit": {DESCRIPTION, HEADS, WORDS, VECTORS, "options.json", "weights.hdf5"},
}


def require_free(out: Path, command: str, force: bool) -> None:
    """`force` lets a command replace its own kind of folder, and no other.

    `convert` and `fit` replace the whole folder. `train` leaves a user's files in it alone.
    """
    require_parent(out)
    if not out.exists():
        return
    if not out.is_dir():
        raise FileExistsError(f"{out} is not a folder. Give another --out.")
    names = {file.name for file in contents(out)}
    own = names & _WRITES[command]
    if names >= {DESCRIPTION, HEADS} and command != "fit":
        raise FileExistsError(f"{out} holds a task model, which `fit` wrote. Give another --out.")
    if DESCRIPTION not in names and command == "fit":  # then a biLM in it is not a task's
        own = set()
    if names != own and command != "train":
        raise FileExistsError(
            f"{out} holds {min(names - own)}, which `{command}` did not write and which would be "
            "lost. Give another --out."
        )
    if own and not force:
        way = "--resume to go on, or --force" if STATE in own else "--force"
        raise FileExistsError(f"{out} already has {min(own)}. Use {way} to replace it.")
