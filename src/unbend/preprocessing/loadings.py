"""Brings a query's genes to the order, the scale and the principal components of a reference."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from unbend.data.sample import dense, sampled
from unbend.linalg.pca import project
from unbend.preprocessing.counts import LARGEST_SCORE, are_whole, normalised
from unbend.runtime.arrays import Array
from unbend.runtime.threads import start_workers
from unbend.runtime.warn import warn

_LEAST_GENES = 0.5  # the share of the reference's genes that a query must have
_CHECKED_CELLS, _ROUNDING = 1000, 0.1
_UNLIKE = 3.0  # times the reference's spread; other cell types or batches stay well within it
_CENTRED = 1 / 3  # a greater share of negative values shows centring
_COMMON, _ENOUGH = 0.95, 10  # the quantile from which genes show a cell's total; how many must
_OTHER_TOTAL, _LARGEST_LOG = 2.5, 15.0  # depth and cell types explain a smaller factor
_AS_THE_REFERENCE = "Normalise it as the reference was, as with normalize_total and log1p."


class Genes(NamedTuple):
    values: Any  # cells by genes, perhaps on disk
    names: list[str]
    notes: Array | None = None  # the means and deviations that `scanpy.pp.scale` noted, as two rows
    counted: Array | None = None  # which count towards a cell's total, if not all


def _applied(some: Array, notes: Array | None) -> Array | None:
    """Return the shift and the divisor that some cells show. The notes may be stale."""
    if notes is None or some.min() < 0:
        return notes
    plain, divided = (abs(some.mean() - means.mean()) for means in (notes[0], notes[0] / notes[1]))
    return notes * [[0], [1]] if divided < plain else None


def _of_centred_values(scaling: Array | None) -> bool:
    """Whether a scaling was learnt on residuals or on scaled values, not on expression."""
    return scaling is not None and bool((scaling[0] < 0).any())


def _of_genes(scaling: Array | None, genes: Array) -> Array | None:
    return None if scaling is None else scaling[:, genes]


@dataclass(frozen=True)
class Alignment:
    """Takes cells of one query to the reference's scale, in the genes that both have."""

    found: Array  # which of the reference's genes
    columns: Array  # those genes in the query
    counted: Array | None  # if it holds counts: 1 for each gene that counts towards the total
    done: Array | None  # the query's own scaling, to undo
    wanted: Array | None
    limit: float

    def __call__(self, cells: Any) -> Any:
        values = cells[:, self.columns]
        if self.counted is not None:
            values = sp.csr_array(values.astype(float))
            values.eliminate_zeros()
            values = normalised(values, cells @ self.counted).log1p()
        if np.array_equal(self.done, self.wanted):  # type: ignore[arg-type]
            return values
        values = dense(values.astype(np.float32))
        if self.done is not None:
            values *= self.done[1]
            values += self.done[0]
        if self.wanted is not None:
            values -= self.wanted[0]
            values /= self.wanted[1]
            values.clip(-self.limit, self.limit, out=values)
        return values


@dataclass(frozen=True)
class Expression:
    """What the values of a reference's genes are like."""

    names: list[str]
    means: Array
    variances: Array
    notes: Array | None
    scaling: Array | None  # what of the notes was applied
    limit: float
    negative: float  # the share of the values
    whole: bool
    counted: list[str] = field(default_factory=list)  # in a cell's total, if unbend normalised it

    @classmethod
    def of(cls, reference: Genes, used: Array) -> "Expression":
        some = dense(sampled(reference.values, _CHECKED_CELLS)[:, used]).astype(float)
        names, notes = [reference.names[i] for i in used], _of_genes(reference.notes, used)
        signs = float(np.abs(some).max()), float(np.mean(some < 0)), are_whole(some)
        return cls(names, some.mean(0), some.var(0), notes, _applied(some, notes), *signs)

    @classmethod
    def of_counts(cls, names: list[str], scaling: Array, counted: list[str]) -> "Expression":
        moments = np.zeros(len(names)), np.ones(len(names))
        return cls(names, *moments, None, scaling, LARGEST_SCORE, 1.0, False, counted)

    def _columns_in(self, query: Genes) -> Array:
        places = {name: place for place, name in enumerate(query.names)}
        if len(places) < len(query.names) or len(set(self.names)) < len(self.names):
            raise ValueError("Gene names repeat. Call var_names_make_unique() on both objects.")
        columns = np.array([places.get(name, -1) for name in self.names])
        if len(absent := np.flatnonzero(columns < 0)):
            lacking = f"The query lacks {len(absent)} of the {len(columns)} genes"
            lacking += " that the reference uses"
            if 1 - len(absent) / len(columns) < _LEAST_GENES:
                example = self.names[absent[0]]
                raise ValueError(f"{lacking}, such as {example!r}. Are they named alike?")
            warn(f"{lacking}. They count as the reference's mean.")
        return columns

    def _own_scaling(self, some: Array, notes: Array | None, wanted: Array | None) -> Array | None:
        done, negative = _applied(some, notes), np.mean(some < 0)
        regressed = _of_centred_values(wanted)
        if negative and self.negative and (regressed or _of_centred_values(done)):
            return wanted  # a second scaling has replaced the notes, and both sides are centred
        if done is not None:
            return done
        if not negative and self.negative > _CENTRED and (wanted is None or regressed):
            raise ValueError(
                "The reference is centred, but the query is not, and the reference's var['mean'] "
                "and var['std'] do not say how. Prepare the query as the reference was."
            )
        if negative > _CENTRED and (self.counted or (wanted is None and not self.negative)):
            raise ValueError(
                "The query is scaled, but the reference is not. Pass its unscaled values."
            )
        return None

    def alignment(self, query: Genes) -> Alignment:
        """Judge from some cells how a query was prepared, and refuse what cannot be compared."""
        columns, cells = self._columns_in(query), sampled(query.values, _CHECKED_CELLS)
        found = columns >= 0
        columns, wanted = columns[found], _of_genes(self.scaling, found)
        some = np.nan_to_num(dense(cells[:, columns]).astype(float))
        counted = done = None
        if some.min() >= 0 and some.max() > 1 and are_whole(some) and not self.whole:
            if not self.counted:
                raise ValueError(
                    f"The query holds raw counts, but the reference does not. {_AS_THE_REFERENCE}"
                )
            counted = np.isin(query.names, self.counted).astype(float)
        else:
            notes = _of_genes(self.notes, found) if query.notes is None else query.notes[:, columns]
            done = self._own_scaling(some, notes, wanted)
        alignment = Alignment(found, columns, counted, done, wanted, self.limit)
        offsets = np.nan_to_num(dense(alignment(cells)) - self.means[found])
        ours = np.median(np.linalg.norm(offsets, axis=1))
        theirs = self.variances[found].sum() ** 0.5
        if theirs and not 1 / _UNLIKE <= ours / theirs <= _UNLIKE:
            raise ValueError(
                f"The query's values are {ours / theirs:.2g} times as wide as the reference's. "
                f"{_AS_THE_REFERENCE}"
            )
        self._check_total(offsets.mean(axis=0), found)
        return alignment

    def _check_total(self, shifts: Array, found: Array) -> None:
        """Cells that were brought to another total differ alike in all of the commonest genes."""
        if self.scaling is None and (self.negative or self.whole or self.limit > _LARGEST_LOG):
            return
        means, deviations = (0, 1) if self.scaling is None else self.scaling[:, found]
        known = means + deviations * self.means[found]
        common = (known >= np.quantile(known, _COMMON)) & (known > 0) & (known < _LARGEST_LOG)
        logs = known[common], (known + deviations * shifts)[common].clip(0, _LARGEST_LOG)
        ratio = np.median(np.expm1(logs[1]) / np.expm1(logs[0])) if common.sum() >= _ENOUGH else 1
        if not 1 / _OTHER_TOTAL < ratio < _OTHER_TOTAL:
            warn(
                f"The query's commonest genes are at {ratio:.2g} times the reference's level. "
                "Give normalize_total the same target_sum for both, if it had another."
            )


@dataclass(frozen=True)
class Loadings:
    """A reference's PCA: its components are `values @ axes + offset`."""

    expression: Expression
    axes: Array
    offset: Array
    layer: str = "X"  # that holds the values

    @classmethod
    def of(
        cls, expression: Expression, axes: Array, values: Genes, scores: Any
    ) -> "Loadings | None":
        """Return the loadings, if they do take the reference's values to its scores."""
        some, expected = (sampled(part, _CHECKED_CELLS) for part in (values.values, scores))
        if expected.shape[1] != axes.shape[1]:
            return None
        if expression.counted:
            some = expression.alignment(values._replace(values=some))(some)
        else:
            some = some[:, np.isin(values.names, expression.names)]
        with start_workers(1):  # which holds BLAS at one thread
            rest = expected - some @ axes
        fits = np.sqrt(rest.var(axis=0).mean()) <= _ROUNDING * expected.std()
        return cls(expression, axes, rest.mean(axis=0)) if fits else None

    def components(self, aligned: Any, found: Array, n_jobs: int | None) -> Array:
        """Project what an alignment gave. A cell's bits do not depend on its batch."""
        means, axes = self.expression.means, self.axes[found]
        offset = self.offset + (means[~found, None] * self.axes[~found]).sum(axis=0)
        if sp.issparse(aligned):
            return aligned @ axes + offset
        with start_workers(n_jobs) as workers:
            return project(np.ascontiguousarray(aligned, np.float32), axes, workers) + offset
