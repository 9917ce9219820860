"""Sums over stretches of a tensor. They only gather, so their bits are the same on every run."""

import torch
from torch import Tensor

from unbend.backends.device.memory import counting
from unbend.runtime.lanes.ops import fold

_FAN = 8  # values added up at each level: a long stretch takes more levels, and pads no other


def starts_of(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


def spread(firsts: Tensor, counts: Tensor, step: int = 1) -> tuple[Tensor, Tensor]:
    """List `counts[i]` numbers from each `firsts[i]` on. Return each one's `i`, and the numbers."""
    owners = torch.repeat_interleave(counts.long())
    return owners, (firsts - step * starts_of(counts)[:-1])[owners] + step * counting(
        len(owners), firsts
    )


class Segments:
    def __init__(self, starts: Tensor) -> None:
        self._levels: list[Tensor] = []
        while (starts.diff() != 1).any():
            counts = ((starts.diff() + _FAN - 1) // _FAN).clip(min=1)
            owners, firsts = spread(starts[:-1], counts, _FAN)
            slots = firsts[:, None] + counting(_FAN, starts)
            self._levels.append(torch.where(slots < starts[owners + 1, None], slots, starts[-1]))
            starts = starts_of(counts)

    def sums(self, values: Tensor) -> Tensor:
        for slots in self._levels:
            values = torch.cat([values, values.new_zeros((1, *values.shape[1:]))])
            values = fold(values[slots], 1)[:, 0]
        return values


def sums_by(groups: Tensor, values: Tensor, count: int) -> Tensor:
    """Add up the values of each of so many groups."""
    groups, order = groups.sort(stable=True)
    return Segments(torch.searchsorted(groups, counting(count + 1, groups))).sums(values[order])


def lower(least: Tensor, at: Tensor, values: Tensor) -> Tensor:
    """Lower `least[at]` in place, for int32, or float32 of at least 0, which order as those do."""
    least.view(torch.int32).scatter_reduce_(0, at.long(), values.view(torch.int32), "amin")
    return least


def lowered(least: Tensor, at: Tensor, values: Tensor) -> Tensor:
    return lower(least.clone(), at, values)
