"""Training rows that a model knows by their hashes alone, since it holds only a sample of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array


@dataclass(frozen=True)
class PositionsByHash:
    hashes: Array  # of the distinct rows, ascending
    points: Array
    places: Array  # training row i has points[places[i]]

    def recall(self, hashes: Array, positions: Array, known: Array) -> None:
        """Write the positions of the rows that were in the fit, and mark them as known."""
        slots = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        found = self.hashes[slots] == hashes
        positions[found], known[found] = self.points[slots[found]], True

    def entries(self) -> dict[str, Any]:
        return {"seen.hashes": self.hashes, "seen.points": self.points, "seen.places": self.places}

    @classmethod
    def read(cls, archive: Archive, like: Array) -> "PositionsByHash":
        hashes = archive.array("seen.hashes", np.uint64, (None,))
        points = archive.array("seen.points", like.dtype, (len(hashes), like.shape[1]))
        places = archive.array("seen.places", np.int32, (None,), 0, len(hashes) - 1)
        if not len(places):
            raise archive.damaged("seen.places is empty")
        return cls(hashes, points, places)
