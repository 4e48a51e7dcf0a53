"""A model at one precision, in the layout of the CPU's kernels. It is all that a CPU's model holds.

It is either packed from float32 weights or mapped from a file, and then works in the same way.
"""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays import Device
from ..backends import cpu_alone
from ..engine.layers import EncoderLayers, StackLayers
from ..settings import ARITHMETIC_VERSIONS
from ..weights import Lexicon, Weights
from . import packed_file
from .packed_file import Description, PackedFile, Parts, damage_named
from .packed_file import is_packed as is_packed
from .softmax import PackedSoftmax, Softmax, Vocabulary, no_softmax
from .urls import without_secrets

if TYPE_CHECKING:
    from ..backends.cpu.forward import CpuForward

NEEDS_WEIGHTS = "give the float32 weights that this needs, such as for gradients or torch's modules"
_SOFTMAX_PARTS = {"softmax", "vocabulary"}


class Origin(NamedTuple):
    """What a packed model was made from, and how."""

    source: str
    model_sha256: str | None  # A file of `pack` has it, and a pickle only if `load` was asked.
    precision: str
    arithmetic_version: int


@dataclass
class PackedModel:
    name: str
    description: Description
    parts: Parts
    file: PackedFile | None = None

    @staticmethod
    def pack(
        name: str, weights: Weights, softmax: Softmax | None, precision: str, sha256: str | None
    ) -> "PackedModel":
        from ..backends import cpu

        backend = cpu_alone(precision)
        encoder, stack = backend.pack_encoder(weights.encoder), backend.pack_stack(weights.stack)
        layers: dict[str, Any] = {"conv": encoder.conv, "projection": encoder.projection}
        layers |= {f"highway_{i}": layer for i, layer in enumerate(encoder.highways)}
        layers |= {f"lstm_{i}": layer for i, layer in enumerate(stack.lstms)}
        parts, table = {}, encoder.word_embedding
        if encoder.lexicon is not None:
            parts["lexicon"] = _json_bytes(encoder.lexicon)
        if table is not None:
            parts["word_embedding"] = table.ravel().view(np.uint8)
        if softmax:
            layers["softmax"] = softmax.packed(backend).layer
            parts["vocabulary"] = _json_bytes(softmax.vocabulary.words)
        parts |= {name: layer.native.buffer for name, layer in layers.items()}
        description = {
            "origin": Origin(name, sha256, precision, ARITHMETIC_VERSIONS[precision])._asdict(),
            "layers": {name: cpu.describe(layer.native) for name, layer in layers.items()},
            "max_characters": encoder.max_characters,
            "word_embedding": None if table is None else table.shape,
            "skip_connections": stack.skip_connections,
        }
        return PackedModel(name, description, parts)

    @staticmethod
    def open(path: Path, name: str) -> "PackedModel":
        return PackedModel._in(PackedFile.open(path, without_secrets(name)))

    @staticmethod
    def from_bytes(name: str, content: bytes) -> "PackedModel":
        return PackedModel._in(PackedFile.from_bytes(name, content))

    @staticmethod
    def _in(file: PackedFile) -> "PackedModel":
        with damage_named(file.name):  # Version 1 stored a URL whole.
            origin = Origin(**file.description["origin"])
            origin = origin._replace(source=without_secrets(origin.source))
        return PackedModel(
            file.name, file.description | {"origin": origin._asdict()}, file.parts, file
        )

    def write(self, path: Path) -> None:
        self.verify()
        with path.open("w+b") as raw:
            packed_file.write(raw, self.description, self.parts)

    def to_bytes(self) -> bytes:
        self.verify()
        packed_file.write(raw := io.BytesIO(), self.description, self.parts)
        return raw.getvalue()

    @property
    def origin(self) -> Origin:
        return Origin(**self.description["origin"])

    def sizes(self) -> dict[str, Any]:
        """As `Weights.sizes`."""
        layers = self.description["layers"]
        conv = layers["conv"]["sizes"]
        return {
            "cells": layers["lstm_0"]["sizes"]["cells"],
            "highways": sum(name.startswith("highway") for name in layers),
            "filters": [list(pair) for pair in zip(conv["spans"], conv["counts"], strict=True)],
            "character_size": conv["size"],
            "max_characters": self.description["max_characters"],
        }

    def layers(self, backend: "CpuForward") -> tuple[EncoderLayers, StackLayers]:
        """They run on this model's own memory, and copy none of it."""
        about, parts = self.description, self.parts
        self.verify(parts.keys() - _SOFTMAX_PARTS)
        with damage_named(self.name):
            layers = {x: self._layer(backend, x) for x in about["layers"] if x != "softmax"}
            highways, lstms = (
                [layer for name, layer in layers.items() if name.startswith(kind)]
                for kind in ("highway", "lstm")
            )
            lexicon = word_embedding = None
            if "lexicon" in parts:
                lexicon = Lexicon(*json.loads(parts["lexicon"].tobytes()))
            if shape := about["word_embedding"]:
                word_embedding = parts["word_embedding"].view(np.float32).reshape(shape)
            conv, projection = layers["conv"], layers["projection"]
            encoder = EncoderLayers(
                conv, highways, projection, about["max_characters"], lexicon, word_embedding
            )
            return encoder, StackLayers(lstms, about["skip_connections"])

    def softmax(self, backend: "CpuForward") -> PackedSoftmax | None:
        if "softmax" not in self.parts:
            return None
        self.verify(_SOFTMAX_PARTS)
        with damage_named(self.name):
            words = json.loads(self.parts["vocabulary"].tobytes())
            return PackedSoftmax(self._layer(backend, "softmax"), Vocabulary(words))

    def why_no_softmax(self) -> str:
        return f"{self.name} was packed from {self.origin.source}. {no_softmax('That model')}"

    def verify(self, parts: Iterable[str] | None = None) -> None:
        """Raise if these parts of its file, or by default any, are not as they were written."""
        if self.file:
            self.file.verify(self.parts if parts is None else parts)

    def require(self, device: Device, precision: str | None, backend: str) -> None:
        if str(device).partition(":")[0] != "cpu":
            raise self.refusal(f"run on {device}")
        if precision not in (None, self.origin.precision):
            raise self.refusal(f"run in {precision}")
        if backend not in ("auto", "cpu"):
            raise self.refusal(f"run on the {backend} backend")

    def require_same_as(self, path: Path) -> None:
        """Refuse to take the place of a packed file that would lose something by it."""
        old = PackedModel.open(path, str(path))
        held, ours = ((x.origin.model_sha256, x.origin.precision) for x in (old, self))
        if held != ours or old.parts.keys() - self.parts.keys():
            raise FileExistsError(
                f"{path} holds {old.origin.source} in {old.origin.precision}, and this is "
                f"{self.origin.source} in {self.origin.precision}, which is not the same. Check "
                "--model and --precision, or use --force to replace it."
            )

    def refusal(self, what: str) -> ValueError:
        return ValueError(
            f"{self.name} is packed for predicting in {self.origin.precision} on a CPU, so it "
            f"cannot {what}. Give the model that it was packed from, {self.origin.source}."
        )

    def _layer(self, backend: "CpuForward", name: str) -> Any:
        from ..backends import cpu

        return cpu.adopt(backend, self.parts[name], self.description["layers"][name])


def _json_bytes(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)
