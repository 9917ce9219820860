"""What every estimator shares: the door, new rows, novelty, and the model file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

import unbend
from unbend.engines.choose import start_engine
from unbend.engines.cpu import Engine
from unbend.estimators.footprint import Footprint, check_size, stored_bytes
from unbend.estimators.inputs import MOST_COMPONENTS, as_matrix, is_supplied, warn_if_few
from unbend.estimators.seen import Seen
from unbend.estimators.stored import parameter_entries, parameters_from
from unbend.estimators.unseen import allow_for_pca
from unbend.neighbors.copies import Copies, near_copies
from unbend.neighbors.distinct import row_hashes
from unbend.neighbors.door import distinct_rows
from unbend.neighbors.novelty import NoveltyScale
from unbend.neighbors.search import Distinct, Lists
from unbend.neighbors.sparse_space import SparseSpace
from unbend.neighbors.stored import distinct_from, entries_of
from unbend.neighbors.subset import unit_of
from unbend.neighbors.supplied import supplied_lists
from unbend.preprocessing.counts import Counts
from unbend.preprocessing.sample import sampled
from unbend.preprocessing.source import Source
from unbend.preprocessing.stored import (
    Preparation,
    preparation_entries,
    preparation_from,
    source_entries,
    source_from,
)
from unbend.preprocessing.transformers import Preprocessor, TableEncoder, fitted_transformer
from unbend.runtime.archive import Archive, write_archive
from unbend.runtime.jit import Array
from unbend.runtime.keys import generator
from unbend.runtime.memory import release_pages
from unbend.runtime.progress import Progress
from unbend.runtime.threads import Workers

_BATCH_VALUES = 1 << 25  # new rows are taken this many values at a time, to bound the memory
# A new row is drawn towards its nearest training row once that is this many times nearer than the
# second, so that the map is continuous at the training rows.
_MUCH_NEARER = 2.0


@dataclass(frozen=True)
class Job:
    """One fit, with its neighbours found."""

    data: Distinct
    lists: Lists
    copies: Copies | None
    rng: np.random.Generator
    engine: Engine
    progress: Progress
    y: Any

    @property
    def workers(self) -> Workers:
        return self.engine.workers


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """The base of the estimators. A subclass maps the distinct rows, and places new ones."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]]
    _counts_self: ClassVar[bool] = False  # whether `n_neighbors` includes the row itself
    _dtype: ClassVar[str] = "float64"  # of the map
    _footprint: ClassVar[Footprint]

    n_neighbors: int
    n_components: int
    metric: Any
    metric_kwds: dict[str, Any] | None
    nn_method: str
    preprocessor: Preprocessor | None
    random_state: Any
    n_jobs: int | None
    verbose: bool
    n_connected_components_: int
    # Parameters of only some estimators.
    device = "cpu"
    precomputed_knn: Any = None

    @abstractmethod
    def _embed(self, job: Job) -> Array:
        """Return the positions of the distinct rows, and set the method's attributes."""

    @abstractmethod
    def _place(self, queries: Array, lists: Lists, engine: Engine) -> Array:
        """Return the positions of new rows, each from its own list alone."""

    @abstractmethod
    def _entries(self) -> dict[str, Any]:
        """Return the method's own entries of the model file."""

    @abstractmethod
    def _restore(self, archive: Archive) -> None:
        """Check and take over what `_entries` wrote."""

    def _check_against(self, X: Array) -> None:
        """Refuse, before any work, parameters that do not suit each other or the data."""

    @property
    def _others_wanted(self) -> int:
        return int(self.n_neighbors) - self._counts_self

    def _bytes_per_row(self, n: int) -> int:
        return self._footprint.per_row(min(self._others_wanted, n), int(self.n_components))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Make the map of `X`. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), optional
            Labels, which only `UMAP` uses. -1 marks a row without one.
        """
        return self._fit(X, y, self._embed)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Make the map of `X`, and return a copy of `embedding_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), optional
            Labels, which only `UMAP` uses. -1 marks a row without one.
        """
        return self.fit(X, y).embedding_.copy()

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit(self, X: Any, y: Any, embed: Callable[[Job], Array]) -> Self:
        self._validate_params()
        rng, progress = generator(self.random_state), Progress(self.verbose)
        n_others = self._others_wanted
        with self._all_or_nothing(), start_engine(self.device, self.n_jobs) as engine:
            with progress.stage("input"):
                raw, prepare = X, None
                if self.preprocessor is None:
                    X = as_matrix(X, self)
                else:
                    prepare = clone(self.preprocessor).fit(X)
                    validate_data(self, X, skip_check_array=True)
                    raw = prepare.checked(X)
                    X = as_matrix(prepare.preparation_(raw, engine.workers))
                check_size(X.shape, stored_bytes(X, self.metric), self._bytes_per_row(X.shape[0]))
                self._check_against(X)
                data = distinct_rows(X, self.metric, self.metric_kwds, n_others, engine.workers)
                release_pages(X)
                warn_if_few(data, n_others)
            with progress.stage("neighbors"):
                data, lists = self._neighbors(X, data, n_others, rng, engine)
                copies = near_copies(data, lists, engine.workers)
                foreign = is_supplied(self.precomputed_knn)
                unit = unit_of(data, lists, engine.workers) if foreign else None
                scale = NoveltyScale.of(data, lists, unit, copies, engine.query)
            points = embed(Job(data, lists, copies, rng, engine, progress, y))
            self._keep(data, points, max(1, lists.indices.shape[1]), scale)
            self.stage_seconds_ = progress.seconds
            if prepare is not None:
                self._expect(prepare.preparation_, None)
                if isinstance(counts := prepare.preparation_, Counts):
                    allow_for_pca(self, counts.scaled(sampled(raw)), X.shape[0])
        return self

    @property
    def preprocessor_(self) -> Preprocessor | None:
        """The fitted transformer that prepares new rows, if the model has one."""
        check_is_fitted(self)
        if self._preparation is None:
            return None
        names = getattr(self, "feature_names_in_", None)
        return fitted_transformer(self._preparation, names, self.preprocessor)

    def _neighbors(
        self, X: Array, data: Distinct, n_others: int, rng: np.random.Generator, engine: Engine
    ) -> tuple[Distinct, Lists]:
        if is_supplied(self.precomputed_knn):
            if self.metric == "precomputed":
                raise ValueError("Give precomputed_knn or metric='precomputed', not both.")
            return data, supplied_lists(self.precomputed_knn, data, n_others, engine.workers)
        return engine.search(data, n_others, self.nn_method, rng)

    def _keep(
        self,
        data: Distinct,
        points: Array,
        n_others: int,
        scale: NoveltyScale,
        seen: Seen | None = None,
    ) -> None:
        self._data, self._points, self._n_others, self._novelty = data, points, n_others, scale
        self._n_features_out = points.shape[1]
        self._preparation: Preparation | None = None
        self._source: Source | None = None
        self._seen = seen
        self.embedding_ = points[data.places] if seen is None else seen.points[seen.places]

    def _expect(self, preparation: Preparation | None, names: list[str] | None) -> None:
        """Take new rows in the form that they had before this preparation."""
        self._preparation = preparation
        self.n_features_in_ = (preparation or self._data.space).n_features
        if names is not None:
            self.feature_names_in_ = np.array(names, object)

    def transform(self, X: Any) -> Array:
        """Place rows in the map.

        A row's position depends on the model and that row alone. A training row gets its position
        in `embedding_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        array of shape (n_rows, n_components), of the dtype of `embedding_`
        """
        return self._by_batch(X, self._positions)

    def novelty(self, X: Any) -> Array:
        """Score how far each row lies from the training data. Above 1 means unusually far.

        The score is the distance to the three nearest training rows, scaled so that about 99% of
        new rows from the same source score at most 1. The scale is finer beside a dense cluster.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        float64 array of shape (n_rows,)
        """
        return self._by_batch(
            X, lambda rows, engine: self._novelty.scores(self._data, rows, engine.query)
        )

    def _nearest(self, X: Any, k: int) -> Array:
        """Return the `k` training rows that are nearest to each row."""
        data = self._data

        def work(rows: Array, engine: Engine) -> Array:
            indices, squared = engine.query(data, rows, min(k, len(data)))
            return data.with_repeats(indices, squared, min(k, len(data.places)))[0]

        return self._by_batch(X, work)

    def _by_batch(self, X: Any, work: Callable[[Array, Engine], Array]) -> Array:
        check_is_fitted(self)
        space, preprocessor = self._data.space, self.preprocessor_
        if preprocessor is None:
            X = as_matrix(X, self, reset=False)
        else:
            X = as_matrix(preprocessor.checked(X))
        prepare = self._preparation or (lambda X, _: X)
        stays_sparse = sp.issparse(X) and isinstance(space, SparseSpace)
        per_row = X.nnz // X.shape[0] if stays_sparse else space.n_features
        size = max(1, _BATCH_VALUES // (per_row + 16 * self._n_others))
        with start_engine(self.device, self.n_jobs) as engine:
            results, workers = [], engine.workers
            for lo in range(0, X.shape[0], size):
                rows = space.rows(prepare(X[lo : lo + size], workers), workers, lo)
                results.append(work(rows, engine))
                if X.shape[0] > size:
                    release_pages(X)
        return np.concatenate(results)

    def _positions(self, rows: Array, engine: Engine) -> Array:
        data, equals = self._data, self._data.find(rows, engine.workers)
        positions, known = self._points[equals], equals >= 0
        if self._seen is not None:
            self._seen.recall(row_hashes(rows, engine.workers), positions, known)
        if len(new := np.flatnonzero(~known)):
            queries = rows if len(new) == len(rows) else rows[new]
            indices, squared = engine.query(data, queries, self._n_others)
            placed = self._place(queries, Lists(indices, data.space.lengths(squared)), engine)
            nearest, first = self._points[indices[:, 0]], _MUCH_NEARER**2 * squared[:, :1]
            second = np.maximum(squared[:, 1:2] if self._n_others > 1 else 0, first)
            share = np.divide(first, second, out=np.zeros_like(first), where=second > 0)
            positions[new] = nearest + share * (placed - nearest)
        return positions

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `unbend.load` reads.

        The file holds the training rows. It replaces an existing file only once it is complete.

        Parameters
        ----------
        path : str or path
        """
        check_is_fitted(self)
        kind = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("unbend."))
        names = getattr(self, "feature_names_in_", None)
        entries = {
            "written_by": unbend.__version__,
            "estimator": kind.__name__,
            **parameter_entries({name: getattr(self, name) for name in kind._get_param_names()}),  # type: ignore[attr-defined]
            "feature_names": None if names is None else list(names),
            "output": getattr(self, "_sklearn_output_config", {}).get("transform"),
            "stage_seconds": self.stage_seconds_,
            "n_connected_components": self.n_connected_components_,
            "n_others": self._n_others,
            **self._novelty.entries(),
            "points": self._points,
            **preparation_entries(self._preparation),
            **source_entries(self._source),
            **({} if self._seen is None else self._seen.entries()),
        }
        write_archive(path, entries | entries_of(self._data) | self._entries())

    @classmethod
    def _from_archive(cls, archive: Archive) -> Self:
        model, data = (
            cls(**parameters_from(archive, cls._get_param_names())),
            distinct_from(archive),
        )
        points = archive.array("points", cls._dtype, (len(data), None))
        if not 1 <= points.shape[1] <= MOST_COMPONENTS:
            raise archive.damaged(f"points has {points.shape[1]} columns")
        n_others = archive.value("n_others", int, 1, len(data))
        seen = Seen.from_archive(archive, points) if "seen.hashes" in archive else None
        model._keep(data, points, n_others, NoveltyScale.from_archive(archive, len(data)), seen)
        names = archive.value("feature_names", list | None)
        model._expect(preparation_from(archive, data.space.n_features), names)
        if names is not None and (
            len(names) != model.n_features_in_ or not all(isinstance(n, str) for n in names)
        ):
            raise archive.damaged("feature_names does not name each column")
        if archive.value("output", str | None) is not None:
            model.set_output(transform=archive.choice("output", ("default", "pandas", "polars")))
        model._source = source_from(archive, len(model.embedding_))
        model.stage_seconds_ = archive.value("stage_seconds", dict)
        model.n_connected_components_ = archive.value(
            "n_connected_components", int, 1, len(model.embedding_)
        )
        model._restore(archive)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "embedding_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [self._dtype]
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.metric == "precomputed"
        tags.input_tags.allow_nan = isinstance(self.preprocessor, TableEncoder)
        return tags
