"""The kernels as tensor operations, where there is no Triton: on Apple's GPUs and on Windows."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from unbend.backends.device.edges import Edges
from unbend.backends.device.kernels.protocol import RUN, TILE, Motion, Pairs, Runs, Turn
from unbend.backends.device.memory import TEMPORARIES, Device, counting
from unbend.backends.device.segments import lower
from unbend.graph.fuzzy import BISECTIONS, LEAST_SIGMA, MOST_SIGMA, bisect, membership
from unbend.layout.curve import AnyCurve, ExactCurve, pair_terms
from unbend.layout.epoch import adam_step, repelling_row
from unbend.layout.exact import edge_part
from unbend.runtime.lanes.ops import fold
from unbend.runtime.lanes.vector import WIDTH

_UNCLAIMED = 2**31 - 1
_TILES, _VALUES = 16, 1 << 18  # at once: tiles, and for each its rows' columns and scores


def _edge_sums(
    edges: Edges, moving: Tensor, reference: Tensor, term: Callable[[Tensor, slice], Tensor]
) -> Tensor:
    """Add up `term(offsets to the targets, edges)` over each row's edges."""
    return edges.sums(
        lambda at: term(reference[edges.targets[at]] - moving[edges.sources[at]], at),
        moving.shape[1],
    )


@dataclass(frozen=True)
class TensorKernels:
    device: Device

    def candidates(
        self, queries: Tensor, origins: Tensor, rows: Tensor, runs: Runs, length: int, half: bool
    ) -> tuple[Tensor, Tensor]:
        """Always in float32. Tiles that take about as many steps go together."""
        lanes, n = counting(RUN, rows), len(queries)
        tiled = queries[counting(len(origins) * TILE, rows).clip(max=n - 1)].view(
            len(origins), TILE, -1
        )
        scores = queries.new_full((len(origins), TILE, length), torch.inf)
        listed = torch.zeros_like(scores, dtype=torch.int64)
        n_steps = runs.ends - runs.begins
        at_once = max(1, _VALUES // (RUN * (TILE + rows.shape[1])))
        for some in n_steps.argsort(stable=True).split(_TILES):
            own, best, found = tiled[some] - origins[some, None], scores[some], listed[some]
            for steps in counting(int(n_steps[some].max()), rows).split(at_once):
                taken = (runs.begins[some, None] + steps).clip(max=len(runs.firsts) - 1)
                real = lanes < (runs.counts[taken] * (steps < n_steps[some, None]))[..., None]
                others = ((runs.firsts[taken, None] + lanes) * real).flatten(1)
                theirs = rows[others] - origins[some, None]
                norms = theirs.square().sum(2).masked_fill(~real.flatten(1), torch.inf)
                new = torch.baddbmm(norms[:, None], own, theirs.transpose(1, 2), alpha=-2)
                new, at = new.topk(min(length, new.shape[2]), 2, largest=False)
                found = torch.cat([found, others[:, None].expand(-1, TILE, -1).gather(2, at)], 2)
                best, at = torch.cat([best, new], 2).topk(length, 2, largest=False)
                found = found.gather(2, at)
            scores[some], listed[some] = best, found
        return listed.flatten(0, 1)[:n].int(), scores.flatten(0, 1)[:n]

    def weigh(self, gaps: Tensor, target: float) -> Tensor:
        weights = torch.empty_like(gaps)
        for at in self.device.batches(len(gaps), TEMPORARIES * gaps[0].nbytes):
            low = gaps.new_full((len(gaps[at]), 1, WIDTH), LEAST_SIGMA)
            high = torch.full_like(low, MOST_SIGMA)
            for _ in range(BISECTIONS):
                low, high = bisect(fold(membership(gaps[at], low, high), 1), target, low, high)
            weights[at] = membership(gaps[at], low, high)
        return weights

    def spread(
        self, edges: Edges, reach: Tensor, nearest: Tensor, sources: Tensor
    ) -> tuple[Tensor, Tensor]:
        """In each round, all rows that came nearer pass that on."""
        changed = sources
        while len(changed):
            owners, numbers = edges.leaving(changed)
            targets = edges.targets[numbers]
            through = reach[changed][owners] + edges.lengths[numbers]
            shorter = (through < reach[targets]).nonzero()[:, 0]
            targets = targets[shorter]
            through = through[shorter]
            cells = nearest[changed[owners[shorter]]]
            claims = torch.where(
                through == lower(reach, targets, through)[targets], cells, _UNCLAIMED
            )
            lower(
                nearest.index_fill_(0, changed := targets.unique().long(), _UNCLAIMED),
                targets,
                claims.int(),
            )
        return reach, nearest

    def smoothed(self, edges: Edges, points: Tensor) -> Tensor:
        pulls = _edge_sums(edges, points, points, lambda gaps, at: gaps * edges.weights[at, None])
        return points + pulls / (edges.degrees[:, None] + 1)

    def epoch(
        self,
        edges: Edges,
        moving: Tensor,
        reference: Tensor,
        curves: tuple[AnyCurve, AnyCurve],
        motion: Motion,
        turn: Turn,
    ) -> Tensor:
        def pull(offsets: Tensor, at: slice) -> Tensor:
            return curves[0].pull(offsets, edges.weights[at, None], 0.0)

        n, push, (firsts, lengths, keys) = len(moving), torch.empty_like(moving), motion.stretches.T
        tiles = motion.order[counting(-(-n // WIDTH) * WIDTH, moving).clip(max=n - 1)].view(
            -1, WIDTH
        )
        draws = counting(len(tiles), moving)[:, None] >> turn.sharing
        each = WIDTH * moving[0].nbytes
        for at in self.device.batches(len(tiles), TEMPORARIES * len(motion.stretches) * each):
            others = reference[repelling_row(firsts, lengths, keys, turn.key, draws[at])]
            pushes = fold(curves[1].push(moving[tiles[at]][:, None] - others[:, :, None], 0.0), 1)
            rows = motion.order[at.start * WIDTH : at.stop * WIDTH]
            push[rows] = pushes.flatten(0, 2)[: len(rows)]
        holds = motion.holds[:, None]
        force = (motion.homes - moving) * (holds * turn.anchor) + push * turn.push
        force = force * edges.degrees[:, None] + turn.pull * _edge_sums(
            edges, moving, reference, pull
        )
        step, motion.means[:], motion.sizes[:] = adam_step(
            force, motion.means, motion.sizes, turn.rate, moving.shape[1]
        )
        return torch.where(holds < 0, motion.homes, moving + step)

    def exact_terms(
        self, edges: Edges, points: Tensor, curve: ExactCurve, pairs: Pairs
    ) -> tuple[Tensor, Tensor]:
        n, ring, places, (attraction, repulsion) = (
            len(points),
            points[edges.order],
            edges.places,
            pairs.factors,
        )

        def term(offsets: Tensor, at: slice) -> Tensor:
            weights = edges.weights[at, None].double()
            hits = pairs.hits[(places[edges.targets[at]] - places[edges.sources[at]]) % n]
            undone = hits * (weights > 0) * repulsion
            return torch.cat(edge_part(curve, -offsets, weights * attraction, undone), -1)

        sums = _edge_sums(edges, points, points, term)  # the loss, then the gradient
        for at in self.device.batches(n, TEMPORARIES * len(pairs.shifts) * sums[0].nbytes):
            ahead, behind = (ring[(places[at, None] + way * pairs.shifts) % n] for way in (1, -1))
            loss, push = pair_terms(curve, points[at, None] - ahead)
            push += pair_terms(curve, points[at, None] - behind)[1]
            sums[at] += repulsion * fold(torch.cat([loss, -push], -1), 1)[:, 0]
        return sums[:, 0], sums[:, 1:]
