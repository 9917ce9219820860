"""How a method places new rows in its map, each from its own list of neighbours alone."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.backends.protocol import Backend
from unbend.graph.gaussian import sigmas_of
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.layout.eigenmap import Eigenmap
from unbend.layout.sculpting.relations import straight_lists
from unbend.layout.sculpting.runs import Sculpture
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array
from unbend.start.isomap import Triangulation


class Placer(ABC):
    @abstractmethod
    def place(
        self, data: IndexedRows, queries: Any, lists: NeighborLists, backend: Backend
    ) -> Array: ...

    @abstractmethod
    def entries(self) -> dict[str, Any]:
        """Return its entries of a model file. Each kind has a `read` that checks them."""

    def among(self, kept: Array) -> "Placer":
        """Return a placer that knows only these of the indexed rows."""
        raise NotImplementedError(f"{type(self).__name__} needs every row.")


@dataclass(frozen=True)
class EigenmapPlacer(Placer):
    eigenmap: Eigenmap
    sigmas: Array
    bandwidth_neighbor: int

    def place(
        self, data: IndexedRows, queries: Any, lists: NeighborLists, backend: Backend
    ) -> Array:
        own = sigmas_of(lists.lengths, self.bandwidth_neighbor)
        return self.eigenmap.extend(lists.indices, lists.lengths, own, self.sigmas)

    def among(self, kept: Array) -> Placer:
        whole = self.eigenmap
        stretches = None if whole.stretches is None else whole.stretches[kept]
        some = replace(
            whole, functions=whole.functions[kept], stretches=stretches, pieces=whole.pieces[kept]
        )
        return replace(self, eigenmap=some, sigmas=self.sigmas[kept])

    def entries(self) -> dict[str, Any]:
        return {
            "eigenmap.functions": self.eigenmap.functions,
            "eigenmap.stretches": self.eigenmap.stretches,
            "eigenmap.pieces": self.eigenmap.pieces,
            "eigenmap.centres": self.eigenmap.centres,
            "eigenmap.eigenvalues": self.eigenmap.eigenvalues,
            "sigmas": self.sigmas,
            "bandwidth_neighbor": self.bandwidth_neighbor,
        }

    @classmethod
    def read(cls, archive: Archive, data: IndexedRows, points: Array, n_pieces: int) -> Placer:
        (n, columns), array = points.shape, archive.array
        eigenmap = Eigenmap(
            array("eigenmap.functions", np.float64, (n, columns)),
            archive.optional_array("eigenmap.stretches", np.float64, (n,), 0),
            array("eigenmap.pieces", np.int32, (n,), 0, n_pieces - 1),
            array("eigenmap.centres", np.float64, (n_pieces, columns)),
            array("eigenmap.eigenvalues", np.float64, (n_pieces, columns), 0),
        )
        sigmas = array("sigmas", np.float32, (n,), 1e-30)
        return cls(eigenmap, sigmas, archive.value("bandwidth_neighbor", int, 1))


@dataclass(frozen=True)
class IsomapPlacer(Placer):
    triangulation: Triangulation
    longest_edge: float

    def place(
        self, data: IndexedRows, queries: Any, lists: NeighborLists, backend: Backend
    ) -> Array:
        lengths = np.minimum(lists.lengths, np.float32(self.longest_edge))
        return data.space.distances(
            self.triangulation.place(lists.indices, lengths, backend.workers)
        )

    def among(self, kept: Array) -> Placer:
        whole = self.triangulation
        some = replace(whole, components=whole.components[kept], geodesics=whole.geodesics[kept])
        return replace(self, triangulation=some)

    def entries(self) -> dict[str, Any]:
        return {
            "isomap.components": self.triangulation.components,
            "isomap.geodesics": self.triangulation.geodesics,
            "isomap.projections": self.triangulation.projections,
            "isomap.offsets": self.triangulation.offsets,
            "longest_edge": self.longest_edge,
        }

    @classmethod
    def read(cls, archive: Archive, data: IndexedRows, points: Array, n_pieces: int) -> Placer:
        (n, columns), array = points.shape, archive.array
        triangulation = Triangulation(
            array("isomap.components", np.int32, (n,), 0, n_pieces - 1),
            geodesics := array("isomap.geodesics", np.float32, (n, None), 0),
            array("isomap.projections", np.float64, (n_pieces, columns, geodesics.shape[1])),
            array("isomap.offsets", np.float64, (n_pieces, columns)),
        )
        return cls(triangulation, archive.value("longest_edge", float, 0, 1e38))


@dataclass(frozen=True)
class SculpturePlacer(Placer):
    sculpture: Sculpture

    def place(
        self, data: IndexedRows, queries: Any, lists: NeighborLists, backend: Backend
    ) -> Array:
        lists = straight_lists(lists, queries, self.sculpture.rows, backend.workers)
        points = self.sculpture.place(queries, lists, backend.workers)
        return points * (self.sculpture.unit / data.space.scale)

    def entries(self) -> dict[str, Any]:
        return {
            "sculpture.neighbors": self.sculpture.lists.indices,
            "sculpture.lengths": self.sculpture.lists.lengths,
            "sculpture.unit": self.sculpture.unit,
            "longest_edge": self.sculpture.longest,
            "sculpture.components": self.sculpture.components,
            "sculpture.points": self.sculpture.points,
        }

    @classmethod
    def read(cls, archive: Archive, data: IndexedRows, points: Array, n_pieces: int) -> Placer:
        if not data.euclidean:
            raise archive.damaged("its method does not suit its metric")
        n, array = len(points), archive.array
        neighbors = array("sculpture.neighbors", np.int32, (n, None), 0, n - 1)
        sculpture = Sculpture(
            data.index.rows,
            NeighborLists(neighbors, array("sculpture.lengths", np.float32, neighbors.shape, 0)),
            archive.value("sculpture.unit", float, 1e-38, 1e38),
            archive.value("longest_edge", float, 0, 1e38),
            array("sculpture.components", np.int32, (n,), 0, n - 1),
            array("sculpture.points", np.float64, points.shape, -1e30, 1e30),
        )
        return cls(sculpture)
