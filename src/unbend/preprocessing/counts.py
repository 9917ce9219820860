"""Turns single-cell counts into principal components, by the steps of scanpy's tutorial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.data.metrics import check_finite
from unbend.data.sample import sampled
from unbend.linalg.pca import exact_axes, project
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

COUNTS_PER_CELL, LARGEST_SCORE, N_GENES, N_COMPONENTS = 1e4, 10.0, 2000, 50
GENE_TYPE = "Gene Expression"  # among Cell Ranger's types of features
_LEAST_CELLS = 3  # in which a gene must occur
_BINS = 20  # of mean expression; a gene's dispersion is judged against those of its bin
_CELLS_AT_ONCE = 512


def _checked(X: Any) -> sp.csr_array:
    cells = sp.csr_array(X.astype(float))
    check_finite(cells)
    if cells.data.min(initial=0) < 0:
        raise ValueError("Counts cannot be negative, so this data has already been scaled.")
    cells.eliminate_zeros()
    return cells


def are_whole(values: Array) -> bool:
    return bool((values == np.floor(values)).all())


def normalised(cells: sp.csr_array, totals: Array) -> sp.csr_array:
    """Bring each cell to the same total. `cells` may hold only some of the genes."""
    shares = COUNTS_PER_CELL * cells.data / np.repeat(totals, np.diff(cells.indptr))
    return sp.csr_array((shares, cells.indices, cells.indptr), cells.shape)


def _totals(cells: sp.csr_array) -> Array:
    return cells @ np.ones(cells.shape[1])


def _moments(cells: sp.csr_array) -> tuple[Array, Array]:
    """Return each gene's mean and sample variance."""
    n = cells.shape[0]
    squares = sp.csr_array((cells.data**2, cells.indices, cells.indptr), cells.shape)
    means, mean_squares = (np.ones(n) @ values / n for values in (cells, squares))
    return means, np.maximum(mean_squares - means**2, 0) * n / (n - 1)


def _most_variable(means: Array, variances: Array, count: int) -> Array:
    """Rank genes by dispersion among those of like expression (Satija et al. 2015). Ties stay."""
    varying = np.flatnonzero(variances > 0)
    if len(means) <= count or len(varying) <= count:
        return varying if len(means) > count else np.arange(len(means))
    levels = np.log1p(means)
    edges = np.linspace(levels.min(), levels.max(), _BINS + 1)[1:-1]
    bins = edges.searchsorted(levels[varying])
    dispersions = np.log(variances[varying] / means[varying])
    sizes = np.bincount(bins)[bins]
    offsets = dispersions - np.bincount(bins, dispersions)[bins] / sizes
    deviations = np.sqrt(np.bincount(bins, offsets**2)[bins] / np.maximum(sizes - 1, 1))
    scores = np.divide(offsets, deviations, out=np.ones(len(bins)), where=deviations > 0)
    return varying[scores >= np.sort(scores)[-count]]


@dataclass(frozen=True)
class Counts:
    """Takes a cell's counts to the principal components of its scaled, variable genes."""

    n_features: int
    genes: Array
    means: Array
    deviations: Array
    centre: Array  # of the scores once they are clipped
    axes: Array
    whole: bool  # whether the counts were whole numbers, so that fractions must be something else

    def __call__(self, X: Any, workers: Workers) -> Array:
        components = np.empty((X.shape[0], self.axes.shape[1]), np.float32)

        def task(lo: int, hi: int) -> None:
            components[lo:hi] = project(self.scaled(X[lo:hi]), self.axes, workers)

        workers.run(task, len(components), _CELLS_AT_ONCE)
        return components

    def _logs(self, X: Any, genes: Array | slice) -> sp.csr_array:
        cells = _checked(X)
        if self.whole and not are_whole(cells.data):
            raise ValueError("The model takes raw counts, but this data has been normalised.")
        return normalised(cells[:, genes], _totals(cells)).log1p()

    def scaled(self, X: Any) -> Array:
        """Return the values that the principal axes apply to."""
        return self.scores(self._logs(X, self.genes))

    def scores(self, logs: sp.csr_array) -> Array:
        def score(values: Any, at: Any) -> Array:
            standard = (values - self.means[at]) / self.deviations[at]
            return standard.clip(-LARGEST_SCORE, LARGEST_SCORE) - self.centre[at]

        scores = np.tile(score(0, slice(None)).astype(np.float32), (logs.shape[0], 1))
        entries = logs.tocoo()
        scores[entries.row, entries.col] = score(entries.data, entries.col)
        return scores

    def comparable(self, X: Any, workers: Workers) -> sp.csr_array:
        """Return the logarithms of each cell's counts, brought to the same total."""
        return self._logs(X, slice(None))

    def comparable_names(self, names: Sequence[str]) -> list[str]:
        return list(names)

    def undo(self, prepared: Array) -> Array:
        raise ValueError("Principal components of variable genes do not lead back to counts.")


def learn_counts(
    X: Any, workers: Workers, n_genes: int = N_GENES, n_components: int = N_COMPONENTS
) -> Counts:
    cells = _checked(sampled(X))
    whole, cells = are_whole(cells.data), normalised(cells, _totals(cells))
    genes = np.flatnonzero(np.bincount(cells.indices, minlength=X.shape[1]) >= _LEAST_CELLS)
    if len(genes) >= _LEAST_CELLS:
        means, variances = _moments(cells)
        genes = genes[_most_variable(means[genes], variances[genes], n_genes)]
    if len(genes) < 2:
        raise ValueError(f"Only {len(genes)} genes vary and occur in {_LEAST_CELLS} cells or more.")
    logs = cells[:, genes].log1p()
    means, variances = _moments(logs)
    deviations, zeros = np.where(variances > 0, np.sqrt(variances), 1), np.zeros(len(genes))
    counts = Counts(X.shape[1], genes, means, deviations, zeros, np.empty(0), whole)
    scores = counts.scores(logs)
    centre = scores.mean(axis=0, dtype=float)
    scores -= centre.astype(np.float32)
    axes = exact_axes(scores, min(n_components, min(scores.shape) - 1), workers)
    return replace(counts, centre=centre, axes=axes)
