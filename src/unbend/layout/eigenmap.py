"""Laplacian eigenmaps (Belkin and Niyogi 2003), and Nyström's extension to new rows."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from unbend.graph.edges import Graph, weighted_sums
from unbend.graph.gaussian import exponents
from unbend.linalg.eigen import laplacian_eigenpairs
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers
from unbend.start.components import arrangement, split

# The error allowed in a unit eigenvector. Digits beyond what a picture shows are cheap on small
# graphs only.
_SMALL_GRAPH, _FINE, _COARSE = 5000, 1e-6, 1e-3
_FAINT = 1e-6  # an edge weaker than this does not hold a piece of the graph together
_MOST_GAIN = 2.0  # of Nyström's 1 / (1 - eigenvalue), which has a pole that only tiny graphs near

_CANDIDATES = 10, 26, 58  # eigenvectors searched for independent ones; each fills the solver
_INDEPENDENT = 0.5  # the share of an eigenvector's deviation that earlier ones must not explain
_SAMPLE, _VOTERS = 2000, 10


@dataclass(frozen=True)
class Eigenmap:
    """Row `i` of piece `p` lies at `centres[p] + stretches[i] * functions[i]`."""

    functions: Array  # the eigenvectors over the root of the degree, at the size of their piece
    stretches: Array | None  # the root of the degree, to undo that division
    pieces: Array
    centres: Array
    eigenvalues: Array  # of each piece

    def points(self) -> Array:
        stretches = 1 if self.stretches is None else self.stretches[:, None]
        return self.centres[self.pieces] + stretches * self.functions

    def extend(self, indices: Array, lengths: Array, own: Array, sigmas: Array) -> Array:
        """Place new rows in the piece of their nearest neighbour. `own` are their sigmas."""
        pieces = self.pieces[indices[:, 0]]
        costs = exponents(lengths.astype(float), own[:, None], sigmas[indices])
        costs[self.pieces[indices] != pieces[:, None]] = np.inf
        least = costs.min(axis=1, keepdims=True)  # taken out, so that far rows do not underflow
        weights = np.exp(least - costs)
        degrees = weights.cumsum(axis=1)[:, -1:]
        functions = weighted_sums(indices, weights / degrees, self.functions)
        functions /= np.maximum(1 - self.eigenvalues[pieces], 1 / _MOST_GAIN)
        if self.stretches is not None:
            functions *= np.sqrt(degrees * np.exp(-least))
        return self.centres[pieces] + functions


def _unexplained(chosen: Array, candidates: Array) -> Array:
    """Return the share of each candidate that its neighbours in the chosen ones do not predict."""
    from scipy.spatial import KDTree  # slow to load, and seldom needed

    voters = min(_VOTERS, len(chosen) - 1)
    near = KDTree(chosen).query(chosen, voters + 1)[1][:, 1:]
    misses = candidates - candidates[near].mean(axis=1)
    return np.linalg.norm(misses, axis=0) / np.maximum(np.linalg.norm(candidates, axis=0), 1e-300)


def _independent(functions: Array, count: int) -> tuple[list[int], bool]:
    """Choose columns that are no functions of earlier ones (Dsilva and others 2018).

    Where none is left, the least dependent one is taken, and the second result is false.
    """
    sample, chosen, sure = functions[:: -(-len(functions) // _SAMPLE)], [0], True
    while len(chosen) < count:
        shares = _unexplained(sample[:, chosen], sample)
        shares[chosen] = -1
        fresh = np.flatnonzero(shares > _INDEPENDENT)
        chosen.append(int(fresh[0] if len(fresh) else shares.argmax()))
        sure &= len(fresh) > 0
    return sorted(chosen), sure


def _solve(
    weights: sp.csr_array,
    roots: Array,
    count: int,
    skip: bool,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Array, Array]:
    """Return the eigenvalues and the functions of one piece. `roots` are those of its degrees."""
    n = weights.shape[0]
    tolerance = _FINE if n <= _SMALL_GRAPH else _COARSE
    for candidates in _CANDIDATES if skip else (count,):
        wanted = min(max(candidates, 2 * count if skip else count), n - 1)
        values, vectors = laplacian_eigenpairs(weights, wanted, tolerance, rng, workers)
        chosen, sure = _independent(vectors / roots, count) if skip else (list(range(count)), True)
        if sure:
            break
    return values[chosen], vectors[:, chosen] / roots


def _nearest_solved(solved: Array, neighbors: Array) -> Array:
    """Outliers hang by faint edges, so each borrows the place of a row that it leads to."""
    models = np.append(np.where(solved, np.arange(len(solved)), -1), -1)  # the last is for gaps
    while len(lost := np.flatnonzero(models[:-1] < 0)):
        offers = models[neighbors[lost]]
        models[lost] = offers[np.arange(len(lost)), (offers >= 0).argmax(axis=1)]
        if (models[lost] < 0).all():  # they lead only to each other
            models[lost] = solved.argmax()
    return models[:-1]


def eigenmap(
    graph: Graph,
    neighbors: Array,
    rows: Array | None,
    n_components: int,
    skip_harmonics: bool,
    degree_scaling: bool,
    rng: np.random.Generator,
    workers: Workers,
) -> Eigenmap:
    """Map each piece of the graph alone, since each adds an eigenvalue 0 that says only that."""
    weights = graph.matrix(graph.weights)
    pieces = graph.pieces(_FAINT)
    sizes = np.bincount(pieces)
    least_piece = min(neighbors.shape[1] + 1, int(sizes.max()))
    functions, roots = np.zeros((len(graph), n_components)), np.zeros(len(graph))
    eigenvalues = []
    for members, part in split(weights, pieces, least_piece):
        count = min(n_components, len(members) - 1)
        eigenvalues.append(np.full(n_components, 2.0))  # the most there can be, for empty columns
        if count:
            roots[members] = np.sqrt(part @ np.ones(len(members)))  # `sum` would sort the edges
            solved = _solve(part, roots[members, None], count, skip_harmonics, rng, workers)
            eigenvalues[-1][:count], functions[members, :count] = solved

    models = _nearest_solved(sizes[pieces] >= least_piece, neighbors)
    pieces = (np.cumsum(sizes >= least_piece) - 1)[pieces[models]].astype(np.int32)
    functions, stretches = functions[models], None if degree_scaling else roots[models]
    points = functions if stretches is None else functions * stretches[:, None]
    centres, factors = arrangement(points, pieces, rows, rng, resize=True)
    functions *= factors[pieces, None]
    return Eigenmap(functions, stretches, pieces, centres, np.array(eigenvalues))
