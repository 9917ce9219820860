"""Reads Parquet, a block at a time. A column of vectors holds the features, if there is one."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from unbend.io.numbers import as_numpy
from unbend.io.rows import BLOCK_VALUES, Options, Rows, chosen_part, unique_names

_USUAL_VECTOR = 256  # values; it only sets the size of a block


def _is_vector(kind: Any) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in tests) and pa.types.is_floating(kind.value_type)


def _with_matrix(rows: Rows, name: str) -> Rows:
    columns = dict(rows.columns)
    vectors = columns.pop(name)
    lengths = as_numpy(pc.list_value_length(vectors).fill_null(0))
    if len(odd := np.flatnonzero(lengths != lengths.max())):
        raise ValueError(
            f"The vector at {rows.where(odd[0], name)} has {lengths[odd[0]]} values, but others "
            f"have {lengths.max()}."
        )
    return replace(rows, columns=columns, matrix=as_numpy(vectors.flatten()).reshape(len(rows), -1))


def read_parquet(path: Path, options: Options) -> Iterator[Rows]:
    with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        names, done = unique_names(file.schema_arrow.names), 0
        kinds = zip(names, file.schema_arrow.types, strict=True)
        vectors = [name for name, kind in kinds if _is_vector(kind)]
        chosen = None
        if (vectors and options.vectors) or options.part:
            chosen = chosen_part("column of vectors", vectors, vectors, options.part)
            options.say(f"Took the features from the vectors in {chosen!r}.")
        size = max(1, BLOCK_VALUES // (len(names) + _USUAL_VECTOR * len(vectors) + 1))
        for batch in filter(len, file.iter_batches(size)):
            plain = (c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch)
            rows = Rows(
                dict(zip(names, plain, strict=True)), range(done + 1, done + len(batch) + 1)
            )
            yield rows if chosen is None else _with_matrix(rows, chosen)
            done += len(batch)
