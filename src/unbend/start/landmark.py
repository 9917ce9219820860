"""The landmark start: lay out distances along the graph, so that what PCA folds is unrolled."""

import numpy as np

from unbend.graph.edges import Graph
from unbend.graph.landmarks import Landmarks, find_landmarks
from unbend.graph.steps import GraphSteps
from unbend.index.exact import ExactIndex
from unbend.index.rows import IndexedRows
from unbend.linalg.mds import reduce_stress, stress, weighted_mds
from unbend.linalg.portable import pair_distances
from unbend.runtime.arrays import Array
from unbend.runtime.seeds import noise
from unbend.runtime.threads import Workers

# More landmarks score no better, and their MDS costs the cube of their number.
N_LANDMARKS = 200
_LEAST_CELL = 2  # rows; smaller cells share too few edges to be linked
_ALL_LANDMARKS = 32  # up to this many rows, each is a landmark
_SHEET_STRESS = 0.003  # what zigzagging paths leave even on a flat sheet
_STRESS_STEPS = 12
_APART_WEIGHT = 0.1  # of a pair that no path joins: it places components, and should not bend them
_ROWS_PER_PASS, _MOST_PASSES = 50, 12  # smoothing spreads cells out; too much flattens a small map
_FAR, _BULK = 2.0, 0.9  # a distance is far at this multiple of this quantile
_FURTHEST = 256.0  # times that quantile of the radii
_RESOLVED = 1e-3  # of the longest distance; `pair_distances` keeps too few digits of shorter ones
_NEARLY_ALL = 0.98  # pairs beyond this quantile are those of outliers


def _quantile(values: Array, weights: Array, q: float) -> float:
    """For float64 of at least 0. Their last bits make room for their places, which sorts faster."""
    places = (1 << len(values).bit_length()) - 1
    order = np.sort(values.view(np.int64) & ~places | np.arange(len(values))) & places
    below = weights[order].cumsum()
    return values[order[np.searchsorted(below, q * below[-1])]]


def _tame(distances: Array, pair_weights: Array, joined: Array) -> Array:
    """Shorten the far distances, so that no outlier or wide gap shrinks the rest to a dot."""
    if joined.any():
        knee = _FAR * _quantile(distances[joined], pair_weights[joined], _BULK)
        if knee > 0:
            distances = np.minimum(distances, knee) + knee * np.log(np.maximum(distances / knee, 1))
    limit = _FAR * _quantile(distances.ravel(), pair_weights.ravel(), _NEARLY_ALL)
    return np.minimum(distances, limit or np.inf)


def _straight_distances(rows: Array) -> Array:
    """Outliers are pulled in first, so that the others keep their digits."""
    offsets = rows - np.partition(rows, len(rows) // 2, axis=0)[len(rows) // 2].astype(float)
    radii = np.linalg.norm(offsets, axis=1, keepdims=True)
    limit = _FURTHEST * np.quantile(radii, _BULK, method="lower") or radii.max() or 1
    distances = pair_distances(offsets := offsets * (limit / np.maximum(radii, limit)))
    blurred = distances < _RESOLVED * distances.max()  # beside a remote group, most of them
    for row in np.flatnonzero(blurred.sum(axis=1) > 1):
        distances[row, blurred[row]] = np.linalg.norm(offsets[blurred[row]] - offsets[row], axis=1)
    return distances


def _straight_share(
    along: Array, across: Array, apart: Array, sizes: Array, n_components: int
) -> float:
    """Weigh the two kinds of distance by how flat each lies, in the largest component.

    A rolled sheet gets its geodesics. A solid shape, whose limbs they would splay, gets mostly
    straight distances.
    """
    members = ~apart[((~apart * sizes).sum(axis=1)).argmax()]
    pairs, sizes = np.ix_(members, members), sizes[members]
    bent, folded = (
        stress(kind, np.outer(sizes, sizes), weighted_mds(kind, sizes, n_components, rough=True))
        for kind in (along[pairs], across[pairs])
    )
    return min(2 * (bent - _SHEET_STRESS) / (bent + folded), 1.0) if bent > _SHEET_STRESS else 0.0


def _place_landmarks(
    geodesics: Array, straight: Array | None, sizes: Array, n_components: int
) -> Array:
    pair_weights = np.outer(sizes, sizes)
    joined = np.isfinite(geodesics) & (geodesics > 0)
    apart = np.isinf(geodesics)
    if straight is None:
        longest = geodesics[joined].max() if joined.any() else 1.0
        distances = _tame(np.where(apart, longest, geodesics), pair_weights, joined)
    else:
        # Paths zigzag, so straight distances are stretched to the same units.
        known = joined & (straight > 0)
        straight = straight * (np.median(geodesics[known] / straight[known]) if known.any() else 1)
        along = _tame(np.where(apart, straight, geodesics), pair_weights, joined)
        across = _tame(straight, pair_weights, joined)
        distances = along + (across - along) * _straight_share(
            along, across, apart, sizes, n_components
        )
    positions = weighted_mds(distances, sizes, n_components, rough=True)
    pair_weights[apart] *= _APART_WEIGHT
    return reduce_stress(
        distances, pair_weights, positions, _STRESS_STEPS * (2 if apart.any() else 1)
    )


def _adopt_strays(
    landmarks: Landmarks, graph: Graph, data: IndexedRows | None, workers: Workers
) -> Array:
    """Give each component without a landmark to the landmark nearest one of its rows."""
    cells, strays = landmarks.cells.copy(), np.flatnonzero(landmarks.cells < 0)
    if len(strays):
        _, firsts, which = np.unique(graph.components[strays], True, True)
        if data is None or (rows := data.projection(np.r_[landmarks.rows, strays[firsts]])) is None:
            cells[strays] = which % len(landmarks.rows)
        else:
            known, lost = np.split(rows, [len(landmarks.rows)])
            cells[strays] = ExactIndex(known).query(lost, 1, workers)[0][which, 0]
    return cells


def landmark_positions(
    graph: Graph,
    data: IndexedRows | None,
    n_components: int,
    rng: np.random.Generator,
    steps: GraphSteps,
    n_landmarks: int = N_LANDMARKS,
) -> Array:
    """Return a start in arbitrary units. Without `data`, only the graph's lengths are used."""
    n = len(graph)
    count = min(n_landmarks, n, max(n // _LEAST_CELL, _ALL_LANDMARKS))

    def placed() -> tuple[Landmarks, Array, Array]:
        landmarks = find_landmarks(graph, count, rng, steps)
        cells = _adopt_strays(landmarks, graph, data, steps.workers)
        rows = None if data is None else data.projection(landmarks.rows)
        straight = None if rows is None else _straight_distances(rows)
        sizes = np.bincount(cells).astype(float)
        return (
            landmarks,
            cells,
            _place_landmarks(landmarks.geodesics, straight, sizes, n_components),
        )

    (landmarks, cells, positions), *_ = steps.together(
        placed, lambda: steps.arrange(graph), lambda: graph.components
    )
    if not positions.any():  # fewer than two distinct landmarks
        return noise(rng, (n, n_components))
    positions /= np.abs(positions).max()
    points = positions.take(cells, 0)
    if (strays := landmarks.cells < 0).any():
        spacing = np.median(np.sort(pair_distances(positions), axis=1)[:, 1])
        offsets = spacing * noise(rng, (graph.n_pieces, n_components))
        points[strays] += offsets[graph.components[strays]]
    passes = min(1 + n // _ROWS_PER_PASS, _MOST_PASSES)
    return steps.smooth(graph, points, passes)
