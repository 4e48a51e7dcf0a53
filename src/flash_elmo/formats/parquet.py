"""Parquet: a folder with one file for each part, and one row for each record, in order."""

import json
import math
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..files.atomic import durable
from ..files.destination import check_free, contents
from .writer import Arrays, Description, Entry, Part, Writer

_FILE = "part-{:08}.parquet"
_METADATA_KEY = b"flash_elmo"
_NOTES = (  # each column, the field of the description that asks for it, and its type
    ("places", "words", pa.list_(pa.int64())),
    ("offsets", "offsets", pa.list_(pa.list_(pa.int64()))),
    ("targets", "targets", pa.list_(pa.string())),
)
_GROUP_VALUES = 1 << 23  # bounds the memory for writing a row group, and for reading one


class ParquetWriter(Writer):
    """Parts are independent, so any process may write any of them."""

    FIRST_FILE = _FILE.format(0)

    @staticmethod
    def check_output(path: Path, force: bool) -> None:
        if not path.is_dir():
            check_free(path, force)
        elif contents(path) and not force:
            raise FileExistsError(f"{path} already exists. Use --force to replace it.")
        elif other := next((file for file in contents(path) if not _is_part(file)), None):
            raise FileExistsError(
                f"{path} holds {other.name}, which flash-elmo did not write, so it is not "
                "replaced. Give another name for the output."
            )

    @staticmethod
    def check_key(key: str) -> None:
        """Any text will do."""

    @staticmethod
    def read_description(path: Path) -> Description:
        metadata = pq.read_schema(path / _FILE.format(0)).metadata or {}
        return json.loads(metadata.get(_METADATA_KEY, b""))

    def start(self, parts: Iterable[Part]) -> None:
        self.path.mkdir()

    def write(self, part: Part, arrays: Arrays) -> None:
        schema = self._table(part, []).schema
        unfinished = self.folder / f"{secrets.token_hex(8)}.unfinished"
        try:
            with (
                durable(unfinished) as file,
                # Vectors do not compress, and trying would take longer than writing them.
                pq.ParquetWriter(
                    file,
                    schema,
                    use_dictionary=False,
                    compression="none",
                    write_statistics=["index"],
                ) as out,
            ):
                for rows in self._row_groups(part, arrays):
                    out.write_table(self._table(part, rows))
            unfinished.replace(self.path / _FILE.format(part.number))
        finally:
            unfinished.unlink(missing_ok=True)

    def finish(self, parts: int) -> None:
        """Nothing is left to add."""

    def _row_groups(self, part: Part, arrays: Arrays) -> Iterator[list[tuple[int, np.ndarray]]]:
        """Put the arrays in order by way of a scratch file, since a part may not fit in memory."""
        shapes = [self.layout.shape(record.size) for record in part.records]
        starts = np.cumsum([0, *map(math.prod, shapes)])
        kind = self.layout.stored_type
        with tempfile.TemporaryFile(dir=self.folder) as scratch:
            for i, array in arrays:
                scratch.seek(starts[i] * kind.itemsize)
                scratch.write(array.data)
                del array  # or a long record would be held twice below
            scratch.seek(0)
            rows: list[tuple[int, np.ndarray]] = []
            for i, shape in enumerate(shapes):
                data = scratch.read(math.prod(shape) * kind.itemsize)
                rows.append((i, np.frombuffer(data, kind).reshape(shape)))
                if i + 1 == len(shapes) or starts[i + 2] - starts[rows[0][0]] > _GROUP_VALUES:
                    yield rows
                    rows = []

    def _table(self, part: Part, rows: list[tuple[int, np.ndarray]]) -> pa.Table:
        columns = {
            "index": pa.array([part.first + i for i, _ in rows], pa.int64()),
            "key": pa.array([part.records[i].key for i, _ in rows], pa.string()),
            "tokens": pa.array([part.records[i].tokens for i, _ in rows], pa.list_(pa.string())),
        }
        if self.layout.layers == "all":
            for layer in range(self.layout.depth):
                columns[f"layer_{layer}"] = self._column([array[layer] for _, array in rows])
        else:
            columns["vectors"] = self._column([array for _, array in rows])
        notes = [part.records[i].notes() for i, _ in rows]
        for name, field, kind in _NOTES:
            if self.description.get(field):
                columns[name] = pa.array(
                    [x[name].tolist() if name in x else None for x in notes], kind
                )
        return pa.table(columns, metadata={_METADATA_KEY: json.dumps(self.description)})

    def _column(self, arrays: list[np.ndarray]) -> pa.Array:
        """A vector in each row, or a list of them unless they are pooled."""
        flat = [array.ravel() for array in arrays] or [np.empty(0, self.layout.dtype)]
        values = flat[0] if len(flat) == 1 else np.concatenate(flat)  # a long record is not copied
        vectors = pa.FixedSizeListArray.from_arrays(pa.array(values), self.layout.width)
        if self.layout.pool != "none":
            return vectors
        return pa.ListArray.from_arrays(np.cumsum([0, *map(len, arrays)]), vectors)


def read_rows(path: Path) -> Iterator[tuple[Entry, np.ndarray]]:
    """Each record, without its offsets, and the flat values of its vectors."""
    for name in sorted(filter(_is_part, path.iterdir())):
        with pq.ParquetFile(name) as file:
            for table in map(file.read_row_group, range(file.num_row_groups)):
                names = table.column_names
                layers = [table[x] for x in names if x.startswith(("vectors", "layer_"))]
                for i, key in enumerate(table["key"].to_pylist()):
                    tokens, places, targets = (
                        table[x][i].as_py() if x in names else None
                        for x in ("tokens", "places", "targets")
                    )
                    values = np.stack([_flat(layer[i].values) for layer in layers])
                    yield Entry(key, tokens or [], None, places, targets), values


def _flat(values: pa.Array) -> np.ndarray:
    return (values.flatten() if pa.types.is_fixed_size_list(values.type) else values).to_numpy()


def _is_part(file: Path) -> bool:
    return file.is_file() and file.match("part-" + "[0-9]" * 8 + ".parquet")
