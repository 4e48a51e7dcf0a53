"""bilm-tf's training checkpoints and TF Hub's modules. TensorFlow itself reads their variables."""

import os
import re
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import writing_to
from ..files.lines import read_lines
from ..weights import Weights
from . import folders, tars
from .assumed import OptionsUnknown, assumed_checkpoint, lent_options
from .downloads import local
from .options import read_json
from .reader import Checkpoint, cell_name, checked_options
from .softmax import SPECIAL, Softmax, Vocabulary
from .urls import without_secrets
from .weight_file import WeightFile

_HUB = "tfhub_module.pb", "saved_model.pb"
_INDEX = "*.index"
_EPOCHS = "epochs", "saves/epochs", "*/saves/epochs"  # DeepPavlov's, with a folder for each
_OPTIONS = ("options.json",), ("*options*.json",)
_VOCABULARY = ("vocab.txt",), ("vocab.txt.gz",), ("*vocab*.txt", "*vocab*.txt.gz")
# Optimisers' sums and the carried state are variables too, and match neither of these.
_AS_PUBLISHED = re.compile(r"(?:.*/)?(char_embed|embedding|CNN\w*/[Wb]_\w+|softmax/[Wb])")
_OF_A_CELL = re.compile(
    r"(?:.*/)?RNN_([01])/(?:.*/cell_?(\d+)|rnn)/(?:rnn/)?lstm_?cell/(projection/)?"
    r"(kernel|weights|bias|biases|W_0|W_P_0|B)",
    re.IGNORECASE,
)
_MIX = re.compile(r".*(aggregation/weights|_ELMo_W|aggregation/scaling|_ELMo_gamma)")


@dataclass
class Files:
    index: Path  # its variables are in the files beside it
    options: Path | None
    vocabulary: Path | None
    name: str  # for messages, since the files may be temporary
    assume: bool = False  # whether the user asked for the published options

    def all(self) -> list[Path]:
        data = [file for file in self.index.parent.iterdir() if file.stem == self.index.stem]
        return [*data, *filter(None, [self.options, self.vocabulary])]


@contextmanager
def find_files(given: str, options: str | None, vocabulary: Path | None) -> Iterator[Files]:
    """`given` is a folder, a tar or zip of one, its URL, or a checkpoint. The user's files win."""
    lent = options and lent_options(options)
    own, assume = checked_options(lent) if lent else None, bool(options) and not lent
    with ExitStack() as unpacked:
        with local(given) as source:  # only a download that holds no checkpoint is discarded
            top = unpacked.enter_context(_unpacked(source))
            index, folder = _index_in(top, source)
        places = _places_around(folder, top)
        own = own if options else _nearest(places, _OPTIONS, "--options")
        vocabulary = vocabulary or _nearest(places, _VOCABULARY, "--vocab")
        name = str(index.with_suffix("") if top == source and index.parent == folder else source)
        files = Files(index, own, vocabulary, name, assume)
        for file in files.all():
            folders.refuse_lfs_pointer(file)
        yield files


def read_tensorflow(files: Files) -> tuple[Weights, Softmax | None]:
    datasets = _datasets(files)
    if "char_embed" not in datasets:
        what = "word-level models are not supported" if "embedding" in datasets else "it is no ELMo"
        raise ValueError(f"{files.name} has no char_embed: {what}.")
    if not any(name.startswith("RNN_1") for name in datasets):
        raise ValueError(f'{files.name} has no RNN_1: models must be "bidirectional".')
    if len(datasets["char_embed"]) == 262:  # a graph for inference puts a row for padding first
        datasets["char_embed"] = datasets["char_embed"][1:]
    if files.options:
        checkpoint = Checkpoint(read_json(files.options), datasets, files.options.name, files.name)
    elif files.assume:
        checkpoint = assumed_checkpoint(datasets, files.name)
    else:
        way_out = "Give --options its options.json, or --options original for the published values."
        raise OptionsUnknown.of(files.name, way_out)
    weights = checkpoint.weights()
    if "softmax/W" not in datasets:
        return weights, None
    if files.vocabulary is None:
        warnings.warn(
            f"{files.name} has a softmax but no vocabulary, so the softmax is left out. "
            "To keep it, give the file that it was trained with as --vocab.",
            stacklevel=2,
        )
        return weights, None
    arrays = WeightFile(datasets, files.name, files.vocabulary.name)
    words = _words(files.vocabulary, len(datasets["softmax/W"]))
    weight = arrays.read("softmax/W", len(words), checkpoint.options.width)
    bias, order = arrays.read("softmax/b", len(words)), _marks_first(words, files.vocabulary)
    spelled = [*SPECIAL, *(_as_one_token(words[i]) for i in order[len(SPECIAL) :])]
    return weights, Softmax(weight[order], bias[order], Vocabulary(spelled))


@contextmanager
def _unpacked(source: Path) -> Iterator[Path]:
    is_tar = tars.is_tar(source)  # asked first, since a tar that holds a zip passes for one
    if not is_tar and not zipfile.is_zipfile(source):
        yield source
        return
    with tempfile.TemporaryDirectory() as scratch:
        if is_tar:
            tars.unpack(source, Path(scratch))
        else:
            _unzip(source, Path(scratch))
        yield Path(scratch)


def _unzip(source: Path, folder: Path) -> None:
    try:
        with writing_to(folder.parent), zipfile.ZipFile(source) as archive:
            archive.extractall(folder)
    except (zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise folders.damaged(source, "a zip", error, brief=True) from None


def _index_in(top: Path, source: Path) -> tuple[Path, Path]:
    """The latest checkpoint's index, and the model's folder."""
    if not top.is_dir():
        for index in Path(f"{top}.index"), top.with_suffix(".index"):
            if index.is_file():
                return index, index.parent
        if not top.exists():
            raise FileNotFoundError(f"There is no file or folder {without_secrets(source)}.")
    else:
        folder = _latest_epoch(top) or Path(str(folders.descend(top, _INDEX, *_HUB)))
        is_hub = folders.matching(folder, *_HUB) and (folder / "variables").is_dir()
        # The file `checkpoint` is not read: it holds a path on the machine that trained the model.
        if found := folders.matching(folder / "variables" if is_hub else folder, _INDEX):
            return Path(str(max(found, key=_numbers_in))), folder
    raise ValueError(
        f"{source} is neither a TensorFlow checkpoint, which has a file *.index, nor a TF Hub "
        "module. Other models need no converting: give them to --model as they are."
    )


def _latest_epoch(top: Path) -> Path | None:
    epochs = [index.parent for x in _EPOCHS for index in top.glob(f"{x}/[0-9]*/{_INDEX}")]
    if len({epoch.parent for epoch in epochs}) > 1:
        raise ValueError(f"{top} holds several of DeepPavlov's models. Give one folder.")
    return max(epochs, key=_numbers_in, default=None)


def _numbers_in(entry: folders.Entry) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", entry.name)]


def _places_around(folder: Path, top: Path) -> list[Path]:
    """Where a checkpoint's options and vocabulary may be, the nearest first."""
    folder, top = Path(os.path.abspath(folder)), Path(os.path.abspath(top))
    given = [above for above in folder.parents if above.is_relative_to(top)]
    # DeepPavlov has them beside `saves`, even if the user named something inside that.
    saves = [above for above in (folder, *folder.parents[:2]) if above.name == "saves"]
    return [folder, *given, *(above.parent for above in saves)]


def _nearest(places: list[Path], names: folders.Names, flag: str) -> Path | None:
    found = (folders.best(place, names, f"Choose one with {flag}.") for place in places)
    return next((Path(str(file)) for file in found if file), None)


def _datasets(files: Files) -> dict[str, np.ndarray]:
    """The model's variables, under the names of the published layout."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    try:
        reader = tf.train.load_checkpoint(str(files.index.with_suffix("")))
        names = sorted(reader.get_variable_to_shape_map())
        found = {new: reader.get_tensor(old) for old in names if (new := _published_name(old))}
        mix = {name: reader.get_tensor(name) for name in names if _MIX.fullmatch(name)}
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        raise folders.damaged(files.name, "a checkpoint", error, brief=True) from None
    # The module's `elmo` is the plain mean if its layers weigh the same and its scale is 1.
    if any(np.ptp(x) or (x.size == 1 and x.item() != 1) for x in mix.values()):
        values = ", ".join(f"{name} = {x.tolist()}" for name, x in mix.items())
        warnings.warn(f"The module's own mix of the layers is left out: {values}.", stacklevel=3)
    return found


def _published_name(variable: str) -> str | None:
    if match := _AS_PUBLISHED.fullmatch(variable):
        return match[1]
    if not (match := _OF_A_CELL.fullmatch(variable)):
        return None
    direction, layer, projection, part = match.groups()
    own = "W_P_0" if projection or part == "W_P_0" else "B" if part[0] in "bB" else "W_0"
    return f"{cell_name(int(direction), int(layer or 0))}/{own}"


def _words(file: Path, size: int) -> list[str]:
    """As bilm-tf numbers them: by line, with the blank ones, but without this marker."""
    words = [line for _, line in read_lines(file) if line != "!!!MAXTERMID"]
    if all(re.fullmatch(r"[^\t]+\t\d+|", line) for line in words):  # DeepPavlov adds the counts
        words = [line.partition("\t")[0] for line in words]
    if len(words) < size or any(words[size:]):
        raise ValueError(
            f"{file.name} has {len(words):,} words, but the softmax has {size:,}. "
            "Give the vocabulary that the model was trained with as --vocab."
        )
    return words[:size]


def _marks_first(words: list[str], file: Path) -> list[int]:
    rows = {word: i for i, word in enumerate(words)}
    if absent := [word for word in SPECIAL if word not in rows]:
        raise ValueError(f"{file.name} lacks {absent[0]}. Is it bilm-tf's vocabulary?")
    first = [rows[word] for word in SPECIAL]
    return [*first, *(i for i in range(len(words)) if i not in first)]


def _as_one_token(word: str) -> str:
    """A row that no token could name is kept, since it has its share of the probability."""
    if not word or word in SPECIAL:
        return f"<unused:{word}>"
    return re.sub(r"\s", lambda space: f"<U+{ord(space[0]):04X}>", word)
