"""The index of `metric="precomputed"`, whose rows already list their nearest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.data.precomputed import nearest_distinct
from unbend.index.protocol import Index
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.top_k import unpack
from unbend.runtime.threads import Workers


@dataclass(frozen=True)
class PrecomputedIndex(Index):
    dense = False
    rows: Array
    places: Array

    def _listed(self, rows: Array) -> tuple[Array, Array]:
        indices, lengths = unpack(rows.view(np.int64), rows.shape[1] // 2)
        return np.where(indices < 0, -1, self.places[indices]), lengths

    def others(self, count: int) -> tuple[Array, Array]:
        """Return each row's nearest other rows, with gaps where it has too few."""
        indices, lengths = self._listed(self.rows)
        indices[indices == np.arange(len(indices))[:, None]] = -1
        return nearest_distinct(indices, lengths, count)

    def query(self, queries: Any, k: int, workers: Workers) -> tuple[Array, Array]:
        """Return `k` rows for each query. One that lists fewer repeats its last."""
        indices, lengths = nearest_distinct(*self._listed(queries), k)
        if not (counts := (indices >= 0).sum(axis=1, keepdims=True)).all():
            raise ValueError("A row of X stores no distance to any training row.")
        slots = np.minimum(np.arange(k), counts - 1)
        return np.take_along_axis(indices, slots, 1), np.take_along_axis(lengths, slots, 1)
