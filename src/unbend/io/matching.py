"""Finds a saved model's features in a file."""

import re
import warnings
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from unbend.io.columns import loosely
from unbend.io.features import Choice, select
from unbend.io.numbers import NumberReader
from unbend.io.roles import check_numbers
from unbend.io.rows import Expected, Options, Rows, silence, unnamed
from unbend.io.totals import Totals
from unbend.preprocessing.categories import coded
from unbend.preprocessing.loadings import Alignment, Genes
from unbend.runtime.text import listed
from unbend.runtime.warn import warn

_ENOUGH_GENES = 0.8  # of those that a model uses; other releases of a genome lack a few


class Matcher:
    """Takes the first block of a file, and then finds a model's features in each block."""

    def __init__(self, model: Expected, rows: Rows, options: Options) -> None:
        self._model, self._options, self._totals = model, options, Totals()
        self._alignment: Alignment | None = None
        if rows.is_counts and model.source.is_normalised and model.genes is None:
            raise ValueError("It holds raw counts. Normalise them as the model's cells were.")
        loadings, self._sources = model.source.loadings, []
        if (
            loadings
            and rows.names
            and (len(rows.names) != model.count or rows.source.part == loadings.layer)
        ):
            genes = Genes(rows.matrix, rows.names, rows.notes)
            self._alignment = loadings.expression.alignment(genes)
            options.say("Projected the genes onto the model's principal components.")
        else:
            self._sources = self._by_name(rows) or self._by_position(rows)
        marks = model.source.decimals if model.source.separator == rows.source.separator else ""
        usual = {
            n: mark for n, mark in zip(self._sources, marks, strict=False) if n and mark != " "
        }
        self._used = set(self._sources)
        self._reader = NumberReader(options.decimal, usual)

    def __call__(self, rows: Rows) -> Rows:
        model, sources = self._model, self._sources
        if self._alignment and (loadings := model.source.loadings):
            matrix = loadings.components(self._alignment(rows.matrix), self._alignment.found, -1)
            return replace(rows, matrix=matrix, names=None, genes=lambda: rows)
        if rows.matrix is None:
            rows = self._of_table(rows, [name for name in sources if name is not None])
        elif sources and not rows.names:
            return select(rows, Choice(only=[name for name in sources if name]), self._options)
        if not sources or rows.names == sources:
            return rows
        positions = {name: i for i, name in enumerate(rows.names or ())}
        pairs = [(positions[name], i) for i, name in enumerate(sources) if name is not None]
        if len(pairs) == model.count:
            return replace(rows, matrix=rows.matrix[:, [i for i, _ in pairs]], names=model.names)
        where = tuple(zip(*pairs, strict=True))
        moves = sp.csr_array((np.ones(len(pairs)), where), (len(positions), model.count))
        return replace(rows, matrix=sp.csr_array(rows.matrix) @ moves, names=model.names)

    def _of_table(self, rows: Rows, names: list[str]) -> Rows:
        levels = self._model.levels
        numbers = self._reader.read(rows, [n for at, n in enumerate(names) if at not in levels])
        for name, known in zip(names, self._model.source.units, strict=False):
            if name in numbers and (unit := numbers[name].unit) != known:
                if unit and known:
                    raise ValueError(
                        f"Column {name!r} is in {unit}, but the model's is in {known}."
                    )
                if "%" in (unit, known):
                    warn(f"Column {name!r} has % in only one of the files. 45% is read as 0.45.")
        rows, numbers = self._totals.without(rows, numbers)
        features = [
            coded(rows.columns[name], name, levels[at])[0]
            if at in levels
            else check_numbers(rows, name, numbers.get(name))
            for at, name in enumerate(names)
        ]
        carried = {name: column for name, column in rows.columns.items() if name not in self._used}
        return replace(
            rows, columns=carried, matrix=np.array(features).T, names=names, levels=levels
        )

    def _by_name(self, rows: Rows) -> list[str | None]:
        """Return the file's name for each feature, or nothing where one side has no names."""
        model, offered = self._model, rows.columns if rows.matrix is None else rows.names or ()
        if model.levels and rows.matrix is not None:
            raise ValueError("The model has categories among its features, so it needs a table.")
        numbered = all(re.fullmatch(r"column_\d+", name) for name in model.names or ())
        if numbered or not (offered and rows.source.has_header):
            return []
        known = {loosely(name): name for name in offered} | {name: name for name in offered}
        sources = [known.get(name) or known.get(loosely(name)) for name in model.names or ()]
        absent = [n for n, source in zip(model.names or (), sources, strict=True) if not source]
        needed = sources if model.genes is None else [sources[i] for i in model.genes]
        if np.mean(list(map(bool, needed))) < (1 if model.genes is None else _ENOUGH_GENES):
            raise ValueError(f"The model needs columns that the file lacks: {listed(absent)}.")
        if absent:
            warn(f"Took {len(absent):,} genes that the file lacks as 0.")
        return sources

    def _by_position(self, rows: Rows) -> list[str | None]:
        """Return a table's columns that hold the features, or nothing for a matrix."""
        model, offered = self._model, list(rows.columns)
        is_bare = rows.matrix is not None and not rows.names  # `--carry` numbers its columns
        if is_bare and model.source.columns == list(map(unnamed, range(rows.matrix.shape[1]))):
            return list(model.names or ())
        if rows.matrix is None and model.names and len(offered) == len(model.source.columns):
            in_training = dict(zip(model.source.columns, offered, strict=True))
            offered = [in_training[name] for name in model.names]
        elif rows.matrix is None and len(offered) != model.count:
            with warnings.catch_warnings(action="ignore"):
                offered = select(rows, Choice(), replace(self._options, say=silence)).names or []
            warn(f"Without names to match, guessed that the features are {listed(offered)}.")
        if (count := len(offered) if rows.matrix is None else rows.matrix.shape[1]) != model.count:
            raise ValueError(
                f"The model has {model.count:,} features, but the file has {count:,}, and there "
                "are no names on both sides to match them by."
            )
        if rows.matrix is None or rows.names:
            self._options.say(f"Matched the features by position: {listed(rows.names or offered)}.")
        return list(offered) if rows.matrix is None else []
