"""Restates a map's preparation and metric as the steps of a compact model."""

from typing import Any, cast

import numpy as np

from unbend.compact.steps import Step, quantised
from unbend.data.metrics import BINARY, DIRECTIONAL
from unbend.data.space import DenseSpace, Space
from unbend.data.sparse_rows import SparseRows
from unbend.data.sparse_space import BitSpace, SparseSpace
from unbend.model.fitted import FittedMap
from unbend.preprocessing.categories import level_vectors
from unbend.preprocessing.counts import COUNTS_PER_CELL, LARGEST_SCORE, Counts
from unbend.preprocessing.table import TableEncoding
from unbend.runtime.arrays import Array

_SAMPLE = 1000


def _linear(matrix: Array) -> Step:
    return Step("linear", (*quantised(matrix), np.zeros(1)))


def scale_step(centre: Any, factors: Any) -> Step:
    return Step(
        "scale", (np.atleast_1d(centre).astype(float), np.atleast_1d(factors).astype(float))
    )


def _table_steps(table: TableEncoding, keeps_gaps: bool) -> list[Step]:
    """The rows that fill gaps are training rows. So a gap stays one, or else takes the median."""
    categories = np.array(list(table.levels), np.int64)
    tables = [level_vectors(len(levels)) for levels in table.levels.values()]
    sizes = np.array([vectors.shape for vectors in tables], np.int64).reshape(-1, 2)
    width = sizes[:, 1].max(initial=0)
    padded = [np.pad(vectors, ((0, 1), (0, width - vectors.shape[1]))) for vectors in tables]
    numbers = np.setdiff1d(np.arange(table.n_features), categories)
    vectors = np.vstack([np.empty((0, width)), *padded])
    return [
        *[Step("fill", (table.fills,))] * (not keeps_gaps),
        Step("table", (numbers, categories, sizes, vectors.astype(np.float32))),
        scale_step(0, 1 / table.units[table.origins]),
    ]


def _counts_steps(counts: Counts) -> list[Step]:
    return [
        Step("shares"),
        Step("columns", (counts.genes.astype(np.int64),)),
        scale_step(0, COUNTS_PER_CELL),
        Step("logarithm"),
        scale_step(counts.means, 1 / counts.deviations),
        Step("clip", (np.array([LARGEST_SCORE]),)),
        scale_step(counts.centre, 1),
        _linear(counts.axes),
    ]


def _metric_steps(space: Space) -> list[Step]:
    metric = space.metric
    if space.kind == "given" or (metric.codes is not None and len(metric.codes)):
        raise ValueError(
            "A compact model needs features that are amounts, so it cannot be made from "
            "precomputed distances, or from values that hamming has replaced by codes."
        )
    if space.kind == "bits" or metric.name in BINARY:
        return [Step("nonzero"), *[Step("unit length")] * (metric.name in BINARY)]
    if metric.name in DIRECTIONAL:
        centred = Step("centred rows", (np.array([1 / space.n_features]),))
        first = {"hellinger": [Step("root")], "correlation": [centred]}.get(metric.name, [])
        return [*first, Step("unit length")]
    return [Step("sphere")] if metric.name == "haversine" else []


def leading_steps(fitted: FittedMap) -> list[Step]:
    """Return the steps from the caller's rows to those that `coordinates` gives."""
    preparation, space, steps = fitted.preparation, fitted.data.space, []
    own = _metric_steps(space)
    if preparation is not None:
        steps = (
            _counts_steps(preparation)
            if isinstance(preparation, Counts)
            else _table_steps(preparation, space.metric.plain and not own)
        )
    steps += own
    if (weights := space.metric.weights) is not None and weights.ndim == 1:
        steps.append(scale_step(0, weights))
    elif weights is not None:  # centred and in like units first, so that rounding loses little
        centre = cast(DenseSpace, space).centre
        lengths = np.linalg.norm(weights, axis=1).clip(1e-300)
        offsets = np.linalg.lstsq((turn := weights / lengths[:, None]).T, centre)[0]
        steps += [
            scale_step(offsets / lengths, lengths),
            Step("linear", (*quantised(turn), offsets @ turn)),
        ]
    return steps


def coordinates(space: Space, rows: Any, columns: Array) -> Array:
    """Return stored rows as the leading steps would give them, in some of the columns."""
    values = _unstored(space, rows, columns)
    if space.metric.name not in BINARY:
        return values
    is_sparse = isinstance(rows, SparseRows)
    ones = (
        np.diff(rows.matrix.indptr)
        if is_sparse
        else np.bitwise_count(rows.view(np.uint8)).sum(axis=1)
    )
    return values / np.sqrt(ones.clip(1), dtype=float)[:, None]


def _unstored(space: Space, rows: Any, columns: Array) -> Array:
    if isinstance(space, BitSpace):
        return np.unpackbits(rows.view(np.uint8), axis=1)[:, columns].astype(float)
    if isinstance(space, DenseSpace):
        return np.asarray(rows)[:, columns].astype(float) / space.scale + space.centre[columns]
    centre, sparse = np.zeros(space.n_features), cast(SparseSpace, space)
    centre[sparse.centred] = sparse.centre
    means = (
        rows.matrix[:, [space.n_features + 1]].toarray() / space.n_features**0.5
    )  # under correlation
    return rows.matrix[:, columns].toarray().astype(float) / space.scale + centre[columns] - means


def telling_columns(space: Space, rows: Any, most: int) -> Array:
    """Return all of the metric's coordinates, or those with the largest sums of squares."""
    width = 3 if space.metric.name == "haversine" else space.n_features
    if width <= most:
        return np.arange(width)
    if isinstance(rows, SparseRows):
        sizes = np.bincount(rows.matrix.indices, rows.matrix.data.astype(float) ** 2, width)[:width]
    else:
        sizes = coordinates(space, rows[:: len(rows) // _SAMPLE + 1], np.arange(width)).var(axis=0)
    return np.sort(np.argsort(-sizes, kind="stable")[:most])
