"""What every reader returns, and what the user or a model may tell a reader."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from unbend.preprocessing.categories import Levels
from unbend.preprocessing.loadings import Loadings
from unbend.preprocessing.source import Source
from unbend.runtime.arrays import Array
from unbend.runtime.memory import release_pages
from unbend.runtime.text import listed

Columns = dict[str, Any]  # Arrow arrays by name
AXIS = "map_"  # followed by a number from 1, it names a coordinate in our own files
BLOCK_VALUES = 1 << 22  # in a block of a file that is streamed: some tens of megabytes


def silence(message: str) -> None:
    pass


@dataclass(frozen=True)
class Expected:
    """The features that a model takes."""

    names: list[str] | None
    count: int
    source: Source = field(default_factory=Source)
    levels: Levels = field(default_factory=dict)
    genes: Array | None = None  # those that it uses, if it takes counts


@dataclass(frozen=True)
class Options:
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    header: bool | None = None
    skip_rows: int = 0
    part: str | None = None  # a sheet, an array or a column of vectors, in a file that has several
    vectors: bool = True  # whether a column of vectors, if there is one, holds the features
    counts: bool = False  # whether raw counts are wanted, where a file has more than those
    model: Expected | None = None
    say: Callable[[str], None] = print  # tells of a choice; what leaves out data is a warning


@dataclass(frozen=True)
class Rows:
    """Some rows of a file. A table has only `columns`, among which the features are yet to find."""

    columns: Columns
    numbers: Any  # what the user calls each row, counting from 1
    matrix: Any = None  # the features, where the file sets them apart
    names: list[str] | None = None  # of the matrix's columns
    levels: Levels = field(default_factory=dict)  # of those that hold codes
    source: Source = field(default_factory=Source)
    place: str = "row"  # what `numbers` counts
    index: Sequence[str] = ()  # the columns that the file says are names of rows
    stored: Columns = field(default_factory=dict)  # a sheet's true numbers, in its columns of text
    is_counts: bool = False
    notes: Array | None = None  # how scanpy scaled the genes
    genes: Callable[[], "Rows"] | None = None  # reads the named features behind a whole matrix
    loadings: Callable[[], Loadings] | None = None  # reads how they lead to the matrix

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, row: int, column: str) -> str:
        return f"{self.place} {self.numbers[row]}, column {column!r}"

    def take(self, rows: Any) -> "Rows":
        """Select by a slice, or by an array of positions."""
        sliced = isinstance(rows, slice)
        columns, stored = (
            {name: column[rows] if sliced else column.take(rows) for name, column in some.items()}
            for some in (self.columns, self.stored)
        )
        numbers = (self.numbers if sliced else np.asarray(self.numbers))[rows]
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(self, columns=columns, stored=stored, numbers=numbers, matrix=matrix)

    def blocks(self) -> Iterator["Rows"]:
        """Cut up a matrix that may lie on disk."""
        per_row = getattr(self.matrix, "nnz", 0) / max(len(self), 1) or self.matrix.shape[1]
        size = max(1, int(BLOCK_VALUES / max(per_row, 1)))
        for lo in range(0, len(self), size):
            yield self.take(slice(lo, lo + size))
            release_pages(self.matrix)


def of_matrix(matrix: Any, columns: Columns | None = None, **details: Any) -> Rows:
    return Rows(columns or {}, range(1, matrix.shape[0] + 1), matrix, **details)


def joined(blocks: Sequence[Rows]) -> Rows:
    first = blocks[0]
    if len(blocks) == 1:
        return first
    table = pa.concat_tables([pa.table(b.columns) for b in blocks], promote_options="permissive")
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    stack = sp.vstack if sp.issparse(first.matrix) else np.concatenate
    matrix = None if first.matrix is None else stack([block.matrix for block in blocks])
    numbers = np.concatenate([block.numbers for block in blocks])
    return replace(first, columns=columns, numbers=numbers, matrix=matrix)


def unnamed(position: int) -> str:
    return f"column_{position + 1}"


def unique_names(names: Iterable[str]) -> list[str]:
    """Name blank columns by their position, and number the repeats of a name."""
    result: dict[str, None] = {}
    uses: Counter[str] = Counter()
    for position, given in enumerate(names):
        name = stem = given or unnamed(position)
        while name in result:
            uses[stem] += 1
            name = f"{stem}_{uses[stem] + 1}"
        result[name] = None
    return list(result)


def chosen_part(kind: str, parts: Sequence[str], likely: Sequence[str], options: Options) -> str:
    """Return the part that the user named, or that the model came from, or the only likely one."""
    if (wanted := options.part) is not None and wanted not in parts:
        raise ValueError(f"There is no {kind} {wanted!r}, only {listed(parts) or 'none'}.")
    if options.model and (remembered := options.model.source.part) in parts:
        wanted = wanted or remembered
    if wanted is None and len(likely) != 1:
        raise ValueError(f"Choose the {kind} to map with --part: {listed(likely or parts)}.")
    return wanted or likely[0]
