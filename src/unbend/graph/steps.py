"""The steps that read every edge of a graph. Each back end does them where its graphs lie.

What they take and give for each row, such as positions, is a NumPy array.
"""

from collections.abc import Callable
from typing import Any, Protocol

from unbend.graph.edges import Graph
from unbend.graph.fuzzy import Fuzzy
from unbend.index.rows import NeighborLists
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers


class Cells(Protocol):
    """Each row's nearest source along the graph, as in `Territories`."""

    sources: Array
    reach: Array
    nearest: Array

    def add(self, sources: Array) -> None: ...

    def borders(self, workers: Workers) -> tuple[Array, Array]:
        """Only the entries above the diagonal are needed."""


class GraphSteps(Protocol):
    @property
    def workers(self) -> Workers: ...

    def together(self, *jobs: Callable[[], Any]) -> list[Any]:
        """Return the results of independent jobs, run side by side where that helps."""

    def fuzzy_graph(self, fuzzy: Fuzzy, lists: NeighborLists) -> Graph: ...

    def arrange(self, graph: Graph) -> object:
        """Bring a graph into the form that `smooth` and a layout read, ahead of time."""

    def near_edges(self, graph: Graph, radii: Array, factors: Array) -> Graph:
        """Keep the edges that are no longer than either row's factor times the other's radius."""

    def held_pieces(self, graph: Graph, points: Array, longest: float, faintest: float) -> Array:
        """Number the pieces that are held by edges of at least a weight, if short in the map."""

    def territories(self, graph: Graph) -> Cells: ...

    def smooth(self, graph: Graph, points: Array, passes: int) -> Array:
        """Move each point to the weighted mean of itself and its neighbours, `passes` times."""

    def coarsened(self, graph: Graph) -> tuple[Array, Graph]:
        """Return each row's group, and the graph of the groups."""
