"""Chooses the writer for an output."""

from importlib.util import find_spec
from pathlib import Path

from .hdf5 import Hdf5Writer
from .matrix import Hdf5MatrixWriter, NpzMatrixWriter
from .npz import NpzWriter
from .writer import Writer


def writer_for(path: Path, matrix: bool = False) -> type[Writer]:
    match path.suffix.lower():
        case ".hdf5" | ".h5":
            return Hdf5MatrixWriter if matrix else Hdf5Writer
        case ".npz":
            return NpzMatrixWriter if matrix else NpzWriter
        case ".parquet":
            if matrix:
                raise ValueError("Parquet is one table already. Leave out --matrix.")
            if not find_spec("pyarrow"):
                raise ValueError("Parquet needs an extra: pip install 'flash-elmo[parquet]'.")
            from .parquet import ParquetWriter

            return ParquetWriter
    raise ValueError(f"The name {path} gives no format. End it in .hdf5, .h5, .npz or .parquet.")
