"""A sample of each group of rows, weighted so that it stands for the whole group."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.graph.coarse import members_of
from unbend.quality.inputs import classes_of
from unbend.quality.sampling import some_rows
from unbend.runtime.arrays import Array

_ROWS, _LEAST_ROWS = 20_000, 1000  # in all, and of each group; an AUC then errs by under 0.01


@dataclass(frozen=True)
class Groups:
    labels: list[Any]
    sizes: Array
    rows: Array  # those of the sample, ascending
    groups: Array  # of those rows
    weights: Array  # the count of rows that each stands for

    @classmethod
    def of(cls, labels: Any, n: int) -> "Groups":
        """Rows without a label take no part."""
        known = np.flatnonzero((classes := classes_of(labels, n)) >= 0)
        _, firsts, groups = np.unique(classes[known], return_index=True, return_inverse=True)
        if len(firsts) < 2:
            raise ValueError(f"labels must name at least two groups, but names {len(firsts)}.")
        starts, members = members_of(groups)
        most, rng = max(_ROWS // len(firsts), _LEAST_ROWS), np.random.default_rng(0)
        chosen = [one[some_rows(len(one), most, rng)] for one in np.split(members, starts[1:-1])]
        some, sizes = np.sort(np.concatenate(chosen)), np.diff(starts)
        names = np.asarray(labels).ravel()[known[firsts]].tolist()
        return cls(
            names, sizes, known[some], groups[some], (sizes / sizes.clip(max=most))[groups[some]]
        )

    def means(self, sums: Array) -> tuple[Array, Array]:
        """Turn each group's row of weighted sums into means inside it, and means outside it."""
        sizes = self.sizes[:, None]
        return sums / sizes, (sums.sum(axis=0) - sums) / (sizes.sum() - sizes)
