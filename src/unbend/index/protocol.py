"""What every kind of index can do."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from unbend.data.repeats import stacked
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers


class Index(ABC):
    """Stored rows, arranged for a search. `search` builds an index, and `model` stores it."""

    kind: ClassVar[str] = "exact"  # its name in a model file; all that add nothing share this one
    dense: ClassVar[bool] = True  # whether a scan can read its rows, so that any kind may hold them

    rows: Any

    @abstractmethod
    def query(self, queries: Any, k: int, workers: Workers) -> tuple[Array, Array]:
        """Return the `k` nearest rows of each query, and the measure's values for them."""

    def others(self, count: int) -> tuple[Array, Array] | None:
        """Return each row's nearest other rows, if the index holds those and not features."""
        return None

    def extended(self, rows: Any, workers: Workers) -> tuple["Index", Array]:
        """Return a new index with these rows too, and its order of the old rows and the new."""
        both = stacked(self.rows, rows)
        return replace(cast(Any, self), rows=both), np.arange(len(both))

    def among(self, targets: Array) -> "Index":
        """Return an exact index of some of the rows. Only those that are not `dense` need it."""
        raise NotImplementedError(f"{type(self).__name__} cannot be searched in part.")

    def widened(self, factor: float) -> Self:
        """Return an index that searches so many times as far, if it is approximate."""
        return self

    def entries(self) -> dict[str, Any]:
        """Return what a model file needs besides the rows."""
        return {}
