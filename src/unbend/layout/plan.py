"""The usual terms of a UMAP, and how long and how fast they are followed."""

from dataclasses import dataclass

import numpy as np

from unbend.layout.curve import AnyCurve
from unbend.layout.terms import Anchor, Pull, Push, Term
from unbend.runtime.arrays import Array
from unbend.start.homes import Homes

# Small inputs get more epochs because they can afford them: the count falls from the first
# figure to the last as a power of the rows.
_MOST_EPOCHS, FEWEST_EPOCHS, _LARGE_INPUT, _EPOCH_POWER = 400, 130, 70_000, 0.3
_GATHERED = (2000, 70_000), (290, 72)  # the same, for rows whose clusters have already gathered


def default_epochs(n: int) -> int:
    epochs = FEWEST_EPOCHS * (_LARGE_INPUT / n) ** _EPOCH_POWER
    return int(np.clip(epochs, FEWEST_EPOCHS, _MOST_EPOCHS))


def gathered_epochs(n: int) -> int:
    return round(np.interp(np.log(n), np.log(_GATHERED[0]), _GATHERED[1]))


@dataclass(frozen=True)
class LayoutPlan:
    curve: AnyCurve
    n_epochs: int
    learning_rate: float
    repulsion_strength: float
    negative_sample_rate: int
    warm_up: float = 0.0  # the share of the epochs over which the push and the anchor grow
    anchor: float = 0.0  # its strength, for a curve of unit spread

    def terms(self, start: Array, homes: Homes | None = None) -> list[Term]:
        """The plan's own anchor holds the rows that have no home to their start."""
        push = Push(self.curve, self.repulsion_strength, self.negative_sample_rate, self.warm_up)
        anchor = Anchor(start, self.anchor / self.curve.spread**2, self.warm_up)
        if homes is not None:
            strengths = np.where(
                homes.held, homes.strengths / self.curve.spread**2, anchor.strength
            )
            anchor = Anchor(np.where(homes.held[:, None], homes.points, start), strengths)
        return [Pull(self.curve), push, *[anchor] * bool(self.anchor or homes)]
