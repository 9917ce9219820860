"""Reads JSON Lines, a block at a time."""

from collections.abc import Iterator
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.json

from unbend.io.formats.arrow import plain
from unbend.io.rows import Rows, unique_names
from unbend.runtime.text import listed
from unbend.runtime.warn import warn

_BLOCK_CHARACTERS = 1 << 24


def _as_typed(kind: Any) -> Any:
    """Arrow takes text that looks like a date for one, and would respell it."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_as_typed(field.type)) for field in kind])
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _parsed(text: str) -> Any:
    data, longest = pa.py_buffer(text.encode()), max(map(len, text.split("\n")))
    blocks = pyarrow.json.ReadOptions(block_size=max(1 << 20, 8 * longest))
    table = pyarrow.json.read_json(data, blocks)
    if (schema := pa.schema(_as_typed(pa.struct(table.schema)))) != table.schema:
        table = pyarrow.json.read_json(data, blocks, pyarrow.json.ParseOptions(schema))
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def read_json_lines(file: TextIO) -> Iterator[Rows]:
    done = 0
    kinds: dict[str, Any] = {}
    while text := file.read(_BLOCK_CHARACTERS) + file.readline():
        try:
            table = _parsed(text)
        except pa.ArrowInvalid as error:
            raise ValueError(
                "Each line must be one JSON object, and each key must keep its type. After "
                f"record {done}: {error}"
            ) from error
        names, n = unique_names(table.column_names), len(table)
        columns = {name: plain(c.combine_chunks()) for name, c in zip(names, table, strict=True)}
        kinds = kinds or {name: column.type for name, column in columns.items()}
        if late := [name for name in columns if name not in kinds]:
            warn(f"Left out the keys that the file's first records lack: {listed(late)}.")
        columns = {name: columns.get(name, pa.nulls(n, kind)) for name, kind in kinds.items()}
        yield Rows(columns, range(done + 1, done + n + 1), place="record")
        done += n
