"""What the two UMAPs share: the fuzzy graph, the starts, and the placing of new rows."""

from abc import abstractmethod
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from unbend.engines.cpu import Engine
from unbend.estimators.base import Embedder, Job
from unbend.estimators.inputs import (
    EMBEDDER_CONSTRAINTS,
    LARGEST_COORDINATE,
    as_map,
    at_least,
    is_supplied,
)
from unbend.estimators.stored import graph_entries, graph_from
from unbend.graph.disconnection import connected
from unbend.graph.edges import Graph, list_matrix
from unbend.graph.export import FittedWeights, Weights
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.tiles import Tiles, tile
from unbend.layout.adam import Settings
from unbend.layout.curve import AnyCurve
from unbend.layout.place import Placer
from unbend.neighbors.search import Lists
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array
from unbend.runtime.keys import new_key
from unbend.start.landmark import landmark_positions
from unbend.start.pca import pca_positions
from unbend.start.spectral import spectral_positions

MOST_EPOCHS = 1_000_000
# A new row starts beside its neighbours, so it needs fewer and smaller steps than a fit.
_PLACING_EPOCHS, _PLACING_RATE = 1 / 3, 1 / 8
# It is also an extra among rows already in balance: full repulsion would push it to their rim.
_PLACING_REPULSION = 0.8
_INVERSE_NEIGHBORS = 10

FUZZY_CONSTRAINTS = {
    **EMBEDDER_CONSTRAINTS,
    "n_neighbors": [at_least(2)],
    "min_dist": [Interval(Real, 0, 1e3, closed="both")],
    "init": [StrOptions({"landmark", "spectral", "pca", "random"}), "array-like"],
    "learning_rate": [Interval(Real, 0, 1e3, closed="right")],
    "repulsion_strength": [Interval(Real, 0, 1e6, closed="both")],
    "negative_sample_rate": [at_least(0, 2**20)],
    "device": [str],
}


class FuzzyEmbedder(Embedder):
    _counts_self = True

    init: Any

    @abstractmethod
    def _restore_curve(self, archive: Archive) -> AnyCurve:
        """Take over the method's own entries, and return its curve."""

    @property
    def graph_(self) -> sp.csr_matrix:
        """The symmetric fuzzy graph between the training rows, made on first use."""
        check_is_fitted(self)
        return self._weights.matrix

    def _check_against(self, X: Array) -> None:
        if not isinstance(self.init, str):
            as_map(self.init, "init", (X.shape[0], self.n_components))

    def _connect(self, job: Job, fuzzy: Fuzzy, limit: float | None = None) -> Graph:
        """Make the graph, without the edges of length `limit` or more."""
        self._fuzzy, self._limit = fuzzy, None if limit is None else float(limit)
        with job.progress.stage("graph"):
            lists = job.lists
            if not is_supplied(self.precomputed_knn):
                lists = connected(lists, job.data.space, limit)
            return fuzzy.graph(lists, job.workers, job.engine.weigh)

    def _start(self, job: Job, graph: Graph) -> tuple[Tiles, Array]:
        """Return the graph's tiles and a start in arbitrary units."""
        rows, rng, workers = job.data.outline(), job.rng, job.workers
        tiles = tile(graph, workers)
        if not isinstance(self.init, str):
            return tiles, as_map(self.init, "init")[job.data.firsts]
        if self.init == "random" or len(graph) == 1:
            return tiles, rng.random((len(graph), self.n_components))
        if self.init == "pca":
            if rows is None:
                raise ValueError("init='pca' needs features, but the metric is 'precomputed'.")
            return tiles, pca_positions(rows, self.n_components, rng)
        if self.init == "spectral":
            return tiles, spectral_positions(graph, rows, self.n_components, rng, workers)
        return tiles, landmark_positions(graph, tiles, rows, self.n_components, rng, workers)

    def _finish(
        self, job: Job, graph: Graph, points: Array, settings: Settings, unit: float = 1.0
    ) -> Array:
        """Prepare to place new rows among the points of a fit that had these settings."""
        self._weights: Weights = FittedWeights.of(graph, job.data)
        self.n_connected_components_ = int(graph.components.max()) + 1
        placing = replace(
            settings,
            n_epochs=int(settings.n_epochs * _PLACING_EPOCHS),
            learning_rate=settings.learning_rate * _PLACING_RATE,
            repulsion_strength=settings.repulsion_strength * _PLACING_REPULSION,
            warm_up=0.0,
            tether=0.0,
        )
        self._placer = Placer(points, unit, placing, int(new_key(job.rng)))
        return points

    def _place(self, queries: Array, lists: Lists, engine: Engine) -> Array:
        lists = connected(lists, self._data.space, self._limit)
        weights = self._fuzzy.directed(lists.lengths, engine.workers, engine.weigh)
        return self._placer.place(lists.indices, weights, engine.settle, engine.workers)

    def inverse_transform(self, X: Any) -> Array:
        """Estimate the data at positions in the map, from the training rows that lie nearest.

        Parameters
        ----------
        X : array-like of shape (n_points, n_components)

        Returns
        -------
        float64 array of shape (n_points, n_features)
            Under cosine, a mean of rows of unit length. Under jaccard and dice, shares of ones.
        """
        check_is_fitted(self)
        points, (n, columns) = as_map(X, "X"), self._points.shape
        if points.shape[1] != columns:
            raise ValueError(f"X has {points.shape[1]} columns, but the map has {columns}.")
        k = min(_INVERSE_NEIGHBORS, n)
        distances, indices = self._placer.tree.query(points, range(1, k + 1))
        shares = 1 / np.maximum(distances, np.finfo(np.float32).tiny)
        shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
        means = self._data.space.mixtures(list_matrix(indices, shares, n), self._data.index.rows)
        return means if self._preparation is None else self._preparation.undo(means)

    def _entries(self) -> dict[str, Any]:
        placer, settings = self._placer, self._placer.settings
        return graph_entries(self._weights) | {
            "fuzzy.local_connectivity": self._fuzzy.local_connectivity,
            "fuzzy.bandwidth": self._fuzzy.bandwidth,
            "fuzzy.limit": self._limit,
            "place.unit": placer.unit,
            "place.key": placer.key,
            "place.n_epochs": settings.n_epochs,
            "place.learning_rate": settings.learning_rate,
            "place.repulsion_strength": settings.repulsion_strength,
            "place.negative_sample_rate": settings.negative_sample_rate,
        }

    def _restore(self, archive: Archive) -> None:
        value = archive.value
        self._weights = graph_from(archive, len(self.embedding_))
        self._fuzzy = Fuzzy(
            value("fuzzy.local_connectivity", float, 0), value("fuzzy.bandwidth", float, 0)
        )
        limit = "fuzzy.limit" if archive.version >= 3 else "parameters.disconnection_distance"
        self._limit = value(limit, int | float | None) if limit in archive else None
        settings = Settings(
            self._restore_curve(archive),
            value("place.n_epochs", int, 0, MOST_EPOCHS),
            value("place.learning_rate", float, 0, 1e3),
            value("place.repulsion_strength", float, 0, 1e15),
            value("place.negative_sample_rate", int, 0, 2**20),
        )
        unit = value("place.unit", float, 1 / LARGEST_COORDINATE, LARGEST_COORDINATE)
        self._placer = Placer(self._points, unit, settings, value("place.key", int, 0, 2**64 - 1))
