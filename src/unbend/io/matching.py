"""Finds a saved model's features in a file."""

import re
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from unbend.io.features import Choice, loosely, select, stacked
from unbend.io.numbers import NumberReader
from unbend.io.roles import check_numbers
from unbend.io.rows import Options, Rows, listed, silence
from unbend.runtime.jit import Array

_ENOUGH_GENES = 0.8  # of those that a model uses; other releases of a genome lack a few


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
            matrix = stacked([check_numbers(rows, name, numbers.get(name)) for name in found])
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
            loose = {loosely(name): name for name in offered}
            sources = [n if n in offered else loose.get(loosely(n)) for n in self._names]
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
