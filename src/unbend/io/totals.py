"""Leaves out the rows whose numbers prove that they sum up other rows."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from unbend.io.numbers import Numbers, as_numpy, is_text
from unbend.io.rows import Rows
from unbend.runtime.arrays import Array
from unbend.runtime.text import listed
from unbend.runtime.warn import warn

_TOTAL = r"(?i)\b((grand|sub) ?)?totals?\b|summe|gesamt|^ *sum:? *$"
_ONLY_TOTAL = r"(?i)^ *((grand|sub) ?)?totals?:? *$"
_STATISTIC = r"(?i)^ *(mean|average|avg|median|sd|sem|std\.? ?(dev)?|stdev|min|max|count):? *$"
_COLUMNS, _FOOTER = 32, 12  # that are enough for a proof; labelled rows at the end that are tried
_NO_ACCIDENT = 5  # rows; with fewer, or with no label, every number must agree
_ROUNDED, _PLACES = 1e-3, 10.0 ** np.arange(7)  # how closely a printed total matches


def _labelled(labels: list[Any], pattern: str) -> Array:
    found = [as_numpy(pc.match_substring_regex(c, pattern).fill_null(False)) for c in labels]
    return np.flatnonzero(np.any(found, axis=0))


def _agreement(values: Array, expected: Array) -> Array:
    """Return the share of each row's numbers that are the expected ones, rounded as printed."""
    printed = np.isclose(scaled := values[..., None] * _PLACES, scaled.round(), 0, 1e-6)
    rounding = np.where(printed, 0.501 / _PLACES, 0).max(axis=-1)
    agree = np.abs(values - expected) <= rounding + _ROUNDED * np.abs(expected)
    telling = np.isfinite(values) & ~(agree & (values == 0))  # a 0 agrees with any empty column
    return (agree & telling).sum(axis=-1) / telling.sum(axis=-1)


def _zeroed(values: Array) -> tuple[Array, Array]:
    """Return the values with 0 for gaps, and each column's count of the others."""
    present = np.isfinite(values)
    return values if present.all() else np.where(present, values, 0), present.sum(axis=0)


def _moments(values: Array) -> Array:
    values, counts = _zeroed(values)
    return np.array([counts, values.sum(axis=0), np.einsum("ij,ij->j", values, values)])


def _among(values: Array, kept: Array) -> Array:
    return values if kept.all() else values.T[:, kept].T


class Totals:
    """Takes the blocks of one file in turn, and keeps the sums of the rows above."""

    def __init__(self) -> None:
        self._above, self._section = np.zeros((3, 1)), np.zeros(1)
        self._columns: list[str] | None = None

    def _subtotals(self, values: Array, labelled: Array) -> Array:
        """Return the labelled rows that sum those since the last label, if most of them do."""
        parts = np.split(_zeroed(values)[0], labelled)
        bodies = parts[0], *(part[1:] for part in parts[1:])
        sections = np.array([np.append(body.sum(axis=0), len(body)) for body in bodies])
        sections[0] += self._section
        self._section, sums, sizes = sections[-1], sections[:-1, :-1], sections[:-1, -1]
        shares = _agreement(values[labelled], sums)
        proven = (shares > 0.5) & ((shares == 1) | (sizes >= _NO_ACCIDENT))
        is_usual = 2 * proven.sum() > np.count_nonzero(sizes) and (sizes[proven] > 1).any()
        return labelled[proven & is_usual]

    def _summarises(self, row: Array, others: Array, label: str | None) -> bool:
        counts, sums, squares = self._above + _moments(others)
        if not len(others) or counts.max() < (2 if label else _NO_ACCIDENT):
            return False
        if label is None:
            large = np.abs(sums) > 2 * np.fmax.reduce(np.abs(others))
            return bool(_agreement(row, sums) == 1 and (large & np.isfinite(row)).any())
        if label == _TOTAL:
            return bool(_agreement(row, sums) > 0.5)
        deviations = [np.sqrt((squares - sums**2 / counts) / (counts - k)) for k in (0, 1)]
        medians = np.ma.median(np.ma.masked_invalid(others), axis=0).filled(np.nan)
        usual = counts, sums / counts, medians, *deviations, deviations[1] / np.sqrt(counts)
        return any(_agreement(row, statistic) == 1 for statistic in usual)

    def _kept(self, rows: Rows, values: Array, names: list[Any]) -> Array:
        kept, totals = np.ones(len(rows), bool), _labelled(names, _TOTAL)
        kept[self._subtotals(values, totals)] = False
        labels = {int(row): _STATISTIC for row in _labelled(names, _STATISTIC)[-_FOOTER:]}
        labels |= {int(row): _TOTAL for row in (*totals[:1], *totals[-_FOOTER:])}
        extremes = []  # a real row can hold every largest value, so they need other summaries
        for row in filter(kept.item, sorted({*labels, len(rows) - 1})):
            others = _among(values[:row], kept[:row])
            if self._summarises(values[row], others, labels.get(row)):
                kept[row] = False
            elif labels.get(row) == _STATISTIC and len(others):
                ends = np.fmin.reduce(others), np.fmax.reduce(others)
                kept[row] = not any(_agreement(values[row], end) == 1 for end in ends)
                extremes += [row] * (not kept[row])
        kept[extremes] = len(extremes) == 1 == np.count_nonzero(~kept)
        if not self._above.any():  # a total may also head the table
            kept[0] = not self._summarises(values[0], _among(values[1:], kept[1:]), labels.get(0))
        self._above = self._above + _moments(_among(values, kept))
        named = {*_labelled(names, _ONLY_TOTAL).tolist(), *({len(rows) - 1} & labels.keys())}
        if doubtful := [rows.numbers[row] for row in sorted(named) if kept[row]]:
            warn(f"Kept {rows.place} {listed(doubtful)}, whose numbers sum up no rows above.")
        return kept

    def without(self, rows: Rows, numbers: dict[str, Numbers]) -> tuple[Rows, dict[str, Numbers]]:
        if self._columns is None:  # row numbers are never summed
            amounts = {
                n: one.values for n, one in numbers.items() if 2 * len(one.words) <= len(rows)
            }
            self._texts = [n for n, c in rows.columns.items() if is_text(c) and n not in amounts][
                :2
            ]
            self._columns = [n for n in amounts if (np.diff(amounts[n][:_FOOTER]) != 1).any()][
                :_COLUMNS
            ]
        if not self._columns:
            return rows, numbers
        values = np.array([numbers[name].values for name in self._columns], float).T
        with np.errstate(all="ignore"):
            kept = self._kept(rows, values, [rows.columns[name] for name in self._texts])
        if kept.all():
            return rows, numbers
        dropped, at = listed(np.asarray(rows.numbers)[~kept]), np.flatnonzero(kept)
        warn(f"Left out {rows.place} {dropped}, whose numbers sum up other rows.")
        return rows.take(at), {
            name: Numbers(one.values[at], np.flatnonzero(np.isin(at, one.words)))
            for name, one in numbers.items()
        }
