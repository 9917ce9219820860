"""Exact neighbours on a device.

A matrix product only shortlists. Distances are then summed from differences in a fixed order, and
a query whose shortlist rounding could have spoilt is compared with every row in that way.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from unbend.backends.device.memory import Device, counting
from unbend.runtime.lanes.ops import dot

_SPARE = 16  # rows shortlisted beyond those wanted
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
    for at in device.batches(len(queries), 12 * listed.shape[1] * rows.shape[1]):
        offsets = rows[listed[at]] - queries[at, None]
        squared[at] = dot(offsets, offsets)[..., 0]
    return squared.masked_fill(listed < 0, torch.inf)


def _smallest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    return torch.topk(values, min(count, values.shape[1]), dim=1, largest=False)


def _shortlist(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    groups = scores.view(len(scores), -1, _GROUP)
    best = _smallest(groups.amin(dim=2), count)[1]
    values, at = _smallest(groups.take_along_dim(best[..., None], 1).flatten(1), count)
    return values, best.gather(1, at // _GROUP) * _GROUP + at % _GROUP


def _compare_with_all(device: Device, queries: Tensor, rows: Tensor, k: int) -> Found:
    found = nothing_found(len(queries), k, device)
    for at in device.batches(len(rows), len(queries) * (12 * rows.shape[1] + 64)):
        listed = (at.start + counting(at.stop - at.start, rows)).int().expand(len(queries), -1)
        found = found.joined(Found(listed, measured(device, queries, rows, listed)), k)
    return found


def _full_precision() -> bool:
    """Whether matrix products use all of float32. The caller may have allowed a shorter float."""
    try:
        return torch.get_float32_matmul_precision() == "highest"
    except RuntimeError:  # it was set for one backend
        return False


def _nearest_in(
    device: Device, rows: Tensor, queries: Tensor, k: int, batch_size: int | None
) -> Found:
    (n, columns), count = rows.shape, min(k + _SPARE, len(rows))
    spare = (0, -n % _GROUP)
    norms = torch.cat([rows[at].square().sum(dim=1) for at in device.batches(n, 4 * columns)])
    # A generous bound on a product's rounding.
    rounding = (
        4
        * (columns**0.5 + 4)
        * torch.finfo(rows.dtype if _full_precision() else torch.bfloat16).eps
    )

    found = nothing_found(len(queries), k, device)
    doubtful = torch.zeros(len(queries), dtype=torch.bool, device=rows.device)
    for at in device.batches(len(queries), 9 * n + 12 * count * (columns + _GROUP), batch_size):
        scores = torch.addmm(norms, queries[at], rows.T, alpha=-2)
        scores, listed = _shortlist(torch.nn.functional.pad(scores, spare, value=torch.inf), count)
        true = measured(device, queries[at], rows, listed := listed.int())
        found.assign(at, found.take(at).joined(Found(listed, true), k))
        if count < n:
            own, last = queries[at].square().sum(dim=1), found.squared[at, -1]
            doubtful[at] = scores[:, -1] + own - rounding * (own.sqrt() + last.sqrt()) ** 2 <= last
    again = doubtful.nonzero()[:, 0]
    for at in device.batches(len(again), 12 * rows.numel(), batch_size):
        found.assign(again[at], _compare_with_all(device, queries[again[at]], rows, k))
    return found


def nearest(
    device: Device, rows: Any, queries: Any, k: int, batch_size: int | None = None
) -> Found:
    """Return the `k` nearest rows of each query. Either may lie on the host."""
    found = nothing_found(len(queries), k, device)
    with torch.autocast(device.place.type, enabled=False):
        for first, part in device.parts(rows):
            for lo, some in device.parts(queries):
                at, (indices, squared) = (
                    slice(lo, lo + len(some)),
                    _nearest_in(device, part, some, k, batch_size),
                )
                more = Found(torch.where(indices < 0, indices, indices + first), squared)
                found.assign(at, found.take(at).joined(more, k) if first else more)
    return found
