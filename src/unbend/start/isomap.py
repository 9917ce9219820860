"""Landmark Isomap (de Silva and Tenenbaum 2002): a method of its own, and sculpting's start."""

from dataclasses import dataclass, replace

import numpy as np

from unbend.graph.edges import Graph
from unbend.graph.geodesic import Territories
from unbend.linalg.mds import weighted_mds
from unbend.linalg.pca import leading_signs
from unbend.runtime.arrays import Array
from unbend.runtime.jit import kernel
from unbend.runtime.progress import Advance
from unbend.runtime.threads import Workers, block_rows
from unbend.start.components import arrangement

N_LANDMARKS = 100  # on a roll, the disparity to full Isomap is then well under 0.001


@kernel
def _triangulate(
    lo: int,
    hi: int,
    indices: Array,
    lengths: Array,
    components: Array,
    geodesics: Array,
    projections: Array,
    out: Array,
    paths: Array,
) -> None:
    for row in range(lo, hi):
        component = components[indices[row, 0]]
        for landmark in range(len(paths)):
            paths[landmark] = np.inf
        for slot in range(indices.shape[1]):
            if components[indices[row, slot]] == component:
                onward, first_step = geodesics[indices[row, slot]], lengths[row, slot]
                for landmark in range(len(paths)):
                    paths[landmark] = min(paths[landmark], first_step + onward[landmark])
        for axis in range(out.shape[1]):
            total = 0.0
            for landmark in range(len(paths)):
                total += np.float64(paths[landmark]) ** 2 * projections[component, axis, landmark]
            out[row, axis] = total


@dataclass(frozen=True)
class Triangulation:
    """A position is linear in the squared geodesics to the landmarks of its component."""

    components: Array
    geodesics: Array  # (rows, landmarks)
    projections: Array  # (components, axes, landmarks)
    offsets: Array  # (components, axes)

    def place(self, indices: Array, lengths: Array, workers: Workers) -> Array:
        """Place rows whose paths begin with these edges, in the component of the first."""
        out, count = np.empty((len(indices), self.offsets.shape[1])), self.geodesics.shape[1]
        arrays = indices, lengths, self.components, self.geodesics, self.projections, out

        def task(lo: int, hi: int) -> None:
            _triangulate(lo, hi, *arrays, np.empty(count, np.float32))

        workers.run(task, len(out), block_rows(16 * count * (indices.shape[1] + out.shape[1])))
        return out + self.offsets[self.components[indices[:, 0]]]

    def points(self, workers: Workers) -> Array:
        themselves = np.arange(len(self.components), dtype=np.int32)[:, None]
        return self.place(themselves, np.zeros(themselves.shape, np.float32), workers)


def _draw_landmarks(components: Array, count: int, rng: np.random.Generator) -> Array:
    """Return a row of landmarks for each component. A small one repeats its last."""
    sizes, shuffled = np.bincount(components), rng.permutation(len(components))
    grouped = shuffled[np.argsort(components[shuffled], kind="stable")]
    slots = np.minimum(np.arange(min(count, int(sizes.max()))), sizes[:, None] - 1)
    return grouped[(sizes.cumsum() - sizes)[:, None] + slots]


def _projection(distances: Array, n_components: int) -> Array:
    positions = weighted_mds(distances.astype(float), np.ones(len(distances)), n_components)
    variances = (positions**2).sum(axis=0)
    return (-0.5 * positions / np.where(variances > 0, variances, 1)).T


def isomap(
    graph: Graph,
    rows: Array | None,
    n_components: int,
    n_landmarks: int,
    rng: np.random.Generator,
    workers: Workers,
    advance: Advance,
) -> tuple[Triangulation, Array]:
    """Return the triangulation and the points, in the units of the graph's lengths."""
    components, sizes = graph.components, np.bincount(graph.components)
    landmarks = _draw_landmarks(components, n_landmarks, rng)
    geodesics = np.empty((len(graph), landmarks.shape[1]), np.float32)

    def walk(column: int, _: int) -> None:
        territories = Territories(graph)
        territories.add(landmarks[:, column])  # components cannot meet, so one walk serves them all
        geodesics[:, column] = territories.reach
        advance(1)

    workers.run(walk, landmarks.shape[1], 1)
    projections = np.zeros((len(sizes), n_components, landmarks.shape[1]))
    for component, (chosen, size) in enumerate(zip(landmarks, sizes, strict=True)):
        distances = geodesics[chosen[:size], :size]
        projections[component, :, :size] = _projection((distances + distances.T) / 2, n_components)
    result = Triangulation(components, geodesics, projections, np.zeros(projections.shape[:2]))
    points = result.points(workers)
    if len(sizes) == 1:  # the landmarks' principal axes are only close to those of all rows
        centred = points - points.mean(axis=0)
        turn = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        turn = turn * leading_signs(centred @ turn)
        projections[0], points = turn.T @ projections[0], points @ turn
        offsets = -points.mean(axis=0, keepdims=True)
    else:
        offsets, _ = arrangement(points, components, rows, rng, resize=False)
    return replace(result, offsets=offsets), points + offsets[components]
