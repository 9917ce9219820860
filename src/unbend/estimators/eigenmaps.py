"""Laplacian eigenmaps as a scikit-learn estimator."""

from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from unbend.estimators.base import Embedder
from unbend.methods import eigenmaps
from unbend.model.fitted import FittedMap
from unbend.model.placers import EigenmapPlacer


class LaplacianEigenmaps(Embedder):
    """Map rows by the smoothest functions on their neighbour graph.

    Parameters
    ----------
    n_components : int, default=2
    n_neighbors : int, default=30
        Other rows that each row lists. An edge exists where either end lists the other.
    bandwidth_neighbor : int, default=18
        An edge weighs `exp(-d**2 / (s_i * s_j))`, where `s` is a row's distance to this neighbour,
        or to its last if `n_neighbors` is smaller.
    skip_harmonics : bool, default=False
        Pass over eigenvectors that are functions of earlier ones, as on a long strip.
    degree_scaling : bool, default=True
        Divide the eigenvectors of the normalised Laplacian by the root of each row's degree, as
        Belkin and Niyogi's problem asks. `False` returns them as they are.
    metric, metric_kwds, nn_method, preprocessor, random_state, n_jobs, verbose
        As in `UMAP`.

    Attributes
    ----------
    embedding_ : float64 array of shape (n_rows, n_components)
    eigenvalues_ : array of shape (n_components,)
        Those of the columns, ascending. If the graph is in pieces, those of the largest.
    affinity_matrix_ : sparse matrix of shape (n_rows, n_rows)
        The weights. A repeated row has one edge, to its first occurrence.
    n_connected_components_ : int
        Pieces of the graph. Each is mapped alone, and they are set side by side.
    stage_seconds_ : dict

    Examples
    --------
    >>> import unbend
    >>> X, sheet = unbend.datasets.swiss_roll(2000)
    >>> unbend.LaplacianEigenmaps(skip_harmonics=True).fit_transform(X).shape
    (2000, 2)
    """

    _settings = eigenmaps.Settings
    __init__ = eigenmaps.Settings.__init__

    @property
    def affinity_matrix_(self) -> sp.csr_matrix:
        """The Gaussian weights between the training rows, made on first use."""
        return self._affinities()

    def _attributes(self, fitted: FittedMap) -> dict[str, Any]:
        solved = cast(EigenmapPlacer, fitted.placer).eigenmap
        return {"eigenvalues_": solved.eigenvalues[np.bincount(solved.pieces).argmax()].copy()}
