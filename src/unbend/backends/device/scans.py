"""Shortlists rows for tiles of queries by matrix products, and measures the shortlists exactly."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from unbend.backends.device.exact import Found, measured, nothing_found
from unbend.backends.device.kernels.protocol import RUN, TILE, Kernels, Runs
from unbend.backends.device.memory import Device, counting
from unbend.backends.device.segments import spread

# Shortlisted rows and values of queries in a batch. They are fixed, since tiles share their rows.
_BATCH_ROWS, _BATCH_VALUES = 1 << 23, 1 << 27
_BLURRED = 0.05  # of a squared radius; with a larger error, a shortlist may lack near rows

Plan = Callable[[slice, Tensor], Runs]  # for a batch of queries, given its places and its values


def _n_tiles(n: int) -> int:
    return -(-n // TILE)


def all_rows(n_rows: int) -> Plan:
    def plan(_: slice, queries: Tensor) -> Runs:
        firsts = counting(-(-n_rows // RUN), queries) * RUN
        begins = firsts.new_zeros(_n_tiles(len(queries)))
        return Runs(begins, begins + len(firsts), firsts, (n_rows - firsts).clip(max=RUN))

    return plan


def runs_of(probes: Tensor, starts: Tensor) -> Runs:
    """Let each tile scan every cell that one of its queries lists. -1 lists none."""
    count, tiles = len(starts) - 1, counting(len(probes), probes)[:, None] // TILE
    keys = (tiles * count + probes)[probes >= 0].unique()
    cells = keys % count
    owners, firsts = spread(starts[cells], (starts.diff()[cells] + RUN - 1) // RUN, RUN)
    ends = torch.searchsorted(keys[owners], counting(_n_tiles(len(probes)) + 1, probes) * count)
    return Runs(
        ends[:-1].clone(),
        ends[1:].clone(),
        firsts,
        (starts[cells + 1][owners] - firsts).clip(max=RUN),
    )


def listed_cells(probes: Tensor, starts: Tensor) -> Plan:
    return lambda at, _: runs_of(probes[at], starts)


def _within(runs: Runs, first: int, n: int) -> Runs:
    """Cut the runs down to a part of the rows."""
    lo, hi = ((ends - first).clip(0, n) for ends in (runs.firsts, runs.firsts + runs.counts))
    return runs._replace(firsts=lo, counts=hi - lo)


@dataclass(frozen=True)
class Scanner:
    device: Device
    kernels: Kernels
    half: bool

    def batches(self, queries: Any, length: int) -> Iterator[tuple[slice, Tensor]]:
        size = TILE * max(
            1, min(_BATCH_ROWS // max(length, RUN), _BATCH_VALUES // queries.shape[1]) // TILE
        )
        batches = (slice(lo, lo + size) for lo in range(0, len(queries), size))
        return ((at, self.device.put(queries[at])) for at in batches)

    def shortlists(self, queries: Tensor, rows: Tensor, runs: Runs, length: int) -> Found:
        """Return about the `length` nearest rows of each query, at rough distances."""
        n = len(queries)
        tiled = queries[counting(_n_tiles(n) * TILE, queries).clip(max=n - 1)].view(
            -1, TILE, queries.shape[1]
        )
        origins = tiled[:, :: TILE // 8].sort(1)[0][:, 4].contiguous()  # a median ignores outliers
        with torch.autocast(self.device.place.type, enabled=False):
            listed, scores = self.kernels.candidates(
                queries, origins, rows, runs, length, self.half
            )
        scores, best = scores.topk(length, 1, largest=False)
        own = (tiled - origins[:, None]).square().sum(2).view(-1, 1)[:n]
        return Found(listed.gather(1, best).masked_fill(scores.isinf(), -1), scores + own)

    def ranked(self, queries: Any, centres: Tensor, count: int) -> Found:
        """Return each query's nearest centres."""
        found, plan = nothing_found(len(queries), count, self.device), all_rows(len(centres))
        for at, some in self.batches(queries, count):
            found.assign(at, self.shortlists(some, centres, plan(at, some), count))
        return found

    def search(
        self, queries: Any, rows: Any, plan: Plan, k: int, length: int
    ) -> tuple[Found, Tensor]:
        """Return each query's `k` nearest of the planned rows, and whether rounding misled it."""
        found = nothing_found(len(queries), k, self.device)
        errors = torch.zeros_like(found.squared[:, 0])
        for first, part in self.device.parts(rows):
            for at, some in self.batches(queries, length):
                runs = _within(plan(at, some), first, len(part))
                listed, rough = self.shortlists(some, part, runs, length)
                true = measured(self.device, some, part, listed)
                more = Found(torch.where(listed < 0, listed, listed + first), true)
                found.assign(at, best := found.take(at).joined(more, k))
                is_kept = (true <= best.squared[:, -1:]) & (listed >= 0)
                errors[at] = torch.maximum(
                    errors[at], torch.where(is_kept, rough - true, 0).abs().amax(1)
                )
        return found, ~(errors <= _BLURRED * found.squared[:, -1])
