"""The preparations as scikit-learn transformers."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from unbend.preprocessing.categories import Levels
from unbend.preprocessing.codecs import Preparation
from unbend.preprocessing.counts import N_COMPONENTS, N_GENES, Counts, learn_counts
from unbend.preprocessing.table import TableEncoding, learn_encoding
from unbend.runtime.arrays import Array
from unbend.runtime.threads import start_workers


class Preprocessor(TransformerMixin, BaseEstimator):
    """What both transformers share. `preparation_` is all that one has learnt."""

    n_jobs: int | None
    preparation_: Any

    def checked(self, X: Any) -> Any:
        """Return new rows as the matrix that `preparation_` takes.

        Parameters
        ----------
        X : as in `fit`
        """
        return validate_data(self, X, reset=False, accept_sparse="csr")

    def transform(self, X: Any) -> Any:
        """Prepare rows. The result of a row does not depend on the others.

        Parameters
        ----------
        X : as in `fit`
        """
        check_is_fitted(self)
        with start_workers(self.n_jobs) as workers:
            return self.preparation_(self.checked(X), workers)

    def _names(self, given: Any) -> list[str]:
        check_is_fitted(self)
        own = getattr(self, "feature_names_in_", None)
        if given is not None and len(given) != self.n_features_in_:
            raise ValueError("input_features should have length equal to the number of features.")
        if given is not None and own is not None and list(given) != list(own):
            raise ValueError("input_features is not equal to feature_names_in_.")
        names = own if given is None else given
        return [f"x{i}" for i in range(self.n_features_in_)] if names is None else list(names)


class TableEncoder(Preprocessor):
    """Turn a table of numbers, categories and gaps into rows between which distances make sense.

    Numbers are divided by their deviations, and are not centred. A category becomes an indicator
    for each level, so that two rows that differ in it lie as far apart as two usually do in one
    number. A gap takes the value of the nearest training row that has one.

    Parameters
    ----------
    categorical : list of str or int, default=()
        Columns of numbers to treat as categories: names in a data frame, or else positions.
        Text and categorical columns always are.
    scale : "auto" or bool, default="auto"
        Whether to standardise the numbers. "auto" does, unless all of the columns are alike.
    n_jobs : int, default=-1
        Threads to use; -1 means all cores. The result does not depend on it.

    Attributes
    ----------
    categories_ : dict
        The levels of each column of categories, as text.
    scale_ : array of shape (n_features,)
        The divisor of each column.

    Examples
    --------
    >>> from unbend.preprocessing import TableEncoder
    >>> rows = [[10.0, "red"], [30.0, "blue"], [None, "blue"]]
    >>> TableEncoder().fit_transform(rows).tolist()
    [[1.0, 0.0, 1.0], [3.0, 1.0, 0.0], [3.0, 1.0, 0.0]]
    """

    preparation_: TableEncoding

    def __init__(self, categorical: Any = (), scale: Any = "auto", n_jobs: int | None = -1) -> None:
        self.categorical = categorical
        self.scale = scale
        self.n_jobs = n_jobs

    def _read(self, X: Any, known: Levels | None) -> tuple[Any, Levels]:
        from unbend.preprocessing.frames import as_codes, columns_of, is_frame  # loads Arrow

        asked = self.categorical if known is None else ()
        named = [asked] if isinstance(asked, str) else list(asked)
        if not is_frame(X):
            if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
                X = np.array(X, object)  # or its numbers would become text
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        elif not min(X.shape):
            raise ValueError(f"X has shape {X.shape}, but needs a row and a column at least.")
        validate_data(self, X, reset=known is None, skip_check_array=True)
        levels: Levels = {}
        if is_frame(X) or X.dtype.kind not in "biuf" or known or named:
            columns = columns_of(X.toarray() if sp.issparse(X) else X)
            if absent := [name for name in named if name not in columns]:
                raise ValueError(
                    f"categorical names {absent}, but the columns are {list(columns)}."
                )
            X, levels = as_codes(columns, named, known)
        gaps = "allow-nan" if not sp.issparse(X) else True
        floats = np.float64, np.float32
        X = check_array(X, accept_sparse="csr", dtype=floats, ensure_all_finite=gaps, copy=True)
        return X, levels

    def checked(self, X: Any) -> Any:
        return self._read(X, self.preparation_.levels)[0]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the levels and the scales, and keep some rows to fill gaps from.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_rows, n_features)
        y : ignored
        """
        if self.scale not in ("auto", True, False):
            raise ValueError(f"scale must be 'auto', True or False, but is {self.scale!r}.")
        X, levels = self._read(X, None)
        scale = None if self.scale == "auto" else bool(self.scale)
        names = list(getattr(self, "feature_names_in_", ()))
        self.preparation_ = learn_encoding(X, names, levels, scale)[0]
        return self

    @property
    def categories_(self) -> dict[str, list[str]]:
        names = self._names(None)
        return {names[at]: list(levels) for at, levels in self.preparation_.levels.items()}

    @property
    def scale_(self) -> Array:
        return self.preparation_.units.copy()

    def inverse_transform(self, X: Any) -> Array:
        """Return rows in the table's units. With categories, it is an array of objects.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features_out)
        """
        check_is_fitted(self)
        return self.preparation_.undo(check_array(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the result's columns: the numbers, and then indicators such as `sex=male`.

        Parameters
        ----------
        input_features : list of str, optional
        """
        names = self._names(input_features)
        return np.array(self.preparation_.comparable_names(names), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags


class CountsPCA(Preprocessor):
    """Turn single-cell counts into principal components, by the steps of scanpy's tutorial.

    Each cell is brought to 10,000 counts. The `log1p` of the most variable genes is standardised,
    cut at 10 and projected. Genes and axes are learnt from at most 20,000 cells.

    Parameters
    ----------
    n_components : int, default=50
    n_genes : int, default=2000
        How many variable genes to use. Genes that tie with the last are used too.
    n_jobs : int, default=-1
        Threads to use; -1 means all cores. The result does not depend on it.

    Attributes
    ----------
    genes_ : int array
        The columns of the variable genes.
    components_ : float32 array of shape (n_components, len(genes_))
        The principal axes.
    """

    preparation_: Counts

    def __init__(
        self, n_components: int = N_COMPONENTS, n_genes: int = N_GENES, n_jobs: int | None = -1
    ) -> None:
        self.n_components = n_components
        self.n_genes = n_genes
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the genes and the axes.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_cells, n_genes)
        y : ignored
        """
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        check_scalar(self.n_genes, "n_genes", Integral, min_val=2)
        least = {"ensure_min_samples": 3, "ensure_min_features": 2, "ensure_non_negative": True}
        X = validate_data(self, X, accept_sparse="csr", **least)
        with start_workers(self.n_jobs) as workers:
            self.preparation_ = learn_counts(X, workers, self.n_genes, self.n_components)
        return self

    @property
    def genes_(self) -> Array:
        return self.preparation_.genes.copy()

    @property
    def components_(self) -> Array:
        return self.preparation_.axes.T.copy()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the result's columns `pc1`, `pc2` and so on.

        Parameters
        ----------
        input_features : list of str, optional
        """
        self._names(input_features)
        return np.array([f"pc{i + 1}" for i in range(self.preparation_.axes.shape[1])], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def fitted_transformer(
    preparation: Preparation, names: Any, like: Preprocessor | None = None
) -> Preprocessor:
    """Wrap a preparation that was learnt elsewhere, with the parameters of `like`."""
    kind = CountsPCA if isinstance(preparation, Counts) else TableEncoder
    transformer = kind(**({} if like is None else like.get_params()))
    transformer.preparation_, transformer.n_features_in_ = preparation, preparation.n_features
    if names is not None:
        transformer.feature_names_in_ = np.array(names, object)
    return transformer
