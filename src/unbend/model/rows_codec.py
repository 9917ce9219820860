"""Indexed rows as the entries of a model file, and back."""

import math
from typing import Any

import numpy as np

from unbend.data.measures import Squares
from unbend.data.metrics import METRICS, POWERS, Metric
from unbend.data.precomputed import PrecomputedSpace
from unbend.data.space import DenseSpace, Space
from unbend.data.sparse_space import EXTRA_COLUMNS, BitSpace, SparseSpace
from unbend.index.cells.index import CellIndex
from unbend.index.exact import ExactIndex
from unbend.index.rows import IndexedRows
from unbend.index.storing import plain_index
from unbend.index.tree import TreeIndex
from unbend.runtime.archive import Archive

_SPACES: dict[str, type[Space]] = {
    space.kind: space for space in (DenseSpace, BitSpace, SparseSpace, PrecomputedSpace)
}
_INDEXES: dict[str, Any] = {index.kind: index for index in (ExactIndex, TreeIndex, CellIndex)}


def rows_entries(data: IndexedRows) -> dict[str, Any]:
    index, space, metric = data.index, data.space, data.space.metric
    if metric.custom is not None:
        raise ValueError(
            "A model file holds no code, so it cannot hold a custom metric. Use pickle."
        )
    return {
        "space": space.kind,
        "space.n_features": space.n_features,
        "space.scale": space.scale,
        "space.metric": metric.name,
        "space.p": metric.p,
        "space.weights": metric.weights,
        **({} if metric.codes is None else {"space.codes": metric.codes}),
        **space.entries(index.rows),
        "places": data.places.astype(np.int32),
        "index": index.kind,
        **index.entries(),
    }


def _metric(archive: Archive, columns: int) -> Metric:
    name = archive.choice("space.metric", METRICS)
    shape = (columns,) * (2 if name == "mahalanobis" else 1)
    weights = archive.optional_array("space.weights", np.float64, shape)
    codes = archive.array("space.codes", np.int64, (None,)) if "space.codes" in archive else None
    return Metric(name, archive.value("space.p", float, *POWERS), weights, codes=codes)


def rows_from(archive: Archive) -> IndexedRows:
    """Check every shape and index that a kernel will rely on."""
    columns = archive.value("space.n_features", int, 1, 2**31 - 1 - EXTRA_COLUMNS)
    metric, scale = _metric(archive, columns), archive.value("space.scale", float, math.ulp(0))
    space, rows = _SPACES[archive.choice("space", _SPACES)].read(archive, metric, columns, scale)
    places = archive.array("places", np.int32, (None,), 0, len(rows) - 1).astype(np.int64)
    if not len(rows) or not np.bincount(places, minlength=len(rows)).all():
        raise archive.damaged("places does not name every one of the rows")
    if (index := plain_index(space, rows, places)).dense:
        kind = archive.choice("index", _INDEXES)
        if (kind == "tree" or "sketch.rows" in archive) and not isinstance(space.measure, Squares):
            raise archive.damaged("its index does not suit its metric")
        index = _INDEXES[kind].read(archive, rows, space.measure)
    return IndexedRows(space, index, places)
