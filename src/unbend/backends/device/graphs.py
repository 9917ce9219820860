"""Makes graphs on a device: the fuzzy one from neighbour lists, and a coarser one from that."""

import torch
from torch import Tensor

from unbend.backends.device.edges import Edges
from unbend.backends.device.memory import counting
from unbend.backends.device.segments import Segments, lowered
from unbend.graph.fuzzy import Fuzzy
from unbend.linalg.aggregate import FIRM, LEAST_FREE

_NONE = 2**31 - 1
_SHARE_STEPS = 1024  # shares of a row's strongest edge are whole numbers, whose sums are exact


def fuzzy_edges(fuzzy: Fuzzy, indices: Tensor, weights: Tensor, lengths: Tensor) -> Edges:
    """Sort both directions of every listed edge, so that those of a mutual one lie side by side."""
    (n, k), listed = indices.shape, (indices.flatten() >= 0).nonzero()[:, 0]
    sources, targets = listed // max(k, 1), indices.flatten()[listed].long()
    pairs, order = torch.cat([sources * n + targets, targets * n + sources]).sort(stable=True)
    listed = listed.repeat(2)[order]
    is_second = pairs.diff(prepend=pairs[:1] - 1) == 0
    firsts, weights = (~is_second).nonzero()[:, 0], weights.flatten()[listed]
    back = (weights * is_second).roll(-1)[firsts]
    mixed = fuzzy.mixed(weights[firsts], back)
    return Edges.from_pairs(n, pairs[firsts], mixed, lengths.flatten()[listed[firsts]])


def _founders(edges: Edges) -> Tensor:
    """Return the row that founded each row's group, by the rules of `aggregate`.

    In each round, a row founds a group if it ranks before all of its free neighbours.
    """
    n, everyone = len(edges), counting(len(edges), edges.starts)
    ranks, founders = (everyone * 2654435761 % 2**31).int(), torch.full_like(everyone, -1)
    strongest = edges.weights.new_zeros(n).view(torch.int32)
    strongest = strongest.scatter_reduce(
        0, edges.sources.long(), edges.weights.view(torch.int32), "amax"
    )
    shares = edges.weights / strongest.view(torch.float32).clip(min=1e-30)[edges.sources]
    shares, nothing = (shares * _SHARE_STEPS).round().int(), torch.full_like(ranks, _NONE)
    totals = torch.zeros_like(ranks).index_add(0, edges.sources, shares)
    while len(free := (founders < 0).nonzero()[:, 0]):
        owners, numbers = edges.leaving(free)
        sources, targets, share = free[owners], edges.targets[numbers], shares[numbers]
        is_free = founders[targets] < 0
        left = torch.zeros_like(totals).index_add(0, sources, share * is_free)
        leftover = (founders < 0) & (left < LEAST_FREE * totals)
        best = -lowered(nothing, sources, torch.where(is_free, 1, -share).int())
        joins = leftover[sources] & ~is_free & (share == best[sources])
        hosts = lowered(nothing, sources[joins], founders[targets[joins]].int())
        founders = torch.where(leftover, hosts, founders)

        is_free = (founders[sources] < 0) & (founders[targets] < 0)
        first = lowered(nothing, sources, torch.where(is_free, ranks[targets], _NONE).int())
        founds = (founders < 0) & (ranks <= first)
        joins = is_free & founds[sources] & (share >= FIRM * _SHARE_STEPS)
        hosts = lowered(nothing, targets[joins], sources[joins].int())
        founders = torch.where(founds, everyone, torch.where(hosts < _NONE, hosts, founders))
    return founders


def coarsened(edges: Edges) -> tuple[Tensor, Edges]:
    founders, groups = _founders(edges).unique(return_inverse=True)
    pairs = groups[edges.sources], groups[edges.targets]
    between = (pairs[0] != pairs[1]).nonzero()[:, 0]
    keys, order = (pairs[0][between] * len(founders) + pairs[1][between]).sort(stable=True)
    firsts = keys.diff(prepend=keys[:1] - 1).nonzero()[:, 0]
    starts = torch.cat([firsts, firsts.new_tensor([len(keys)])])
    weights = Segments(starts).sums(edges.weights[between[order]])
    return groups, Edges.from_pairs(len(founders), keys[firsts], weights, torch.ones_like(weights))
