"""Places the islands of a finished map: groups with no edge to the rest, or hardly any.

The forces say nothing about where such a group belongs, so it drifts off or stays where it started.
Each is moved, as a whole, to the free place that is closest to its nearest outside row.
"""

import numpy as np

from unbend.graph.edges import Graph
from unbend.graph.steps import GraphSteps
from unbend.graph.surroundings import Surroundings
from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline, kernel
from unbend.runtime.threads import serially

STRETCHED = 3.0  # spreads; an edge this long in the map has failed to hold its ends together
_FAINT = 0.01  # a weight that holds nothing
_MINOR = 0.5  # of the piece that holds the median row; larger ones make up the mainland
_SMALL = 0.02  # of the rows; a larger island has landmarks, so the start gave it a good direction
_BESIDE, _APART = 0.75, 0.3  # the least and the most water around an island: in spreads; in radii
_ADRIFT = 1.0  # radii of the mainland; a larger island is left alone up to this far from it
_BULK = 0.99  # of the mainland lies within its radius
_CELLS = 160, 512  # along a side of the chart, which grows with the number of islands
_SHORE_ROWS = 2000  # enough to tell how far off a large island lies


@inline
def _claim(room: Array, x: int, y: int, radius: float, reach: int) -> None:
    """Lower the room around a disc to the distance from its rim."""
    for i in range(max(x - reach, 0), min(x + reach + 1, room.shape[0])):
        for j in range(max(y - reach, 0), min(y + reach + 1, room.shape[1])):
            room[i, j] = min(room[i, j], np.sqrt((i - x) ** 2 + (j - y) ** 2) - radius)


@kernel
def _measure_room(land: Array, room: Array) -> None:
    """Write each cell's distance from land, along rows, columns and diagonals (Borgefors 1986)."""
    width, height = room.shape
    for row in range(len(land)):
        room[land[row, 0], land[row, 1]] = 0
    for step in 1, -1:
        for cell in range(0, room.size, 1) if step > 0 else range(room.size - 1, -1, -1):
            x, y = cell // height, cell % height
            for dx, dy in (step, step), (step, 0), (step, -step), (0, step):
                if 0 <= x - dx < width and 0 <= y - dy < height:
                    further = room[x - dx, y - dy] + np.sqrt(dx * dx + dy * dy)
                    room[x, y] = min(room[x, y], further)


@kernel
def _find_free_places(
    lo: int, hi: int, room: Array, radii: Array, gaps: Array, reach: float, cells: Array
) -> None:
    """Move each of `cells` to the nearest with room for its island, or else to the roomiest."""
    for island in range(lo, hi):
        x, y, needed = cells[island, 0], cells[island, 1], radii[island] + gaps[island]
        best, roomiest, span = np.inf, -np.inf, 1
        while best > span**2 and span < 2 * max(room.shape):
            span *= 2
            for i in range(max(x - span, 0), min(x + span + 1, room.shape[0])):
                for j in range(max(y - span, 0), min(y + span + 1, room.shape[1])):
                    squared, fits = (i - x) ** 2 + (j - y) ** 2, min(room[i, j], needed)
                    if fits > roomiest or (fits == needed and squared < best):
                        roomiest, cells[island, 0], cells[island, 1] = fits, i, j
                        best = squared if fits == needed else np.inf
        _claim(
            room, cells[island, 0], cells[island, 1], radii[island], int(2 * radii[island] + reach)
        )


def free_places(land: Array, wanted: Array, radii: Array, gaps: Array, sea: float) -> Array:
    """Return a free centre near each wanted one, on a chart of one or two axes."""
    margin = sea + 2 * radii.max() + gaps.max()
    corner = np.array([axis.min() for axis in land.T]) - margin
    extent = np.array([axis.max() for axis in land.T]) + margin - corner
    side = np.clip(8 * np.sqrt(len(wanted)), *_CELLS) ** (2 / land.shape[1])
    size = extent.max() / side
    shape = np.append(extent // size + 1, [1] * (2 - land.shape[1])).astype(int)

    def cells_of(points: Array) -> Array:
        cells = np.zeros((len(points), 2), np.int64)
        for axis, values in enumerate(points.T):
            cells[:, axis] = ((values - corner[axis]) / size).clip(0, shape[axis] - 1)
        return cells

    room, order = np.full(shape, np.inf, np.float32), np.argsort(-radii, kind="stable")
    _measure_room(cells_of(land), room)
    # Many islands must share the sea, so that they do not dwarf the land.
    share = (np.count_nonzero(room) / len(wanted)) ** (1 / land.shape[1]) / 3
    gaps = np.minimum(gaps / size + 1, max(share, 1))
    cells = cells_of(wanted[order])
    serially(
        _find_free_places, len(cells), room, radii[order] / size, gaps[order], gaps.max(), cells
    )
    centres = np.empty_like(wanted)
    centres[order] = corner + size * (cells[:, : land.shape[1]] + 0.5)
    return centres


def _nearest_shore(centres: Array, shore: Array) -> Array:
    return np.array([shore[((shore - centre) ** 2).sum(axis=1).argmin()] for centre in centres])


def with_islands_placed(
    points: Array,
    graph: Graph,
    around: Surroundings,
    spread: float,
    steps: GraphSteps,
    held: Array | None = None,
) -> Array:
    """Return the points with their islands in place. The rest, and any with a `held` row, stay."""
    pieces = steps.held_pieces(graph, points, STRETCHED * spread, _FAINT)
    sizes = np.bincount(pieces)
    ascending = np.sort(sizes)
    minor = sizes < _MINOR * ascending[np.searchsorted(ascending.cumsum(), len(graph) / 2)]
    if held is not None:
        minor[pieces[held]] = False
    if not minor.any():
        return points

    mainland, rows = np.flatnonzero(~minor[pieces]), np.flatnonzero(minor[pieces])
    _, firsts, islands, sizes = np.unique(pieces[rows], True, True, True)
    centres = np.column_stack([np.bincount(islands, axis) / sizes for axis in points[rows].T])
    extents = np.zeros(len(sizes))
    np.maximum.at(extents, islands, np.linalg.norm(points[rows] - centres[islands], axis=1))
    shore = points[mainland[:: len(mainland) // _SHORE_ROWS + 1]]
    radius = max(np.quantile(np.linalg.norm(shore - shore.mean(axis=0), axis=1), _BULK), spread)

    small, widest = sizes <= _SMALL * len(graph), max(_APART * radius, _BESIDE * spread)
    wanted, remoteness = centres.copy(), np.full(len(sizes), np.inf)
    if small.any():
        anchors, remoteness[small] = around.nearest_outside(
            rows[firsts[small]], mainland, steps.workers
        )
        wanted[small] = points[anchors]
    if (unknown := np.isinf(remoteness)).any():  # these keep their direction
        wanted[unknown] = _nearest_shore(centres[unknown], shore)
    gaps = np.where(
        small, (_BESIDE * spread * remoteness).clip(_BESIDE * spread, widest), _ADRIFT * radius
    )
    lost = small | (np.linalg.norm(centres - wanted, axis=1) - extents > _ADRIFT * radius)
    if not lost.any():
        return points

    moving, fixed = lost[islands], np.ones(len(graph), bool)
    fixed[rows[moving]] = False
    wanted[lost, :2] = free_places(
        points[fixed, :2], wanted[lost, :2], extents[lost], gaps[lost], widest
    )
    points = points.copy()
    points[rows[moving]] += (wanted - centres)[islands[moving]].astype(points.dtype)
    return points
