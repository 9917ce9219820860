"""What every reader returns, and what the user may tell a reader."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from unbend.runtime.memory import release_pages

Columns = dict[str, Any]  # Arrow arrays by name
BLOCK_VALUES = 1 << 22  # in a block of a file that is streamed: some tens of megabytes


def silence(message: str) -> None:
    pass


@dataclass(frozen=True)
class Options:
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    header: bool | None = None
    skip_rows: int = 0
    part: str | None = None  # a sheet, an array or a column of vectors, in a file that has several
    vectors: bool = True  # whether a column of vectors, if there is one, holds the features
    expected: frozenset[str] = frozenset()  # names that mark the header, though they be numbers
    counts: bool = False  # whether raw counts are wanted, where a file has more than those
    say: Callable[[str], None] = print  # tells the user of a choice that was made


@dataclass(frozen=True)
class Rows:
    """Some rows of a file. A table has only `columns`, among which the features are yet to find."""

    columns: Columns
    numbers: Any  # what the user calls each row, counting from 1
    matrix: Any = None  # the features, where the file sets them apart
    names: list[str] | None = None  # of the matrix's columns
    place: str = "row"  # what `numbers` counts
    has_header: bool = True
    usual_decimal: str | None = "."  # None where the separator suggests decimal commas
    is_counts: bool = False
    genes: Callable[[], "Rows"] | None = None  # reads the named features behind a whole matrix

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, row: int, column: str) -> str:
        return f"{self.place} {self.numbers[row]}, column {column!r}"

    def take(self, rows: Any) -> "Rows":
        """Select by a slice, or by an array of positions."""
        sliced = isinstance(rows, slice)
        columns = {n: c[rows] if sliced else c.take(rows) for n, c in self.columns.items()}
        numbers = (self.numbers if sliced else np.asarray(self.numbers))[rows]
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(self, columns=columns, numbers=numbers, matrix=matrix)

    def blocks(self) -> Iterator["Rows"]:
        """Cut up a matrix that may lie on disk."""
        per_row = self.matrix.nnz / max(len(self), 1) if sp.issparse(self.matrix) else None
        size = max(1, int(BLOCK_VALUES / max(per_row or self.matrix.shape[1], 1)))
        for lo in range(0, len(self), size):
            yield self.take(slice(lo, lo + size))
            release_pages(self.matrix)


def of_matrix(matrix: Any, columns: Columns | None = None, **details: Any) -> Rows:
    return Rows(columns or {}, range(1, matrix.shape[0] + 1), matrix, **details)


def joined(blocks: Sequence[Rows]) -> Rows:
    first = blocks[0]
    if len(blocks) == 1:
        return first
    columns = {name: pa.concat_arrays([b.columns[name] for b in blocks]) for name in first.columns}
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


def listed(names: Iterable[Any], most: int = 12) -> str:
    """Join names for a message of one line."""
    shown = [" ".join(str(name).split()) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def chosen_part(kind: str, parts: Sequence[str], likely: Sequence[str], wanted: str | None) -> str:
    """Return the part that the user named, or else the only likely one."""
    if wanted is not None and wanted not in parts:
        raise ValueError(f"There is no {kind} {wanted!r}, only {listed(parts) or 'none'}.")
    if wanted is None and len(likely) != 1:
        raise ValueError(f"Choose the {kind} to map with --part: {listed(likely or parts)}.")
    return wanted or likely[0]
