"""Takes the features for a fit out of a file's rows."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from unbend.data.sample import dense
from unbend.io.columns import alike, expanded
from unbend.io.numbers import NumberReader, Numbers, is_text
from unbend.io.roles import CATEGORIES, GUESSES, LABEL, check_numbers, reason_to_carry
from unbend.io.rows import Options, Rows, of_matrix, unique_names, unnamed
from unbend.io.totals import Totals
from unbend.preprocessing.categories import coded
from unbend.runtime.arrays import Array
from unbend.runtime.text import listed
from unbend.runtime.warn import warn

_CHOSEN = "as chosen"


@dataclass(frozen=True)
class Choice:
    """What the user said of the columns."""

    only: Sequence[str] = ()
    use: Sequence[str] = ()
    carry: Sequence[str] = ()
    categories: Sequence[str] = ()
    color: str | None = None  # carried if it holds classes


def _of_matrix(rows: Rows, choice: Choice) -> Rows:
    if choice.categories or set(choice.use) - {*(rows.names or ())}:
        raise ValueError("Its features are a matrix, to which no other column can be added.")
    names = rows.names or [unnamed(i) for i in range(rows.matrix.shape[1])]
    carried = expanded(choice.carry, [*names, *rows.columns])
    wanted = (expanded(choice.only, names) if choice.only else set(names)) - carried
    if len(kept := [i for i, name in enumerate(names) if name in wanted]) == len(names):
        return rows
    beside = {
        name: pa.array(dense(rows.matrix[:, [i]]).ravel().astype(float))
        for i, name in enumerate(names)
        if name in carried
    }
    source = (
        rows.source if rows.names or rows.source.columns else replace(rows.source, columns=names)
    )
    matrix, names = rows.matrix[:, kept], [names[i] for i in kept]
    columns = rows.columns | beside
    return replace(rows, columns=columns, matrix=matrix, names=names, loadings=None, source=source)


def _is_category(rows: Rows, name: str, numbers: Numbers | None) -> bool:
    """Whether a column that the user wants mapped holds more words than numbers."""
    is_words = numbers is not None and len(numbers.words) >= np.isfinite(numbers.values).sum()
    return is_words and is_text(rows.columns[name])


def _report(
    features: list[str], by_reason: dict[str, list[str]], choice: Choice, options: Options
) -> None:
    def told(*reasons: str) -> str:
        return "; ".join(f"{listed(by_reason[why])} ({why})" for why in by_reason if why in reasons)

    words = by_reason.get(CATEGORIES, [])
    flag = shlex.join(["--use", ",".join(words)]) if len(words) <= 12 else "--use 'NAME,PREFIX*'"
    advice = f" To map the categories too, give {flag}." * bool(words)
    if not features:
        advice = advice.replace(" too", "") or " See --use and --separator."
        raise ValueError(f"No column holds measurements to map: {told(*by_reason)}.{advice}")
    options.say(f"Mapping {len(features):,} column(s): {listed(features)}.")
    if plain := told(*by_reason.keys() - GUESSES):
        options.say(f"Not mapping: {plain}.{advice}")
    if guessed := told(*GUESSES):
        because = " --color takes classes for labels." * (choice.color in by_reason.get(LABEL, ()))
        warn(f"Not mapping: {guessed}.{because} --use maps a column, and --carry confirms this.")
    if len(words) > len(features):
        warn(f"Most of the table is categories, which are left out: {listed(words)}.{advice}")


def select(rows: Rows, choice: Choice, options: Options) -> Rows:
    """Return the rows with their features as a matrix, and only the other columns beside it."""
    if rows.matrix is not None:
        return _of_matrix(rows, choice)
    names, requests = rows.columns, (choice.only, choice.use, choice.carry, choice.categories)
    only, use, carry, categories = (expanded(one, names) for one in requests)
    wanted, coloured = only | use | categories, alike(choice.color or "", names)
    open_to_use = [n for n in names if n not in carry and (n in wanted or not only)]
    reader = NumberReader(options.decimal)
    numbers = reader.read(rows, [name for name in open_to_use if name not in categories])
    rows, numbers = Totals().without(rows, numbers)
    reasons = dict.fromkeys(names, _CHOSEN) | {
        n: None if n in wanted else reason_to_carry(rows, n, numbers.get(n), n in coloured)
        for n in open_to_use
    }
    features: dict[str, Array] = {}
    levels, carried, by_reason = {}, {}, defaultdict(list)
    for position, (name, reason) in enumerate(reasons.items()):
        if reason is None and (name in categories or _is_category(rows, name, numbers.get(name))):
            codes, found = coded(rows.columns[name], name)
            if found and len(found) < np.isfinite(codes).sum():
                levels[len(features)], features[name] = found, codes
                continue
            reason = "no value repeats"
        if reason is None:
            features[name] = check_numbers(rows, name, numbers.get(name))
        elif (reason, name) != ("empty", unnamed(position)):
            carried[name] = rows.columns[name]
            by_reason[reason].append(name)
    _report(list(features), by_reason, choice, options)
    units = [numbers[name].unit if name in numbers else "" for name in features]
    marks = reader.marks_of(features, numbers)
    source = replace(rows.source, columns=list(names), decimals=marks, units=units)
    matrix = np.array(list(features.values())).T
    return replace(
        rows, columns=carried, matrix=matrix, names=list(features), levels=levels, source=source
    )


def transposed(rows: Rows) -> Rows:
    """Swap rows and features. The first column of text names the new features."""
    if rows.levels:
        raise ValueError("A table with categories among its features cannot be transposed.")
    labels = next((column for column in rows.columns.values() if is_text(column)), None)
    names = None if labels is None else unique_names(label or "" for label in labels.to_pylist())
    columns = {"name": pa.array(rows.names)} if rows.names and rows.source.has_header else {}
    matrix = sp.csr_array(rows.matrix.T) if sp.issparse(rows.matrix) else rows.matrix.T
    return of_matrix(matrix, columns, names=names, is_counts=rows.is_counts)
