"""A fitted map: a value that places new rows, whichever method or interface made it."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from unbend.backends.protocol import Backend
from unbend.data.repeats import row_hashes
from unbend.graph.edges import list_matrix
from unbend.graph.export import Weights
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.model.by_hash import PositionsByHash
from unbend.model.growth import Growth
from unbend.model.novelty import NEAREST, NoveltyScale
from unbend.model.placers import Placer
from unbend.preprocessing.codecs import Preparation
from unbend.preprocessing.source import Source
from unbend.runtime.arrays import Array
from unbend.runtime.memory import release_pages

_BATCH_VALUES = 1 << 25  # new rows are taken this many values at a time, to bound the memory
# A new row is drawn towards its nearest training row once that is this many times nearer than the
# second, so that the map is continuous at the training rows.
_MUCH_NEARER = 2.0
_INVERSE_NEIGHBORS = 10


@dataclass(frozen=True, eq=False, repr=False)
class FittedMap:
    """Its methods take a matrix that `as_matrix` gave, and have the estimators' promises."""

    method: str  # the name of its estimator
    parameters: dict[str, Any]
    data: IndexedRows
    points: Array  # of the indexed rows
    placer: Placer
    n_others: int  # neighbours of a new row
    novelty_scale: NoveltyScale | None  # unless the map was made from a graph alone
    n_pieces: int  # of the neighbour graph
    report: dict[str, Any]  # the method's own figures, by their names in a model file
    stage_seconds: dict[str, float]
    affinities: Weights | None = None
    by_hash: PositionsByHash | None = None  # all training rows, if `data` is only a sample
    preparation: Preparation | None = None
    feature_names: list[str] | None = None
    source: Source | None = None
    output: str | None = None  # the choice of `set_output`
    growth: Growth | None = None

    @property
    def n_features(self) -> int:
        return (self.preparation or self.data.space).n_features

    def embedding(self) -> Array:
        """Return a new array of the training rows' positions."""
        if self.by_hash is None:
            return self.points.take(self.data.places, 0)
        return self.by_hash.points[self.by_hash.places]

    def transform(self, X: Any, backend: Backend) -> Array:
        return np.concatenate(
            [self._placed(rows, False, backend)[0] for rows in self._batches(X, backend)]
        )

    def with_novelty(self, X: Any, backend: Backend) -> tuple[Array, Array]:
        """Return the results of `transform` and of `novelty`, from one search."""
        points, scores = zip(
            *(self._placed(rows, True, backend) for rows in self._batches(X, backend)), strict=True
        )
        return np.concatenate(points), np.concatenate(scores)

    def novelty(self, X: Any, backend: Backend) -> Array:
        scale = self._scale
        return np.concatenate(
            [scale.scores(self.data, rows, backend) for rows in self._batches(X, backend)]
        )

    @property
    def _scale(self) -> NoveltyScale:
        self.check_has_rows()
        return cast(NoveltyScale, self.novelty_scale)

    def check_has_rows(self) -> None:
        if self.novelty_scale is None:
            raise ValueError(
                "A map that was made from graphs alone, as by * or +, has no rows of its own."
            )

    def nearest(self, X: Any, k: int, backend: Backend) -> Array:
        """Return the `k` training rows that are nearest to each row."""
        data, k = self.data, min(k, len(self.data.places))
        found = (backend.query(data, rows, min(k, len(data))) for rows in self._batches(X, backend))
        return np.concatenate([data.with_repeats(*lists, k)[0] for lists in found])

    @functools.cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree  # slow to load, and seldom needed

        return KDTree(self.points)

    def inverse_transform(self, points: Array) -> Array:
        self.check_has_rows()
        n, columns = self.points.shape
        if points.shape[1] != columns:
            raise ValueError(f"X has {points.shape[1]} columns, but the map has {columns}.")
        distances, indices = self._tree.query(points, range(1, min(_INVERSE_NEIGHBORS, n) + 1))
        shares = 1 / np.maximum(distances, np.finfo(np.float32).tiny)
        shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
        means = self.data.space.mixtures(list_matrix(indices, shares, n), self.data.index.rows)
        return means if self.preparation is None else self.preparation.undo(means)

    def _batches(self, X: Any, backend: Backend) -> Iterator[Any]:
        """Yield the rows of `X` as they would be stored."""
        space, workers, n = self.data.space, backend.workers, X.shape[0]
        per_row = X.nnz // n if sp.issparse(X) and space.kind == "sparse" else space.n_features
        size = max(1, _BATCH_VALUES // (per_row + 16 * self.n_others))
        for lo in range(0, n, size):
            some = X[lo : lo + size]
            yield space.rows(
                self.preparation(some, workers) if self.preparation else some, workers, lo
            )
            if n > size:
                release_pages(X)

    def _placed(self, rows: Any, scored: bool, backend: Backend) -> tuple[Array, Any]:
        data, equals, scores = self.data, self.data.find(rows, backend.workers), None
        positions, known = self.points[equals], equals >= 0
        if self.by_hash is not None:
            self.by_hash.recall(row_hashes(rows, backend.workers), positions, known)
        new = np.flatnonzero(~known)
        queries = rows if len(new) == len(rows) else rows[new]
        if scored:
            found = backend.query(data, rows, min(max(self.n_others, NEAREST), len(data)))
            scores = self._scale.scores_from(NeighborLists(found[0], data.space.lengths(found[1])))
            found = found[0][new, : self.n_others], found[1][new, : self.n_others]
        if len(new):
            indices, squared = found if scored else backend.query(data, queries, self.n_others)
            lists = NeighborLists(indices, data.space.lengths(squared))
            placed = self.placer.place(data, queries, lists, backend)
            nearest, first = self.points[indices[:, 0]], _MUCH_NEARER**2 * squared[:, :1]
            second = np.maximum(squared[:, 1:2] if self.n_others > 1 else 0, first)
            share = np.divide(first, second, out=np.zeros_like(first), where=second > 0)
            positions[new] = nearest + share * (placed - nearest)
        return positions, scores
