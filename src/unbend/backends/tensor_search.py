"""Exact neighbours on a device.

A matrix product only shortlists. Distances are then summed from differences in a fixed order, and
a query whose shortlist rounding could have spoilt is compared with every row in that way.
"""

import torch

from unbend.backends.device import Device
from unbend.runtime.lanes.ops import dot

_SPARE = 16  # rows shortlisted beyond those wanted
_GROUP = 64  # the best rows lie in the groups with the best minima, which are far fewer to rank
_ROW_BITS = 2**32 - 1


def _keys(queries: torch.Tensor, candidates: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
    """Return squared distances above row numbers, so that ties go to the lower row."""
    offsets = candidates - queries[:, None]
    return dot(offsets, offsets)[..., 0].view(torch.int32).long() << 32 | numbers


def _distances(keys: torch.Tensor) -> torch.Tensor:
    return (keys >> 32).int().view(torch.float32)


def _smallest(values: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.topk(values, min(count, values.shape[1]), dim=1, largest=False)


def _shortlist(scores: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    groups = scores.view(len(scores), -1, _GROUP)
    best = _smallest(groups.amin(dim=2), count)[1]
    values, at = _smallest(groups.take_along_dim(best[..., None], 1).flatten(1), count)
    return values, best.gather(1, at // _GROUP) * _GROUP + at % _GROUP


def _compare_with_all(
    device: Device, queries: torch.Tensor, rows: torch.Tensor, k: int
) -> torch.Tensor:
    keys = torch.empty((len(queries), 0), dtype=torch.int64, device=rows.device)
    for at in device.batches(len(rows), len(queries) * (12 * rows.shape[1] + 32)):
        numbers = torch.arange(at.start, at.stop, device=rows.device)
        keys = _smallest(torch.cat([keys, _keys(queries, rows[None, at], numbers)], 1), k)[0]
    return keys


def _full_precision() -> bool:
    """Whether matrix products use all of float32. The caller may have allowed a shorter float."""
    try:
        return torch.get_float32_matmul_precision() == "highest"
    except RuntimeError:  # it was set for one backend
        return False


def nearest(
    device: Device, rows: torch.Tensor, queries: torch.Tensor, k: int, batch_size: int | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the `k` nearest rows of each query, and their squared distances."""
    (n, columns), count = rows.shape, min(k + _SPARE, len(rows))
    whole_groups = torch.nn.functional.pad(rows, (0, 0, 0, -n % _GROUP))
    norms = whole_groups.square().sum(dim=1)
    norms[n:] = torch.inf
    exact = _full_precision()
    # A generous bound on a product's rounding.
    rounding = 4 * (columns**0.5 + 4) * torch.finfo(rows.dtype if exact else torch.bfloat16).eps

    keys = torch.empty((len(queries), k), dtype=torch.int64, device=rows.device)
    doubtful = torch.zeros(len(queries), dtype=torch.bool, device=rows.device)
    for at in device.batches(len(queries), 5 * n + 12 * count * (columns + _GROUP), batch_size):
        scores, listed = _shortlist(
            torch.addmm(norms, queries[at], whole_groups.T, alpha=-2), count
        )
        keys[at] = _smallest(_keys(queries[at], rows[listed], listed), k)[0]
        if count < n:
            own, last = queries[at].square().sum(dim=1), _distances(keys[at, -1])
            doubtful[at] = scores[:, -1] + own - rounding * (own.sqrt() + last.sqrt()) ** 2 <= last
    again = doubtful.nonzero()[:, 0]
    for at in device.batches(len(again), 12 * rows.numel(), batch_size):
        keys[again[at]] = _compare_with_all(device, queries[again[at]], rows, k)
    return (keys & _ROW_BITS).int(), _distances(keys)
