"""Reads Parquet, a folder of its parts, Feather and Arrow's streams, a block at a time."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from unbend.io.rows import BLOCK_VALUES, Columns, Rows, unique_names
from unbend.runtime.text import listed, natural_key

MARKS = _PARQUET, _FEATHER, _STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_USUAL_VECTOR = 256  # values; it only sets the size of a block
_PLAINER = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.string(): pa.large_string(),
}


def parts_in(folder: Path) -> list[Path]:
    """Return a folder's Parquet files, with part 2 before part 10. Writers hide their drafts."""
    names = [
        path.relative_to(folder) for end in ("parquet", "pq") for path in folder.rglob(f"*.{end}")
    ]
    shown = (name for name in names if not any(part[0] in "._" for part in name.parts))
    ordered = sorted(shown, key=lambda name: natural_key(str(name)))
    return [folder / name for name in ordered if (folder / name).is_file()]


def plain(column: Any) -> Any:
    """Return a column in a type that all of Arrow's functions take."""
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    if getattr(column.type, "extension_name", "") == "arrow.uuid":
        cells = column.storage.to_pylist()
        return pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in cells], pa.large_string())
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    return column.cast(_PLAINER[column.type]) if column.type in _PLAINER else column


def _batches(file: Any) -> Iterator[Any]:
    head = file.peek(8)
    if head.startswith(_FEATHER):
        reader = pa.ipc.open_file(file)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    elif head.startswith(_STREAM):
        yield from pa.ipc.open_stream(file)
    else:
        from pyarrow.parquet import ParquetFile

        parquet = ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        kinds = parquet.schema_arrow.types
        width = sum(1 if pa.types.is_primitive(kind) else _USUAL_VECTOR for kind in kinds)
        yield from parquet.iter_batches(max(1, BLOCK_VALUES // (width + 1)))


def _index(schema: Any, first: int, count: int) -> Columns:
    """Return the names of pandas' index. A range has values too, since it is not stored."""
    index: Columns = {}
    for level in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, str):
            index[level] = None
        elif level["name"] is not None and level["name"] not in schema.names:
            steps = np.arange(first, first + count)
            index[str(level["name"])] = pa.array(level["start"] + level["step"] * steps)
    return index


def read_arrow(parts: Sequence[Any], folder: Path | None = None) -> Iterator[Rows]:
    """`parts` are one open file, or the paths in a folder, where `year=2020/` adds a column."""
    done, names = 0, None
    for part in parts:
        pairs = (
            (name.partition("=") for name in part.relative_to(folder).parent.parts)
            if folder
            else ()
        )
        keys, first = {key: unquote(value) for key, equals, value in pairs if equals}, done
        with part.open("rb") if folder else part as file:
            for batch in filter(len, _batches(file)):
                n = len(batch)
                columns = dict(
                    zip(unique_names(batch.schema.names), map(plain, batch), strict=True)
                )
                index = _index(batch.schema, done - first, n)
                index |= {key: pa.repeat(value, n) for key, value in keys.items()}
                columns = {name: columns.get(name, index[name]) for name in index} | columns
                names = names or [name for name in columns if columns[name] is not None]
                if differing := {n for n in columns if columns[n] is not None} ^ set(names):
                    raise ValueError(
                        f"Its parts differ in the columns {listed(sorted(differing))}."
                    )
                ordered = {name: columns[name] for name in names}
                yield Rows(ordered, range(done + 1, done + n + 1), index=list(index))
                done += n
