"""What the data says about the rows of a graph, beyond its edges."""

import functools
from dataclasses import dataclass

import numpy as np

from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.merged import merged
from unbend.graph.near_copies import NearCopies
from unbend.graph.pruning import connected
from unbend.graph.steps import GraphSteps
from unbend.index.rows import IndexedRows, NeighborLists, radii_of
from unbend.index.subset import nearest_among, searchable, unit_of
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers

# A row is remote at this multiple of the radius of a row that it lists. The more rows it stands
# for, the less likely it is a mere outlier, so the multiple falls from the first to the second.
_REMOTE = 4.0, 1.5
_SAMPLE = 10_000


@dataclass(frozen=True)
class Surroundings:
    """The graph has a row for each group of `copies`, or else for each row of `data`."""

    data: IndexedRows
    lists: NeighborLists
    copies: NearCopies | None
    limit: float | None  # the distance at which rows are disconnected

    @functools.cached_property
    def radii(self) -> Array:
        """The radius of each neighbourhood, but at least the usual one. Infinite if unknown."""
        radii = radii_of(self.lists) if self.copies is None else self.copies.radii
        return np.maximum(radii, np.median(radii[:: len(radii) // _SAMPLE + 1]) or np.inf)

    def merged(self, graph: Graph, fuzzy: Fuzzy, workers: Workers) -> tuple[IndexedRows, Graph]:
        """Return the data and its graph with one row for each group of copies."""
        if (copies := self.copies) is None:
            return self.data, graph
        lengths = connected(copies.lists, self.data.space, self.limit).lengths
        return copies.of(self.data), merged(graph, copies, fuzzy.directed(lengths, workers))

    def without_remote_edges(self, graph: Graph, steps: GraphSteps) -> Graph:
        """Drop the edges that would draw a remote row into a cluster, since it has none better."""
        places = self.data.places
        counts = np.bincount(places if self.copies is None else self.copies.groups[places])
        factors = np.maximum(1 + (_REMOTE[0] - 1) / np.sqrt(counts, dtype=np.float32), _REMOTE[1])
        return steps.near_edges(graph, self.radii, factors)

    def nearest_outside(self, rows: Array, others: Array, workers: Workers) -> tuple[Array, Array]:
        """Return the nearest of `others` to each row, and how many of its radii away that lies.

        That is infinite if the two have nothing in common, or if the data cannot tell.
        """
        if not searchable(self.data):
            return others[np.zeros_like(rows)], np.full(len(rows), np.inf)
        firsts = np.arange(len(self.data)) if self.copies is None else self.copies.firsts
        found = nearest_among(self.data, firsts[rows], firsts[others], 1, workers)
        lengths = connected(found, self.data.space, self.limit).lengths[:, 0]
        nearest, unit = others[found.indices[:, 0]], unit_of(self.data, self.lists, workers)
        return nearest, np.divide(
            unit * lengths, self.radii[nearest], out=lengths.copy(), where=lengths < np.inf
        )
