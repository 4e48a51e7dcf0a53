"""A model at one precision, in the CPU kernels' layout, in one file that is mapped and not read.

The file is HDF5. Its user block holds `_SIGNATURE` and the SHA-256 of all that follows the block.
Each layer is one aligned dataset of bytes, and a JSON attribute describes them. HDF5 keeps
checksums of that attribute and of where the datasets are, and the kernels check every size.
"""

import hashlib
import json
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from .. import ops
from ..backends import cpu_alone
from ..settings import ARITHMETIC_VERSIONS
from ..weights import EncoderWeights, Lexicon, StackWeights, Weights, digest
from .softmax import Softmax, Vocabulary, no_softmax

FORMAT_VERSION = 1
_SIGNATURE = b"flash-elmo packed model\n"
_HEADER_BYTES = 4096
NEEDS_WEIGHTS = "give the float32 weights that this needs, such as for gradients or torch's modules"


class Origin(NamedTuple):
    """What a packed file was made from, and how."""

    source: str
    model_sha256: str
    precision: str
    arithmetic_version: int


def is_packed(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def write(
    path: Path, source: str, weights: Weights, softmax: Softmax | None, precision: str
) -> None:
    from ..backends import cpu

    origin = Origin(source, digest(weights), precision, ARITHMETIC_VERSIONS[precision])
    encoder, stack = ops.prepack(cpu_alone(precision), weights)
    layers: dict[str, Any] = {"conv": encoder.conv, "projection": encoder.projection}
    layers |= {f"highway_{i}": layer for i, layer in enumerate(encoder.highways)}
    layers |= {f"lstm_{i}": layer for i, (layer,) in enumerate(stack.layers)}
    parts = {}
    if encoder.lexicon is not None:
        parts["lexicon"] = _json_bytes(encoder.lexicon)
    if encoder.word_embedding is not None:
        parts["word_embedding"] = encoder.word_embedding.ravel().view(np.uint8)
    if softmax:  # which is in float32 at every precision
        layers["softmax"] = ops.Linear(cpu_alone("fp32"), softmax.product())
        parts["vocabulary"] = _json_bytes(softmax.vocabulary.words)
    parts |= {name: layer.packed.buffer for name, layer in layers.items()}
    description = {
        "format_version": FORMAT_VERSION,
        "layout_version": cpu.LAYOUT_VERSION,
        "origin": origin._asdict(),
        "layers": {name: cpu.describe(layer.packed) for name, layer in layers.items()},
        "max_characters": encoder.max_characters,
        "word_embedding": None if encoder.word_embedding is None else encoder.word_embedding.shape,
        "skip_connections": stack.skip_connections,
    }
    aligned = {"alignment_threshold": 1, "alignment_interval": cpu.ALIGNMENT}
    with open(path, "w+b") as raw:
        with h5py.File(
            raw, "w", libver=("v110", "v110"), userblock_size=_HEADER_BYTES, **aligned
        ) as file:
            file.attrs["description"] = np.bytes_(json.dumps(description))
            for name, part in parts.items():
                file[name] = part
        raw.flush()
        with _mapped(path) as memory:
            header = _header(memory)
        raw.seek(0)
        raw.write(header)


class PackedModel:
    """Once it is open, its file may be deleted, or replaced by renaming another."""

    def __init__(self, name: str, memory: mmap.mmap) -> None:
        from ..backends import cpu

        self.name, self._memory = name, memory
        with self._damage_named(), h5py.File(memory) as file:
            self._description = json.loads(file.attrs["description"])
            versions = self._description["format_version"], self._description["layout_version"]
            is_newer = versions[0] > FORMAT_VERSION or versions[1] > cpu.LAYOUT_VERSION
            if not is_newer:
                self.origin = Origin(**self._description["origin"])
                self._parts = {
                    name: np.frombuffer(memory, np.uint8, part.size, part.id.get_offset())
                    for name, part in file.items()
                }
        if is_newer:
            raise ValueError(f"{name} was packed by a newer flash-elmo. Upgrade to open it.")

    @staticmethod
    def open(path: Path, name: str) -> "PackedModel":
        return PackedModel(name, _mapped(path))

    @staticmethod
    def from_bytes(name: str, content: bytes) -> "PackedModel":
        memory = mmap.mmap(-1, len(content))  # which is aligned, unlike bytes
        memory.write(content)
        return PackedModel(name, memory)

    def to_bytes(self) -> bytes:
        return self._memory[:]

    def weights(self) -> Weights:
        about, parts = self._description, self._parts
        with self._damage_named():
            lexicon = word_embedding = None
            if "lexicon" in parts:
                lexicon = Lexicon(*json.loads(parts["lexicon"].tobytes()))
            if shape := about["word_embedding"]:
                word_embedding = parts["word_embedding"].view(np.float32).reshape(shape)
            encoder = EncoderWeights(
                self._layer("conv"),
                tuple(self._numbered("highway_")),
                self._layer("projection"),
                about["max_characters"],
                lexicon,
                word_embedding,
            )
            lstms = tuple((layer,) for layer in self._numbered("lstm_"))
            return Weights(encoder, StackWeights(lstms, about["skip_connections"]))

    def softmax(self) -> Softmax | str:
        """Or the reason that there is none."""
        if "softmax" not in self._parts:
            return f"{self.name} was packed from {self.origin.source}. {no_softmax('That model')}"
        with self._damage_named():
            words = json.loads(self._parts["vocabulary"].tobytes())
            return Softmax(self._layer("softmax"), None, Vocabulary(words))

    def is_intact(self) -> bool:
        """This reads the whole file."""
        return self._memory[:_HEADER_BYTES].rstrip(b"\0") == _header(self._memory)

    def require(self, device: object, precision: str | None, backend: str) -> None:
        if str(device).partition(":")[0] != "cpu":
            raise self.refusal(f"run on {device}")
        if precision not in (None, self.origin.precision):
            raise self.refusal(f"run in {precision}")
        if backend not in ("auto", "cpu"):
            raise self.refusal(f"run on the {backend} backend")

    def refusal(self, what: str) -> ValueError:
        return ValueError(
            f"{self.name} is packed for predicting in {self.origin.precision} on a CPU, so it "
            f"cannot {what}. Give the model that it was packed from, {self.origin.source}."
        )

    def _layer(self, name: str) -> Any:
        from ..backends import cpu

        return ops.Prepacked(cpu.adopt(self._parts[name], self._description["layers"][name]))

    def _numbered(self, prefix: str) -> list[Any]:
        return [self._layer(x) for x in self._description["layers"] if x.startswith(prefix)]

    @contextmanager
    def _damage_named(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(
                f"{self.name} is a packed model that is cut short or damaged ({error}). "
                "Copy it again, or run `flash-elmo pack` again."
            ) from None


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _header(memory: mmap.mmap) -> bytes:
    with memoryview(memory) as view:
        return _SIGNATURE + hashlib.sha256(view[_HEADER_BYTES:]).hexdigest().encode() + b"\n"


def _json_bytes(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)
