"""The PyTorch engine. It arranges tensors; the formulas are those that the kernels compile."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from unbend.engines.cpu import Engine
from unbend.engines.device import Device
from unbend.engines.tensor_edges import TEMPORARIES, TensorTiles
from unbend.engines.tensor_search import nearest
from unbend.graph import fuzzy
from unbend.graph.tiles import Tiles
from unbend.layout import adam, exact
from unbend.layout.curve import pair_terms
from unbend.layout.epoch import Schedule, adam_step, repelling_row
from unbend.neighbors.search import NEEDS_EUCLIDEAN, Distinct, Lists, lists_of
from unbend.runtime.jit import Array
from unbend.runtime.ops import fold
from unbend.runtime.progress import Advance, no_progress
from unbend.runtime.threads import Workers


def _plain(curve: Any) -> Any:
    """NumPy's scalars would try to turn a tensor into an array."""
    return type(curve)(*map(float, curve))


class TensorEngine(Engine):
    def __init__(self, workers: Workers, name: str) -> None:
        super().__init__(workers)
        self.device = Device(name)

    def search(
        self, data: Distinct, n_others: int, method: str, rng: np.random.Generator
    ) -> tuple[Distinct, Lists]:
        """Brute force, whatever the method: it keeps every method's promise."""
        found = self.query(data, data.index.rows, min(n_others + 1, len(data)))
        return data, lists_of(data, *found)

    def query(self, data: Distinct, queries: Any, k: int) -> tuple[Array, Array]:
        if not data.euclidean:
            raise ValueError(f"A device {NEEDS_EUCLIDEAN} Choose device='cpu'.")
        rows = self.device.keep(cast(Array, data.index.rows))
        sought = rows if queries is data.index.rows else self.device.put(queries)
        with torch.autocast(rows.device.type, enabled=False):
            indices, squared = nearest(self.device, rows, sought, k, self.batch_size)
        return indices.cpu().numpy(), squared.cpu().numpy()

    def weigh(self, gaps: Array, target: float, workers: Workers) -> Array:
        for at in self.device.batches(len(gaps), TEMPORARIES * gaps[0].nbytes):
            part = self.device.put(gaps[at])
            low = part.new_full((len(part), 1, part.shape[2]), fuzzy.LEAST_SIGMA)
            high = torch.full_like(low, fuzzy.MOST_SIGMA)
            for _ in range(fuzzy.BISECTIONS):
                low, high = fuzzy.bisect(
                    fold(fuzzy.membership(part, low, high), 1), target, low, high
                )
            gaps[at] = fuzzy.membership(part, low, high).cpu().numpy()
        return gaps

    def _move(
        self,
        points: Tensor,
        degrees: Tensor,
        pull: Callable[[Tensor, float], Tensor],
        reference: Callable[[Tensor, Tensor], Tensor],
        curve: Any,
        schedule: Schedule,
        advance: Advance,
    ) -> Tensor:
        """Run the epochs on points of shape (tiles, lanes, components)."""
        firsts, lengths, keys = self.device.put(schedule.stretches).T
        draws = torch.arange(len(points), device=points.device)[:, None] >> schedule.sharing
        mean, size, push = (
            torch.zeros_like(points),
            torch.zeros_like(degrees),
            torch.empty_like(points),
        )
        batches = list(self.device.batches(len(points), TEMPORARIES * len(keys) * points[0].nbytes))
        epochs = schedule.keys, schedule.strengths, schedule.tethers, schedule.rates
        for key, strength, tether, rate in zip(*(part.tolist() for part in epochs), strict=True):
            for at in batches:
                others = reference(points, repelling_row(firsts, lengths, keys, key, draws[at]))
                push[at] = fold(curve.push(points[at, None] - others[:, :, None]), 1)[:, 0]
            force = push * (degrees * strength) + pull(points, tether)
            step, mean, size = adam_step(force, mean, size, rate, points.shape[-1])
            points = points + step
            advance(1)
        return points

    def optimize(
        self,
        tiles: Tiles,
        start: Array,
        homes: Array,
        settings: adam.Settings,
        key: np.uint64,
        advance: Advance,
    ) -> Array:
        edges, curve = TensorTiles(self.device, tiles, len(start)), _plain(settings.curve)

        ends, degrees = (
            edges.arrange(self.device.put(homes)),
            self.device.put(tiles.degrees)[..., None],
        )

        def pull(points: Tensor, tether: float) -> Tensor:
            return (ends - points) * (degrees * tether) + edges.summed(
                points, start.shape[1], lambda offsets, at: curve.pull(offsets) * edges.weights[at]
            )

        points = self._move(
            edges.arrange(self.device.put(start)),
            degrees,
            pull,
            lambda points, rows: points.flatten(0, 1)[edges.places[rows]],
            curve,
            adam.schedule_of(settings, len(start), key, False),
            advance,
        )
        return edges.restore(points).cpu().numpy()

    def settle(
        self,
        indices: Array,
        weights: Array,
        start: Array,
        reference: Array,
        settings: adam.Settings,
        key: np.uint64,
    ) -> Array:
        put, curve = self.device.put, _plain(settings.curve)
        fixed = self.device.keep(reference)[:, : start.shape[1]]
        schedule = adam.schedule_of(settings, len(reference) - 1, key, True)

        def place(at: slice) -> Array:
            neighbors, shares = fixed[put(indices[at])], put(weights[at])[..., None]
            points = self._move(
                put(start[at])[:, None],
                fold(shares, 1),
                lambda points, _: fold(curve.pull(neighbors - points) * shares, 1),
                lambda _, rows: fixed[rows],
                curve,
                schedule,
                no_progress,
            )
            return points[:, 0].cpu().numpy()

        each = TEMPORARIES * indices.shape[1] * start[0].nbytes
        return np.concatenate([place(at) for at in self.device.batches(len(start), each)])

    def gradient_of(self, objective: exact.Objective) -> exact.Gradient:
        n, put, curve = len(objective.ring), self.device.put, objective.curve
        edges, spans = TensorTiles(self.device, objective.tiles, n), put(objective.spans)
        everyone = torch.arange(n, device=self.device.place)[:, None]

        def differentiate(points: Tensor, sample: exact.Sample) -> tuple[Tensor, Tensor]:
            tiled, shifts, hits = edges.arrange(points), put(sample.shifts), put(sample.hits)

            def edge_term(offsets: Tensor, at: slice) -> Tensor:
                attraction = edges.weights[at].double() * sample.attraction
                undone = hits[spans[at]] * sample.repulsion
                return torch.cat(exact.edge_part(curve, -offsets, attraction, undone), -1)

            ring, columns = tiled.flatten(0, 1), 1 + points.shape[1]
            sums = edges.summed(tiled, columns, edge_term).flatten(
                0, 1
            )  # the loss, then the gradient
            for at in self.device.batches(n, TEMPORARIES * len(shifts) * sums[0].nbytes):
                loss, push = pair_terms(curve, ring[at, None] - ring[(everyone[at] + shifts) % n])
                push += pair_terms(curve, ring[at, None] - ring[(everyone[at] - shifts) % n])[1]
                sums[at] += sample.repulsion * fold(torch.cat([loss, -push], -1), 1)[:, 0]
            return sums[:n, 0].sum(), sums[edges.places, 1:]

        return differentiate

    def descend(
        self,
        objective: exact.Objective,
        start: Array,
        n_epochs: int,
        learning_rate: float,
        rng: np.random.Generator,
        advance: Advance,
    ) -> tuple[Array, Array]:
        gradient, points = self.gradient_of(objective), self.device.put(start)
        points, losses = exact.descend(
            objective, gradient, points, n_epochs, learning_rate, rng, advance
        )
        return points.cpu().numpy(), losses
