"""The adapter between a method and scikit-learn. No other file uses its private names."""

import copy
import os
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from unbend.backends.choose import start_backend
from unbend.compact.model import CompactMap
from unbend.data.checks import as_map, as_matrix
from unbend.estimators.inputs import validated
from unbend.graph.export import Weights
from unbend.methods.compacting.units import compact
from unbend.methods.pipeline import fit_map, with_preparation
from unbend.methods.settings import MethodSettings
from unbend.model.file import write_map
from unbend.model.fitted import FittedMap
from unbend.preprocessing.transformers import Preprocessor, TableEncoder, fitted_transformer
from unbend.runtime.arrays import Array
from unbend.runtime.rules import NONE, of_type, whole
from unbend.runtime.threads import start_workers
from unbend.stages.run import start_run


class Embedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A subclass names its method's settings, and borrows their constructor."""

    _settings: ClassVar[type[MethodSettings]]
    _dtype: ClassVar[str] = "float64"  # of the map

    metric: Any
    preprocessor: Any
    n_jobs: int | None
    device = "cpu"

    def get_settings(self) -> MethodSettings:
        """Return the parameters as the value that the functions of `unbend.methods` take."""
        return self._settings(
            **{one.name: getattr(self, one.name) for one in fields(self._settings)}
        )

    def set_map(self, fitted: FittedMap) -> Self:
        """Take over a map that those functions made. It becomes `map_`.

        Parameters
        ----------
        fitted : FittedMap
        """
        attributes = self._attributes(fitted) | {
            "map_": fitted,
            "embedding_": fitted.embedding(),
            "n_features_in_": fitted.n_features,
            "n_connected_components_": fitted.n_pieces,
            "stage_seconds_": fitted.stage_seconds,
        }
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        if fitted.feature_names is not None:
            attributes["feature_names_in_"] = np.array(fitted.feature_names, object)
        self.__dict__.update(attributes)
        return self

    def _attributes(self, fitted: FittedMap) -> dict[str, Any]:
        """Return the method's own attributes."""
        return {}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Make the map of `X`. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), optional
            Labels, which only `UMAP` uses. -1 marks a row without one.
        """
        return self._fit(X, y)

    def _fit(self, X: Any, y: Any, fit: Callable[..., FittedMap] | None = None) -> Self:
        (settings := self.get_settings()).check()
        (of_type(Preprocessor, "a TableEncoder or CountsPCA") | NONE).check(
            "preprocessor", self.preprocessor
        )
        columns = copy.copy(self)  # it learns their names, so that a failure changes nothing here
        if self.preprocessor is None:
            fitted = fit_map(validated(X, columns, reset=True), settings, y, fit)
        else:
            transformer = clone(self.preprocessor).fit(X)
            validate_data(columns, X, skip_check_array=True)
            raw, preparation = transformer.checked(X), transformer.preparation_
            with start_workers(self.n_jobs) as workers:
                prepared = preparation(raw, workers)
            fitted = with_preparation(fit_map(prepared, settings, y, fit), preparation, raw)
        names = getattr(columns, "feature_names_in_", None)
        return self.set_map(replace(fitted, feature_names=None if names is None else list(names)))

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Make the map of `X`, and return a copy of `embedding_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), optional
            Labels, which only `UMAP` uses. -1 marks a row without one.
        """
        return self.fit(X, y).embedding_.copy()

    @property
    def _map(self) -> FittedMap:
        check_is_fitted(self)
        return vars(self)["map_"]

    @property
    def preprocessor_(self) -> Preprocessor | None:
        """The fitted transformer that prepares new rows, if the model has one."""
        if (preparation := (fitted := self._map).preparation) is None:
            return None
        return fitted_transformer(preparation, fitted.feature_names, self.preprocessor)

    def _new_rows(self, X: Any) -> Any:
        self._map.check_has_rows()
        if (preprocessor := self.preprocessor_) is None:
            return validated(X, self, reset=False)
        return as_matrix(preprocessor.checked(X))

    def transform(self, X: Any, return_novelty: bool = False) -> Any:
        """Place rows in the map.

        A row's position depends on the model and that row alone. A training row gets its position
        in `embedding_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
        return_novelty : bool, default=False
            Return a pair: the positions, and the result of `novelty` from the same search.

        Returns
        -------
        array of shape (n_rows, n_components), of the dtype of `embedding_`
        """
        place = self._map.with_novelty if return_novelty else self._map.transform
        with start_backend(self.device, self.n_jobs) as backend:
            return place(self._new_rows(X), backend)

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
        with start_backend(self.device, self.n_jobs) as backend:
            return self._map.novelty(self._new_rows(X), backend)

    def compact(self, max_units: int | None = None, random_state: Any = 0) -> CompactMap:
        """Train a small network that stands in for `transform`, and holds no training row.

        Parameters
        ----------
        max_units : int, optional
            Each unit is the mean of about ten rows. By default there are as many as fit 1.7 MB, but
            from 2,500 to 10,000, if the rows suffice.
        random_state : int, RandomState, Generator or None, default=0

        Returns
        -------
        CompactMap
            With `transform`, `novelty`, `save`, `to_onnx` and `agreement_`.
        """
        (whole(1) | NONE).check("max_units", max_units)
        with start_run(random_state, self.n_jobs) as run:
            return compact(self._map, max_units, run)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which `unbend.load` reads.

        The file holds the training rows. It replaces an existing file only once it is complete.

        Parameters
        ----------
        path : str or path
        """
        write_map(path, self.get_map())

    def get_map(self) -> FittedMap:
        """Return `map_` with the estimator's present parameters, as `save` writes it."""
        parameters = self.get_settings().parameters()
        if self.preprocessor is not None:
            own = self.preprocessor.get_params().items()
            parameters["preprocessor"] = {n: np.asarray(value, object).tolist() for n, value in own}
        parameters |= {name: x for name, x in self._map.parameters.items() if name == "pins"}
        output = getattr(self, "_sklearn_output_config", {}).get("transform")
        return replace(self._map, parameters=parameters, output=output)

    @property
    def _n_features_out(self) -> int:
        return self._map.points.shape[1]

    def __sklearn_is_fitted__(self) -> bool:
        return "map_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = [self._dtype]
        tags.input_tags.sparse, tags.input_tags.pairwise = True, self.metric == "precomputed"
        tags.input_tags.allow_nan = isinstance(self.preprocessor, TableEncoder)
        return tags

    def _affinities(self) -> sp.csr_matrix:
        return cast(Weights, self._map.affinities).matrix


class FuzzyEmbedder(Embedder):
    """What the two UMAPs and t-SNE add."""

    @property
    def graph_(self) -> sp.csr_matrix:
        """The symmetric weights between the training rows, made on first use."""
        return self._affinities()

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
        return self._map.inverse_transform(as_map(X, "X"))
