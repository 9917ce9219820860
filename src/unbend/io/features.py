"""Takes the features for a fit out of a file's rows."""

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
from unbend.io.rows import Options, Rows, listed, of_matrix, unique_names, unnamed
from unbend.runtime.jit import Array

_LEAST_SUMMED = 5  # rows; with fewer, the last could be their sum by chance
_ROUNDED = 1e-3  # how closely a printed total matches


@dataclass(frozen=True)
class Choice:
    """What the user said of the columns."""

    only: Sequence[str] = ()
    use: Sequence[str] = ()
    carry: Sequence[str] = ()
    labels: Sequence[str] = ()  # carried if they hold classes


def loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", name).casefold()


def _alike(name: str, names: Collection[str]) -> list[str]:
    return [name] if name in names else [one for one in names if loosely(one) == loosely(name)]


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


def stacked(columns: list[Array]) -> Array:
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
    reasons = dict.fromkeys(names, "as chosen") | {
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
        rows, columns=carried, matrix=stacked(list(features.values())), names=list(features)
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
