"""A weight file's arrays, each checked against what the options call for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .folders import Entry, damaged, seekable


class Mismatch(ValueError):
    """Two files disagree, though each may be sound."""


class WeightFile(NamedTuple):
    datasets: Mapping[str, Any]  # HDF5 datasets, NumPy arrays or tensors
    weights_name: str
    options_name: str

    def read(self, name: str, *shape: int) -> np.ndarray:
        """In float32. The result shares memory with the dataset only if that is a tensor."""
        if name not in self.datasets:
            raise self._mismatch(f"has no {name}", "calls for it")
        dataset = self.datasets[name]
        if (found := tuple(getattr(dataset, "shape", None) or ())) != shape:
            raise self._mismatch(f"has {name} of shape {found}", f"calls for {shape}")
        values = np.asarray(dataset)
        if values.dtype.kind != "f":
            raise ValueError(f"{self.weights_name} has {name} of type {values.dtype}, not float.")
        values = values.astype(np.float32, copy=values is dataset)
        if not np.isfinite(values).all():
            raise ValueError(f"{self.weights_name} has NaN or infinity in {name}.")
        return values

    def forbid(self, *names: str) -> None:
        """Refuse parts beyond those that the options describe, which would be left out."""
        for name in names:
            if name in self.datasets:
                raise self._mismatch(f"has {name}", "describes a model without it")

    def _mismatch(self, weights_say: str, options_say: str) -> Mismatch:
        return Mismatch(
            f"{self.weights_name} {weights_say}, but {self.options_name} {options_say}. "
            "Are the two files from the same model?"
        )


def read_tensors(file: Entry, name: str | None = None) -> dict[str, Any]:
    """A saved `state_dict`'s tensors, in float32. No code in the pickle runs."""
    import torch

    with seekable(file) as source:
        try:
            state = torch.load(source, map_location="cpu", weights_only=True)
            return {
                key: value.detach().float()
                for key, value in state.items()
                if isinstance(value, torch.Tensor)
            }
        except PermissionError:
            raise
        except Exception as error:  # a broken pickle can raise any kind
            # Torch's own message would advise running the pickle's code.
            raise damaged(name or file, "a pickle of tensors alone", error, brief=True) from None
