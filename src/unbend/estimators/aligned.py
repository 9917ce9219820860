"""AlignedUMAP, with the interface of umap-learn's."""

import copy
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from unbend.estimators.ignored_arguments import ignoring_tuning_arguments
from unbend.estimators.inputs import validated
from unbend.estimators.umap import UMAP
from unbend.methods.aligned import Alignment, Items, with_slices
from unbend.methods.umap_settings import UmapSettings
from unbend.model.file import map_entries
from unbend.model.fitted import FittedMap
from unbend.model.parameters_codec import parameter_entries, parameters_from
from unbend.runtime.archive import Archive, prefixed, write_archive
from unbend.runtime.arrays import Array
from unbend.runtime.rules import number, whole

_SHARED = "n_components", "metric_kwds", "init", "random_state", "n_jobs", "device", "verbose"
_OWN = "alignment_regularisation", "alignment_window_size"


def _each(values: Any, count: int, name: str) -> list[Any]:
    if values is None:
        return [None] * count
    if isinstance(values, dict) or len(values) != count:
        raise ValueError(
            f"{name} must be a list of {count}, but is a {type(values).__name__} of {len(values)}."
        )
    return list(values)


class AlignedUMAP(BaseEstimator):
    """Map several slices of data so that the same item lies at about the same place in each.

    The slices may be times, several models' embeddings of the same items, or one table under
    several parameters. They need not have the same columns.

    Parameters
    ----------
    n_neighbors, metric, n_epochs, learning_rate, min_dist, spread, a, b
    set_op_mix_ratio, local_connectivity, repulsion_strength, negative_sample_rate
    target_metric, target_weight
        As in `UMAP`. Each may also be a list, with a value for each slice.
    n_components, metric_kwds, init, random_state, n_jobs, device, verbose
        As in `UMAP`, for all slices.
    alignment_regularisation : float, default=0.01
        How firmly an item is held to its place in the other slices. 0 leaves the maps free.
    alignment_window_size : int, default=3
        How many slices on either side hold a slice's rows.

    Attributes
    ----------
    embeddings_ : list of float32 arrays
        The map of each slice.
    mappers_ : list of UMAP
        The fitted model of each slice.

    Examples
    --------
    >>> import unbend
    >>> X, _ = unbend.datasets.s_curve(600)
    >>> model = unbend.AlignedUMAP().fit([X[:400], X[200:]], ids=[range(400), range(200, 600)])
    >>> [points.shape for points in model.embeddings_]
    [(400, 2), (400, 2)]
    """

    @ignoring_tuning_arguments
    def __init__(
        self,
        n_neighbors: Any = 15,
        n_components: int = 2,
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        *,
        n_epochs: Any = None,
        learning_rate: Any = 1.0,
        init: str = "landmark",
        alignment_regularisation: float = 0.01,
        alignment_window_size: int = 3,
        min_dist: Any = 0.1,
        spread: Any = 1.0,
        set_op_mix_ratio: Any = 1.0,
        local_connectivity: Any = 1.0,
        repulsion_strength: Any = 1.0,
        negative_sample_rate: Any = 5,
        a: Any = None,
        b: Any = None,
        target_metric: Any = "categorical",
        target_weight: Any = 0.5,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        for name, value in list(locals().items())[1:]:
            setattr(self, name, value)

    device: str
    set_params = ignoring_tuning_arguments(BaseEstimator.set_params)

    def _mapper(self, at: int, overrides: dict[str, Any]) -> UMAP:
        """Past the end of a list of values, a slice takes the last."""
        own = {name: value for name, value in self.get_params().items() if name not in _OWN}
        for name, value in own.items():
            if name not in _SHARED and isinstance(value, list | tuple | np.ndarray) and len(value):
                own[name] = value[min(at, len(value) - 1)]
        if shared := sorted(overrides.keys() & {*_SHARED, *_OWN}):
            raise ValueError(f"{shared[0]} holds for all slices, so it cannot be given for one.")
        return UMAP(**own).set_params(**overrides)

    def _add(
        self,
        before: list[UMAP],
        items: Items,
        slices: Sequence[tuple[Any, Any, Any, Any]],
        **overrides: Any,
    ) -> Self:
        """Each slice comes with its labels, its relation and its ids."""
        regularisation, window = (getattr(self, name) for name in _OWN)
        number(0, 1e6).check(_OWN[0], regularisation)
        whole(1).check(_OWN[1], window)
        mappers = [self._mapper(len(before) + i, overrides) for i in range(len(slices))]
        checked = []
        for mapper, (X, y, relation, ids) in zip(mappers, slices, strict=True):
            if ids is not None and relation is not None:
                raise ValueError("Give relations or ids, not both.")
            n = (X := validated(X, mapper, reset=True)).shape[0]
            items = items.with_relation(n, relation) if ids is None else items.with_ids(n, ids)
            checked.append((X, cast(UmapSettings, mapper.get_settings()), y))
        maps = with_slices(
            self._maps() if before else [], checked, items, Alignment(regularisation, window)
        )
        for mapper, fitted in zip(mappers, maps[len(before) :], strict=True):
            names = getattr(mapper, "feature_names_in_", None)
            mapper.set_map(replace(fitted, feature_names=None if names is None else list(names)))
        return self._set([*before, *mappers], items)

    def _maps(self) -> list[FittedMap]:
        check_is_fitted(self)
        maps = [mapper.get_map() for mapper in self.mappers_]
        if [len(one.data.places) for one in maps] != list(map(len, self.items_.numbers)):
            raise ValueError(
                "One of mappers_ has been refitted or updated. Do that to a copy of it."
            )
        return maps

    def _set(self, mappers: list[UMAP], items: Items) -> Self:
        self.mappers_, self.items_, self.n_models_ = mappers, items, len(mappers)
        self.embeddings_ = [vars(mapper)["embedding_"] for mapper in mappers]
        return self

    def fit(self, X: Any, y: Any = None, *, relations: Any = None, ids: Any = None) -> Self:
        """Map all slices. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : list of array-likes, data frames or sparse matrices
        y : list of array-likes, optional
            Labels for each slice, as in `UMAP.fit`.
        relations : list of dict
            One fewer than the slices. Each leads from row numbers in a slice to those in the next.
        ids : list of array-likes
            In place of `relations`, each row's id. Rows with equal ids are one item, also where a
            slice between them lacks it.
        """
        if not isinstance(X, list | tuple | np.ndarray) or not len(X):
            raise ValueError("X must be a list of slices, each a table of rows.")
        for name, value in self.get_params().items():
            if name not in _SHARED and isinstance(value, list | tuple | np.ndarray):
                _each(value, len(X), name)
        links = [None, *_each(relations, len(X) - 1, "relations")]
        return self._add(
            [],
            Items(),
            list(zip(X, _each(y, len(X), "y"), links, _each(ids, len(X), "ids"), strict=True)),
        )

    def fit_transform(
        self, X: Any, y: Any = None, *, relations: Any = None, ids: Any = None
    ) -> list[Array]:
        """Map all slices, and return copies of `embeddings_`.

        Parameters
        ----------
        X, y, relations, ids
            As in `fit`.
        """
        return [
            points.copy() for points in self.fit(X, y, relations=relations, ids=ids).embeddings_
        ]

    def update(
        self, X: Any, y: Any = None, *, relations: Any = None, ids: Any = None, **parameters: Any
    ) -> Self:
        """Append a slice. The earlier maps keep their bits.

        Parameters
        ----------
        X, y, ids
            Those of the new slice.
        relations : dict
            From row numbers in the last slice to those in the new one.
        **parameters
            Its own values of the parameters that may differ between slices.
        """
        check_is_fitted(self)
        return self._add(self.mappers_, self.items_, [(X, y, relations, ids)], **parameters)

    def transform(self, X: Any, slice: int = -1) -> Array:
        """Place new rows in the map of one slice, as `UMAP.transform` does.

        Parameters
        ----------
        X : array-like or sparse matrix, with the columns of that slice
        slice : int, default=-1
            Its place in `embeddings_`.
        """
        check_is_fitted(self)
        whole(-self.n_models_, self.n_models_ - 1).check("slice", slice)
        running = {name: getattr(self, name) for name in ("n_jobs", "device")}
        return copy.copy(self.mappers_[slice]).set_params(**running).transform(X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all slices to one file, which `unbend.load` reads. It holds their rows and ids.

        Parameters
        ----------
        path : str or path
        """
        check_is_fitted(self)
        entries = {"estimator": "AlignedUMAP", "n_slices": self.n_models_, "ids": self.items_.ids}
        entries |= parameter_entries(self.get_params())
        for at, (fitted, numbers) in enumerate(zip(self._maps(), self.items_.numbers, strict=True)):
            entries |= prefixed(f"slices.{at}", map_entries(fitted) | {"items": numbers})
        write_archive(path, entries)

    @classmethod
    def from_archive(cls, archive: Archive, mappers: list[Any]) -> Self:
        """Read what `save` wrote beside the slices. `unbend.load` calls it.

        Parameters
        ----------
        archive, mappers
            The open file, and the models of its slices.
        """
        most = sum(len(mapper.embedding_) for mapper in mappers)
        ids = None if archive.value("ids", object) is None else archive.texts("ids")
        numbers = tuple(
            archive.array(f"slices.{at}.items", np.int64, mapper.embedding_.shape[:1], 0, most - 1)
            for at, mapper in enumerate(mappers)
        )
        if not all(isinstance(mapper, UMAP) for mapper in mappers):
            raise archive.damaged("one of its slices is not a UMAP")
        known, stored = cls().get_params(), parameters_from(archive)
        model = cls(**{name: stored[name] for name in known.keys() & stored.keys()})
        return model._set(mappers, Items(numbers, ids))
