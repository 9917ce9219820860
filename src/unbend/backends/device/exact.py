"""Exact neighbours on a device.

A matrix product only shortlists. Distances are then summed from differences in a fixed order, and
a query whose shortlist rounding could have spoilt gets a longer one.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from unbend.backends.device.memory import Device
from unbend.runtime.lanes.ops import dot

_SPARE = 16  # rows shortlisted beyond those wanted
_LONGER = 16  # times as many, where that was too few
_MOST_LISTED = 1 << 18  # rows that are measured at once for one query
_GROUP = 64  # the best rows lie in the groups with the best minima, which are far fewer to rank


class Found(NamedTuple):
    """Each query's nearest rows, nearest first. A gap is row -1 at infinity."""

    indices: Tensor
    squared: Tensor

    def best(self, k: int) -> "Found":
        """Keep the `k` nearest. Ties go to the lower row.

        Two sorts do that. Packed 64-bit keys would take one, but Apple's GPUs cut them short.
        """
        indices, order = self.indices.sort(dim=1, stable=True)
        squared, order = self.squared.gather(1, order).sort(dim=1, stable=True)
        return Found(indices.gather(1, order[:, :k]), squared[:, :k])

    def joined(self, other: "Found", k: int) -> "Found":
        return Found(*(torch.cat(pair, 1) for pair in zip(self, other, strict=True))).best(k)

    def assign(self, at: Any, other: "Found") -> None:
        self.indices[at], self.squared[at] = other

    def take(self, at: Any) -> "Found":
        return Found(self.indices[at], self.squared[at])


def nothing_found(n: int, k: int, device: Device) -> Found:
    indices = torch.full((n, k), -1, dtype=torch.int32, device=device.place)
    return Found(indices, torch.full_like(indices, torch.inf, dtype=torch.float32))


def measured(device: Device, queries: Tensor, rows: Tensor, listed: Tensor) -> Tensor:
    """Return the squared distances to some rows for each query, summed in a fixed order."""
    squared = queries.new_empty(listed.shape)
    for some, out in zip(
        listed.split(_MOST_LISTED, 1), squared.split(_MOST_LISTED, 1), strict=True
    ):
        for at in device.batches(len(queries), 12 * some.shape[1] * rows.shape[1]):
            offsets = rows[some[at]] - queries[at, None]
            out[at] = dot(offsets, offsets)[..., 0]
    return squared.masked_fill(listed < 0, torch.inf)


def _smallest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    return torch.topk(values, min(count, values.shape[1]), dim=1, largest=False)


def _shortlist(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    groups = scores.view(len(scores), -1, _GROUP)
    best = _smallest(groups.amin(dim=2), count)[1]
    values, at = _smallest(groups.take_along_dim(best[..., None], 1).flatten(1), count)
    return values, best.gather(1, at // _GROUP) * _GROUP + at % _GROUP


def _full_precision() -> bool:
    """Whether matrix products use all of float32. The caller may have allowed a shorter float."""
    try:
        return torch.get_float32_matmul_precision() == "highest"
    except RuntimeError:  # it was set for one backend
        return False


def _nearest_in(
    device: Device, rows: Tensor, queries: Tensor, k: int, count: int, batch_size: int | None
) -> Found:
    (n, columns), count = rows.shape, min(count, len(rows))
    wide = rows if _full_precision() or device.place.type == "mps" else rows.double()
    norms = torch.cat([wide[at].square().sum(dim=1) for at in device.batches(n, 8 * columns)])
    rounding = 4 * (columns**0.5 + 4) * torch.finfo(rows.dtype).eps  # a generous bound

    found = nothing_found(len(queries), k, device)
    doubtful = torch.zeros(len(queries), dtype=torch.bool, device=rows.device)
    each = 3 * wide.element_size() * (n + count * _GROUP)
    for at in device.batches(len(queries), each, batch_size):
        scores = torch.addmm(norms, queries[at].to(wide.dtype), wide.T, alpha=-2)
        scores = torch.nn.functional.pad(scores, (0, -n % _GROUP), value=torch.inf)
        scores, listed = _shortlist(scores, count)
        true = measured(device, queries[at], rows, listed := listed.int())
        found.assign(at, found.take(at).joined(Found(listed, true), k))
        if count < n:
            own, last = queries[at].square().sum(dim=1), found.squared[at, -1]
            doubtful[at] = scores[:, -1] + own - rounding * (own.sqrt() + last.sqrt()) ** 2 <= last
    if len(again := doubtful.nonzero()[:, 0]):
        found.assign(
            again, _nearest_in(device, rows, queries[again], k, _LONGER * count, batch_size)
        )
    return found


def nearest(
    device: Device, rows: Any, queries: Any, k: int, batch_size: int | None = None
) -> Found:
    """Return the `k` nearest rows of each query. Either may lie on the host."""
    found = nothing_found(len(queries), k, device)
    with torch.autocast(device.place.type, enabled=False):
        for first, part in device.parts(rows):
            for lo, some in device.parts(queries):
                at = slice(lo, lo + len(some))
                indices, squared = _nearest_in(device, part, some, k, k + _SPARE, batch_size)
                more = Found(torch.where(indices < 0, indices, indices + first), squared)
                found.assign(at, found.take(at).joined(more, k) if first else more)
    return found
