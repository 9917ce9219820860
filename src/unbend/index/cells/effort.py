"""How far a search must reach, judged by the true neighbours of a sample."""

from dataclasses import dataclass

import numpy as np

from unbend.index.cells.index import CellIndex, Reach
from unbend.index.cells.partition import Ranking, enough, probe_count
from unbend.index.exact import ExactIndex
from unbend.index.recall import TIE, shortfall
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.vector import WIDTH
from unbend.runtime.threads import Workers

# Shares of the true neighbours that lie in the cells scanned:
_SURE_RECALL = 0.6  # by every query, before it knows its radius
USUAL_RECALL = 0.975  # without descent
_LOOK_AHEAD = 1.3  # times the centres that hold such a share are ranked at once
_USUAL_RADIUS = 0.9  # the quantile beyond which a neighbourhood counts as wide
_LEAST_REACH = 0.5  # the fewest cells may serve the whole sample, but not a group outside it


@dataclass(frozen=True)
class Truth:
    """The exact neighbours of some rows, without the rows themselves."""

    sample: Array
    indices: Array
    radii: Array
    scanned_radii: Array  # the same among the sketches, if there are any
    kept: Array | bool = True  # which of them a shortlist of sketches holds
    unseen: float = 0.0  # the share of the true ones that they may lack

    @classmethod
    def of(cls, exact: ExactIndex, sample: Array, k: int, workers: Workers) -> "Truth":
        indices, squared = exact.query(exact.rows[sample], k, workers)
        return cls(sample, indices[:, 1:], squared[:, -1:] * TIE, squared[:, -1:])

    def missing_recall(self, index: CellIndex, shortlists: Array, workers: Workers) -> float:
        """Return how far the shortlists may still be from the promise. Ties count as hits."""
        at, k = self.sample, self.indices.shape[1] + 1
        squared = index.finish(index.rows[at], index.scanned[at], shortlists[at], k, workers)[1]
        return shortfall(squared[:, 1:] <= self.radii) + self.unseen


@dataclass(frozen=True)
class Efforts:
    """For each true neighbour of the sample, the rank and the cost of its cell."""

    ranks: Array
    costs: Array
    n_probes: int
    reach: Reach  # that keeps the promise without descent

    @classmethod
    def of(cls, ranking: Ranking, truth: Truth) -> "Efforts":
        (router, ranks, gaps), radii = ranking, truth.scanned_radii
        n_probes = probe_count(np.quantile(ranks, _SURE_RECALL), router)
        wide = float(np.quantile(radii, _USUAL_RADIUS))
        reach = Reach(0.0, wide, ranks.shape[1] + 1, _centres_to_rank(ranks, USUAL_RECALL))
        costs = np.where(
            ranks < n_probes, 0, reach.costs(gaps.astype(float), np.float32(ranks), radii)
        )
        limit = max(enough(costs, truth.kept, router), _LEAST_REACH)
        return cls(ranks, costs, n_probes, reach._replace(limit=limit))

    def rough(self, recall: float) -> Reach:
        """Return a reach whose cells hold about this share of the neighbours."""
        if recall >= USUAL_RECALL:
            return self.reach
        limit = np.clip(np.quantile(self.costs, recall), _LEAST_REACH, self.reach.limit)
        ranked = min(2 * _centres_to_rank(self.ranks, recall), self.reach.ranked)
        return self.reach._replace(limit=float(limit), ranked=ranked)


def _centres_to_rank(ranks: Array, recall: float) -> int:
    """Round up, since whole vectors cost no more."""
    return WIDTH * int(_LOOK_AHEAD * np.quantile(ranks, recall) / WIDTH + 1)
