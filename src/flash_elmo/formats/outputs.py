"""Chooses the writer for an output."""

from importlib.util import find_spec
from pathlib import Path

from .hdf5 import Hdf5Writer
from .npz import NpzWriter
from .writer import Writer


def writer_for(path: Path) -> type[Writer]:
    match path.suffix.lower():
        case ".hdf5" | ".h5":
            return Hdf5Writer
        case ".npz":
            return NpzWriter
        case ".parquet":
            if not find_spec("pyarrow"):
                raise ValueError("Parquet needs an extra: pip install 'flash-elmo[parquet]'.")
            from .parquet import ParquetWriter

            return ParquetWriter
    raise ValueError(f"The name {path} gives no format. End it in .hdf5, .h5, .npz or .parquet.")
