"""Turns a table of numbers, categories and gaps into rows between which distances make sense."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.sample import sampled
from unbend.preprocessing.categories import MOST_INDICATORS, Levels, level_vectors
from unbend.preprocessing.gaps import Donors
from unbend.preprocessing.scales import shared_unit, spreads_of
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

# Filling takes time in step with the donors, and a model file holds them.
_DONOR_VALUES, _DONOR_ROWS = 1 << 20, (1024, 8192)
_FILLED_AT_ONCE = 256


@dataclass(frozen=True)
class TableEncoding:
    """It takes a matrix in which a category is its code and a gap is NaN.

    The result has the numbers first, and then the vector of each category.
    """

    fills: Array  # each column's median or commonest code, for gaps that no donor can fill
    units: Array  # each column's divisor
    levels: Levels
    donors: Array  # training rows that fill gaps
    skips_incomplete: bool = False  # whether the command leaves a row with any gap unplaced

    @property
    def n_features(self) -> int:
        return len(self.units)

    @functools.cached_property
    def origins(self) -> Array:
        """The column of the table that each column of the result comes from."""
        numbers = [column for column in range(self.n_features) if column not in self.levels]
        widths = [min(len(levels), MOST_INDICATORS) for levels in self.levels.values()]
        return np.r_[numbers, np.repeat(list(self.levels), widths)].astype(int)

    @functools.cached_property
    def _donors(self) -> Donors:
        return Donors.of(self.donors, self._encoded(self.donors), self._encoded(self.fills[None]))

    def __call__(self, X: Any, workers: Workers) -> Any:
        if sp.issparse(X) and not self.levels:
            return sp.csr_array((X.data / self.units[X.indices], X.indices, X.indptr), X.shape)
        return self._encoded(self._filled(X.toarray() if sp.issparse(X) else X, workers))

    def _expanded(self, X: Array) -> Array:
        parts = [np.delete(X, list(self.levels), axis=1)] if self.levels else []
        for column, levels in self.levels.items():
            vectors = level_vectors(len(levels))
            gap, unseen = (np.full(vectors.shape[1], value) for value in (np.nan, 0))
            codes = np.nan_to_num(X[:, column], nan=len(levels)).astype(int)
            parts.append(np.vstack([vectors, gap, unseen])[codes])
        return np.hstack(parts) if parts else X

    def _encoded(self, X: Array) -> Array:
        X = self._expanded(X)
        return X / self.units[self.origins] if (self.units != 1).any() else X

    def _filled(self, X: Array, workers: Workers) -> Array:
        if not len(incomplete := np.flatnonzero(np.isnan(X).any(axis=1))):
            return X
        X, donors = X.astype(float), self._donors if len(self.donors) else None

        def task(lo: int, hi: int) -> None:
            rows = X[incomplete[lo:hi]]
            if donors is not None:
                donors.fill(rows, self._encoded(rows), workers)
            X[incomplete[lo:hi]] = np.where(np.isnan(rows), self.fills, rows)

        workers.run(task, len(incomplete), _FILLED_AT_ONCE)
        return X

    def comparable(self, X: Any, workers: Workers) -> Any:
        """Return rows whose features can be compared one by one, in their own units."""
        return X if sp.issparse(X) else self._expanded(self._filled(X, workers))

    def comparable_names(self, names: Sequence[str]) -> list[str]:
        result = [name for column, name in enumerate(names) if column not in self.levels]
        for column, levels in self.levels.items():
            shared = [f"#{i + 1}" for i in range(MOST_INDICATORS)]
            own = levels if len(levels) <= MOST_INDICATORS else shared
            result += [f"{names[column]}={level}" for level in own]
        return result

    def undo(self, prepared: Array) -> Array:
        """Return rows of the table. A category is the level whose vector is nearest."""
        values = prepared * self.units[self.origins]
        if not self.levels:
            return values
        table = np.empty((len(values), self.n_features), object)
        table[:, self.origins] = values
        for column, levels in self.levels.items():
            likeness = values[:, self.origins == column] @ level_vectors(len(levels)).T
            table[:, column] = np.array(levels, object)[likeness.argmax(axis=1)]
        return table


def learn_encoding(
    X: Any, names: Sequence[str], levels: Levels, scale: bool | None
) -> tuple[TableEncoding, str | None]:
    """With `scale=None`, columns keep their scales only on a sign that is returned as well."""
    spreads, categories = spreads_of(sampled(X)), list(levels)
    sign = shared_unit(names, spreads) if scale is None and not levels else None
    fills, units = spreads.medians, np.ones(X.shape[1])
    if scale or (scale is None and not sign):
        units = np.where(spreads.deviations > np.finfo(float).tiny, spreads.deviations, 1)
        units[categories] = 1
    elif (deviations := np.delete(spreads.deviations, categories)).any():
        units[categories] = np.sqrt(len(deviations)) / np.hypot.reduce(deviations)
    for column in levels:
        codes = X[:, column]
        fills[column] = np.bincount(codes[codes >= 0].astype(int), minlength=1).argmax()
    size = 0 if sp.issparse(X) else int(np.clip(_DONOR_VALUES // X.shape[1], *_DONOR_ROWS))
    donors = np.array(sampled(X, size), float, order="C") if size else np.empty((0, X.shape[1]))
    return TableEncoding(fills, units, levels, donors), sign
