"""What the command line does to rows before a fit. A model keeps it, and repeats it on new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.linalg.pca import project
from unbend.neighbors.metrics import check_finite
from unbend.neighbors.space import BLOCK_VALUES
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array
from unbend.runtime.threads import Workers

COUNTS_PER_CELL, LARGEST_SCORE = 1e4, 10.0  # as in scanpy's tutorial


@dataclass(frozen=True)
class Filling:
    """Fills in missing values, and divides each column by its unit."""

    fills: Array
    units: Array
    skips_incomplete: bool  # whether the command line leaves a row with any gap unplaced

    @property
    def n_features(self) -> int:
        return len(self.units)

    def __call__(self, X: Any, workers: Workers) -> Any:
        if sp.issparse(X):
            return sp.csr_array((X.data / self.units[X.indices], X.indices, X.indptr), X.shape)
        X = self.comparable(X)
        return X / self.units if (self.units != 1).any() else X

    def comparable(self, X: Any) -> Any:
        """Return rows whose features can be compared one by one, in their own units."""
        if sp.issparse(X) or not (gaps := np.isnan(X)).any():
            return X
        return np.where(gaps, self.fills, X)

    def undo(self, prepared: Array) -> Array:
        return prepared * self.units


def check_counts(X: Any) -> None:
    check_finite(X)
    if X.min() < 0:
        raise ValueError("Counts cannot be negative, so this data has already been scaled.")


@dataclass(frozen=True)
class Counts:
    """Turns a cell's counts into principal components of its scaled, variable genes."""

    n_features: int
    genes: Array
    means: Array
    deviations: Array
    centre: Array  # of the scores once they are clipped
    axes: Array
    whole: bool  # whether the counts were whole numbers, so that fractions must be something else

    def __call__(self, X: Any, workers: Workers) -> Array:
        step = 8 * BLOCK_VALUES // len(self.genes) + 1
        components = np.empty((X.shape[0], self.axes.shape[1]), np.float32)
        for lo in range(0, len(components), step):
            centred = self.scaled(X[lo : lo + step])
            components[lo : lo + step] = project(centred, self.axes, workers)
        return components

    def scaled(self, X: Any) -> Array:
        """Return the values that the principal axes apply to."""
        scores = (self.comparable(X)[:, self.genes].toarray() - self.means) / self.deviations
        return (scores.clip(-LARGEST_SCORE, LARGEST_SCORE) - self.centre).astype(np.float32)

    def comparable(self, X: Any) -> sp.csr_array:
        """Return the logarithms of each cell's counts, brought to the same total."""
        cells = sp.csr_array(X.astype(float))
        check_counts(cells)
        if self.whole and (cells.data % 1).any():
            raise ValueError("The model takes raw counts, but this data has been normalised.")
        cells.eliminate_zeros()
        totals = np.repeat(cells @ np.ones(self.n_features), np.diff(cells.indptr))
        cells.data = np.log1p(COUNTS_PER_CELL * cells.data / totals)
        return cells

    def undo(self, prepared: Array) -> Array:
        raise ValueError("Principal components of variable genes do not lead back to counts.")


Preparation = Filling | Counts


def preparation_entries(preparation: Preparation | None) -> dict[str, Any]:
    if preparation is None:
        return {}
    entries = {f"prepare.{name}": value for name, value in vars(preparation).items()}
    return entries | {"prepare": type(preparation).__name__.lower()}


def preparation_from(archive: Archive, columns: int) -> Preparation | None:
    """Read a preparation that must give rows of this many columns."""
    if "prepare" not in archive:
        return None
    tiny, array = np.finfo(float).tiny, archive.array
    if archive.choice("prepare", ("filling", "counts")) == "filling":
        return Filling(
            array("prepare.fills", np.float64, (columns,)),
            array("prepare.units", np.float64, (columns,), tiny),
            archive.value("prepare.skips_incomplete", bool),
        )
    n_features = archive.value("prepare.n_features", int, 1, 2**31 - 1)
    genes = array("prepare.genes", np.int64, (None,), 0, n_features - 1)
    if not len(genes):
        raise archive.damaged("prepare.genes is empty")
    return Counts(
        n_features,
        genes,
        array("prepare.means", np.float64, genes.shape),
        array("prepare.deviations", np.float64, genes.shape, tiny),
        array("prepare.centre", np.float64, genes.shape, -LARGEST_SCORE, LARGEST_SCORE),
        array("prepare.axes", np.float32, (len(genes), columns), -2, 2),
        archive.value("prepare.whole", bool),
    )
