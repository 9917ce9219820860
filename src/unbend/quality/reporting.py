"""A map's scores with their errors."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.quality.distances import MapDistances, distances_of
from unbend.quality.inputs import RULES, Mapped, admit, classes_of, fitting
from unbend.quality.per_row import reliability_of, spare
from unbend.quality.ranks import cross_ranks, map_neighbors, recalls, trusts, votes_right
from unbend.quality.sampling import N_QUERIES, TRIPLETS_PER_QUERY, Score, estimate, some_rows
from unbend.quality.triplets import exact_accuracy, sampled_accuracy
from unbend.runtime.arrays import Array
from unbend.runtime.rules import checked, whole
from unbend.runtime.seeds import generator
from unbend.runtime.threads import start_workers

_MEANINGS = {
    "recall": "share of map neighbours that are true neighbours",
    "trustworthiness": "rows near in the map are near in the data",
    "continuity": "rows near in the data are near in the map",
    "triplet_accuracy": "share of triplets with distances in the right order",
    "label_accuracy": "share of labels that map neighbours predict",
}
_LEAST_QUERIES = 10  # with fewer, the error would itself be a guess


class _Deferred:
    """Holds the stored rows until the reliability is asked for, and then only that."""

    def __init__(self, mapped: Mapped, n_neighbors: int, n_jobs: int | None) -> None:
        self._state: Mapped | Array = mapped
        self._n_neighbors, self._n_jobs = n_neighbors, n_jobs

    def get(self) -> Array:
        if isinstance(state := self._state, Mapped):
            # On a copy, so that neither Ctrl-C nor a second thread meets half-sorted rows.
            with start_workers(self._n_jobs) as workers:
                self._state = state = reliability_of(spare(state), self._n_neighbors, workers)
        return state


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The result of `report`. It prints as a table.

    Attributes
    ----------
    recall : Score
        The share of a row's neighbours in the map that are its neighbours in the data.
    trustworthiness : Score
        Falls with how far off in the data the map's false neighbours are.
    continuity : Score
        Falls with how far off in the map the missed true neighbours are.
    triplet_accuracy : Score
        The share of triplets in which the map is right about which of two rows is nearer the third.
    label_accuracy : Score or None
        The share of labelled rows whose label wins the vote of their labelled map neighbours.
    n_rows, n_queries, n_neighbors : int
        The rows of the data, those that were scored, and the size of a neighbourhood.
    """

    recall: Score
    trustworthiness: Score
    continuity: Score
    triplet_accuracy: Score
    label_accuracy: Score | None
    n_rows: int
    n_queries: int
    n_neighbors: int
    _reliability: _Deferred

    @property
    def reliability(self) -> Array:
        """One value from 0 to 1 for every row, as `reliability` gives. Computed on first use."""
        return self._reliability.get()

    def _scores(self) -> dict[str, Score]:
        return {name: score for name in _MEANINGS if (score := getattr(self, name)) is not None}

    def to_dict(self) -> dict[str, Any]:
        """Return the sizes, and each score's `value` and `error`, ready for JSON."""
        sizes = {name: getattr(self, name) for name in ("n_rows", "n_queries", "n_neighbors")}
        return sizes | {name: score._asdict() for name, score in self._scores().items()}

    def __repr__(self) -> str:
        exact = self.n_queries == self.n_rows
        how = "exact" if exact else f"{self.n_queries:,} sampled, +/- one standard error"
        lines = [f"Map of {self.n_rows:,} rows at {self.n_neighbors} neighbours ({how}); 1 is best"]
        for name, (value, error) in self._scores().items():
            shown = max(error, 1e-4) if error else 0  # a small error must not read as none
            spread = "" if exact else f" +/- {shown:.4f}"
            lines.append(f"  {name.replace('_', ' '):<18}{value:.4f}{spread}  {_MEANINGS[name]}")
        return "\n".join(lines)


def _label_accuracy(
    points: Array, classes: Array, n_neighbors: int, n_queries: int, rng: np.random.Generator
) -> Score | None:
    """Score the map of the labelled rows alone, so that a few labels are all used."""
    points, classes = points[classes >= 0], classes[classes >= 0]
    if (n := len(classes)) < 2:
        return None
    queries = some_rows(n, n_queries, rng)
    neighbors = map_neighbors(points, queries, fitting(n_neighbors, n))
    return estimate(votes_right(classes, queries, neighbors), n)


@checked(n_queries=whole(_LEAST_QUERIES), **RULES)
def report(
    X: Any,
    embedding: Any,
    labels: Any = None,
    *,
    metric: Any = "euclidean",
    metric_kwds: dict[str, Any] | None = None,
    n_neighbors: int = 15,
    n_queries: int = N_QUERIES,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Report:
    """Score a map against its data, with standard errors.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        At least 3 rows.
    embedding : array-like of shape (n_rows, n_components)
    labels : array-like of shape (n_rows,), optional
        Numbers or text. Rows labelled `None`, NaN or -1 are left out of the label accuracy.
    metric, metric_kwds
        As in `UMAP`. Precomputed distances must be dense.
    n_neighbors : int, default=15
        Other rows in a neighbourhood. It is lowered to below half of the rows.
    n_queries : int, default=2000
        Rows to score, each against all rows. With no more rows than this, every score is exact.
    random_state : int, RandomState, Generator or None, default=0
        Draws the sample.
    n_jobs : int, default=-1
        Threads to use; -1 means all cores. The result does not depend on it.

    Returns
    -------
    Report

    Examples
    --------
    >>> import unbend
    >>> X, sheet = unbend.datasets.swiss_roll(500)
    >>> unbend.quality.report(X, X).trustworthiness
    Score(value=1.0, error=0.0)
    """
    rng = generator(random_state)
    again = copy.deepcopy(rng)  # if all rows have labels, the same ones vote
    with start_workers(n_jobs) as workers:
        mapped = admit(X, embedding, metric, metric_kwds, n_neighbors, workers)
        points, n = mapped.points, len(mapped.points)
        if n < 3:
            raise ValueError(f"A report needs at least 3 rows, but X has {n}.")
        classes = None if labels is None else classes_of(labels, n)
        truth, shown = distances_of(mapped.data, mapped.given), MapDistances(points)
        if truth is None:
            raise ValueError(
                "A report needs the distances between all rows, but X is a sparse graph. Give "
                "them as a dense array, or use unbend.quality.reliability, which takes a graph."
            )
        queries, k = some_rows(n, n_queries, rng), fitting(n_neighbors, n)
        ranks = cross_ranks(truth, shown, n, queries, map_neighbors(points, queries, k), workers)
        if len(queries) == n:
            triplet = exact_accuracy(truth, shown, n, workers)
        else:
            count = TRIPLETS_PER_QUERY * n_queries
            triplet = sampled_accuracy(truth, shown, n, count, rng, workers)
    votes = None if classes is None else _label_accuracy(points, classes, k, n_queries, again)
    deferred = _Deferred(mapped, n_neighbors, n_jobs)
    if mapped.given is not None:  # the caller may edit that matrix, and it is too large to copy
        deferred.get()
    return Report(
        estimate(recalls(ranks.in_data), n),
        estimate(trusts(ranks.in_data, n), n),
        estimate(trusts(ranks.in_map, n), n),
        triplet,
        votes,
        n,
        len(queries),
        k,
        deferred,
    )
