"""What a UMAP keeps so that rows can be added to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.graph.supervised import coded_classes, numbers_in
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array
from unbend.runtime.text import spelt


@dataclass(frozen=True)
class Targets:
    """The labels of a fit: each row's place among the `levels` or -1, or else its numbers."""

    values: Array
    levels: list[str] | None

    @classmethod
    def of(cls, y: Any, n: int, categorical: bool, before: "Targets | None" = None) -> "Targets":
        """Take the labels of `n` rows, which may follow others. Without `y` they are unknown."""
        if not categorical:
            values = (
                np.full((n, before.values.shape[1]), np.nan)
                if y is None and before
                else numbers_in(y, n)
            )
            if before and before.values.shape[1] != values.shape[1]:
                raise ValueError(
                    f"y has {values.shape[1]} columns, but had {before.values.shape[1]}."
                )
            return cls(np.r_[before.values, values] if before else values, None)
        levels = {level: at for at, level in enumerate((before and before.levels) or ())}
        codes, labels = (np.full(n, -1), []) if y is None else coded_classes(y, n)
        names = (spelt(int(x) if isinstance(x, bool | np.bool_) else x) for x in labels)
        codes = np.array([*(levels.setdefault(name, len(levels)) for name in names), -1])[codes]
        return cls(np.r_[before.values if before else [], codes].astype(np.int32), list(levels))


@dataclass(frozen=True)
class Growth:
    lists: NeighborLists | None  # unless they came from elsewhere, or the file's format lacks them
    n_searched: int  # distinct rows at the last whole search
    targets: Targets | None

    def entries(self) -> dict[str, Any]:
        entries: dict[str, Any] = {"lists.n_searched": self.n_searched}
        if self.lists is not None:
            lengths = np.where(self.lists.indices < 0, np.float32(0), self.lists.lengths)
            entries |= {"lists.indices": self.lists.indices, "lists.lengths": lengths}
        if self.targets is not None:
            values = self.targets.values
            entries |= {
                "targets.values": np.nan_to_num(values),
                "targets.levels": self.targets.levels,
            }
            entries["targets.gaps"] = np.isnan(values).view(np.uint8)
        return entries

    @classmethod
    def read(cls, archive: Archive, data: IndexedRows) -> "Growth":
        lists, targets, n = None, None, len(data.places)
        if "lists.indices" in archive:
            indices = archive.array("lists.indices", np.int32, (len(data), None), -1, len(data) - 1)
            lengths = archive.array("lists.lengths", np.float32, indices.shape, 0)
            lists = NeighborLists(indices, np.where(indices < 0, np.float32(np.inf), lengths))
        if "targets.values" in archive and archive.value("targets.levels", object) is None:
            values = archive.array("targets.values", np.float64, (n, None))
            targets = Targets(
                np.where(archive.array("targets.gaps", np.uint8, values.shape), np.nan, values),
                None,
            )
        elif "targets.values" in archive:
            levels = archive.texts("targets.levels")
            targets = Targets(
                archive.array("targets.values", np.int32, (n,), -1, len(levels) - 1), levels
            )
        searched = archive.value("lists.n_searched", int, 0) if "lists.n_searched" in archive else 0
        return cls(lists, searched, targets)
