"""Takes the features out of a file's rows: as chosen for a fit, or as a model expects them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from unbend.io.numbers import NumberReader, is_text
from unbend.io.roles import check_numbers, reason_to_carry
from unbend.io.rows import Options, Rows, listed, of_matrix, silence, unique_names, unnamed
from unbend.runtime.jit import Array

_LEAST_SUMMED = 5  # rows; with fewer, the last could be their sum by chance
_ROUNDED = 1e-3  # how closely a printed total matches
_ENOUGH_GENES = 0.8  # of those that a model uses; other releases of a genome lack a few


@dataclass(frozen=True)
class Choice:
    """What the user said of the columns."""

    only: Sequence[str] = ()
    use: Sequence[str] = ()
    carry: Sequence[str] = ()
    labels: Sequence[str] = ()  # carried if they hold classes


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", name).casefold()


def _alike(name: str, names: Collection[str]) -> list[str]:
    return [name] if name in names else [one for one in names if _loosely(one) == _loosely(name)]


def find_column(name: str, names: Collection[str]) -> str:
    """Match a name exactly, or else apart from case, spaces and underscores."""
    if len(found := _alike(name, names)) != 1:
        offered = listed(found or names, 30) or "not named"
        raise ValueError(f"There is no column {name!r}. The columns are: {offered}.")
    return found[0]


def _expand(requests: Iterable[str], names: Collection[str]) -> set[str]:
    found = set()
    for request in requests:
        for pattern in [request] if _alike(request, names) else request.split(","):
            wild = [] if pattern in names else [n for n in names if fnmatchcase(n, pattern.strip())]
            found.update(wild or [find_column(pattern, names)])
    return found


def _stacked(columns: list[Array]) -> Array:
    return np.array(columns).T


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def _of_matrix(rows: Rows, choice: Choice) -> Rows:
    if not (choice.only or choice.carry):
        return rows
    names = rows.names or [unnamed(i) for i in range(rows.matrix.shape[1])]
    carried = _expand(choice.carry, [*names, *rows.columns])
    wanted = (_expand(choice.only, names) if choice.only else set(names)) - carried
    kept = [i for i, name in enumerate(names) if name in wanted]
    beside = {
        name: pa.array(_dense(rows.matrix[:, [i]]).ravel().astype(float))
        for i, name in enumerate(names)
        if name in carried
    }
    if len(kept) == len(names):
        return rows
    return replace(
        rows,
        columns=rows.columns | beside,
        matrix=rows.matrix[:, kept],
        names=[names[i] for i in kept],
    )


def _check_not_totalled(rows: Rows) -> None:
    matrix = rows.matrix
    if len(matrix) < _LEAST_SUMMED or not np.nan_to_num(matrix[-1]).any():
        return
    first = np.flatnonzero(np.nan_to_num(matrix[-1]))[:_LEAST_SUMMED]
    with np.errstate(over="ignore", invalid="ignore"):
        sums, peaks = (
            f(matrix[:-1, first].astype(float), axis=0) for f in (np.nansum, np.fmax.reduce)
        )
        if np.allclose(matrix[-1, first], sums, _ROUNDED, 0) and (sums > 2 * np.abs(peaks)).any():
            raise ValueError(
                f"The last {rows.place}, {rows.numbers[-1]}, holds the sums of the others. Remove "
                "it, or write Total in its first cell."
            )


def select(rows: Rows, choice: Choice, options: Options) -> Rows:
    """Return the rows with their features as a matrix, and only the other columns beside it."""
    if rows.matrix is not None:
        return _of_matrix(rows, choice)
    names = rows.columns
    only, use, carry = (_expand(one, names) for one in (choice.only, choice.use, choice.carry))
    labels = {found for label in choice.labels for found in _alike(label, names)}
    open_to_use = [n for n in names if n not in carry and (n in only | use or not only)]
    numbers = NumberReader(options.decimal).read(rows, open_to_use)
    reasons = dict.fromkeys(names, "as asked") | {
        name: None if name in only | use else reason_to_carry(rows, name, numbers.get(name), labels)
        for name in open_to_use
    }
    features = {n: check_numbers(rows, n, numbers.get(n)) for n in names if reasons[n] is None}
    carried, by_reason = {}, defaultdict(list)
    for position, (name, reason) in enumerate(reasons.items()):
        if reason and (reason, name) != ("empty", unnamed(position)):
            carried[name] = rows.columns[name]
            by_reason[reason].append(name)
    others = "; ".join(f"{listed(some)} ({reason})" for reason, some in by_reason.items())
    if not features:
        raise ValueError(
            f"No column holds measurements to map: {others}. See --use and --separator."
        )
    options.say(f"Mapping {len(features):,} column(s): {listed(features)}.")
    if others:
        options.say(f"Not mapping: {others}. Change this with --use, --carry or --columns.")
    result = replace(
        rows, columns=carried, matrix=_stacked(list(features.values())), names=list(features)
    )
    _check_not_totalled(result)
    return result


def transposed(rows: Rows) -> Rows:
    """Swap rows and features. The first column of text names the new features."""
    labels = next((column for column in rows.columns.values() if is_text(column)), None)
    names = None if labels is None else unique_names(label or "" for label in labels.to_pylist())
    columns = {"name": pa.array(rows.names)} if rows.names and rows.has_header else {}
    matrix = sp.csr_array(rows.matrix.T) if sp.issparse(rows.matrix) else rows.matrix.T
    return of_matrix(matrix, columns, names=names, is_counts=rows.is_counts)


class Matcher:
    """Finds a model's features in each block of a file: by name, or by position if need be."""

    def __init__(
        self, names: list[str] | None, count: int, needed: Array | None, options: Options
    ) -> None:
        """Of counts, only most of the `needed` features must be there; others are taken as 0."""
        self._names, self._count, self._needed, self._options = names, count, needed, options
        self._reader = NumberReader(options.decimal)
        self._sources: list[str | None] | None = None

    def __call__(self, rows: Rows) -> Rows:
        if self._sources is None:
            self._sources = self._match(rows)
        found = [name for name in self._sources if name is not None]
        if rows.matrix is None:
            numbers = self._reader.read(rows, found)
            matrix = _stacked([check_numbers(rows, name, numbers.get(name)) for name in found])
            carried = {name: rows.columns[name] for name in rows.columns if name not in numbers}
            rows = replace(rows, columns=carried, matrix=matrix, names=found)
        if not self._sources or rows.names == self._sources:
            return rows
        positions = {name: i for i, name in enumerate(rows.names or ())}
        pairs = [(positions[name], i) for i, name in enumerate(self._sources) if name is not None]
        if len(pairs) == self._count:
            return replace(rows, matrix=rows.matrix[:, [i for i, _ in pairs]], names=self._names)
        moves = sp.csr_array(
            (np.ones(len(pairs)), tuple(zip(*pairs, strict=True))), (len(positions), self._count)
        )
        return replace(rows, matrix=sp.csr_array(rows.matrix) @ moves, names=self._names)

    def _match(self, rows: Rows) -> list[str | None]:
        """Return the file's name for each feature, or nothing to take its matrix as it is."""
        offered = dict.fromkeys(rows.columns if rows.matrix is None else rows.names or ())
        if self._names and offered:
            loose = {_loosely(name): name for name in offered}
            sources = [n if n in offered else loose.get(_loosely(n)) for n in self._names]
            absent = [n for n, source in zip(self._names, sources, strict=True) if source is None]
            if not absent:
                return sources
            if (
                self._needed is not None
                and np.mean([sources[i] is not None for i in self._needed]) >= _ENOUGH_GENES
            ):
                self._options.say(f"Took {len(absent):,} genes that the file lacks as 0.")
                return sources
            if rows.has_header and not all(re.fullmatch(r"column_\d+", n) for n in self._names):
                raise ValueError(f"The model needs columns that the file lacks: {listed(absent)}.")
        if rows.matrix is None and len(offered) != self._count:
            offered = dict.fromkeys(
                select(rows, Choice(), replace(self._options, say=silence)).names or ()
            )
        if (count := len(offered) if rows.matrix is None else rows.matrix.shape[1]) != self._count:
            raise ValueError(
                f"The model has {self._count:,} features, but the file has {count:,}, and there "
                "are no names on both sides to match them by."
            )
        if offered:
            self._options.say(f"Matched the features by position: {listed(offered)}.")
        return list(offered) if rows.matrix is None else []
