"""What a model remembers of the file that the command made it from."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from unbend.preprocessing.loadings import Loadings
from unbend.runtime.arrays import Array


class Labels(NamedTuple):
    codes: Array  # each training row's place among the levels, or -1
    levels: list[str]


@dataclass(frozen=True)
class Source:
    columns: list[str] = field(default_factory=list)  # of a table, mapped or not
    has_header: bool = True
    separator: str | None = None
    decimals: str = ""  # each feature's decimal mark, or a space where the file showed none
    units: list[str] = field(default_factory=list)  # that each feature was written with
    is_normalised: bool = False  # whether it held genes, and no counts of them
    part: str | None = None  # the sheet, array, layer or column of vectors
    loadings: Loadings | None = None  # if that part held principal components of genes
    labels: dict[str, Labels] = field(default_factory=dict)  # for new rows to take over

    def with_unlabelled(self, n: int) -> "Source":
        """Append so many rows that have none of the labels."""
        labels = {
            name: Labels(np.pad(codes, (0, n), constant_values=-1), levels)
            for name, (codes, levels) in self.labels.items()
        }
        return replace(self, labels=labels)
