"""Finds every row's neighbours on a cluster. This process sees only a sample, and the lists."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import Any, cast

import dask
import numpy as np
from distributed import wait

from unbend.backends.choose import is_available, start_backend
from unbend.dask.arrays import blocks_of, gathered
from unbend.data.repeats import inverse
from unbend.data.space import DenseSpace
from unbend.index.cells.first_pass import BlockSummary, FirstPass
from unbend.index.cells.index import by_cell, nearest_cells
from unbend.index.cells.partition import cell_count, enough, kmeans, probe_count, ranked
from unbend.index.cells.shards import Piece, ShardPlan, assembled, shards_of_cells
from unbend.index.exact import ExactIndex
from unbend.index.recall import TIE, first_good_enough, shortfall
from unbend.index.rows import IndexedRows, NeighborLists
from unbend.index.search import lists_of
from unbend.linalg.pca import principal_axes
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.top_k import NO_ROW, renumbered, unpack
from unbend.stages.run import Run

_CHECKS = 768  # rows whose true neighbours are found in every block
_SOME = 5000  # rows that give the projection's axes, and show how many guests each shard will have
_UNCLEAR = 0.3  # of the usual gap between centres
_MOST_UNCLEAR = 2048  # rows, which cost a scan each
_AXES_ITERATIONS = 4
_PATIENCE, _MOST_STALLS = 5, 12  # seconds between looks at the workers; looks before giving up
_WAYS = 6  # in a round of the shuffle; with more, pieces get so small that they fragment memory


def _shared(value: Any) -> Any:
    """Make one task of a value that many tasks need."""
    return dask.delayed(lambda box: box[0])(dask.delayed([value], traverse=False))


def _results(client: Any, tasks: list[Any]) -> Iterator[tuple[int, Any]]:
    """Yield each task's number and result as it comes, and let the cluster forget it."""
    pending, stalls = {future: i for i, future in enumerate(client.compute(tasks))}, 0
    while pending:
        try:
            done, stalls = wait(list(pending), _PATIENCE, "FIRST_COMPLETED").done, 0
        except TimeoutError:
            done, stalls = set(), stalls + 1 if client.run_on_scheduler(_all_paused) else 0
        if stalls >= _MOST_STALLS:  # Dask itself would wait for ever
            raise MemoryError("Every worker has paused for lack of memory. Raise their limits.")
        while done:
            future = done.pop()
            yield pending.pop(future), future.result()


def _all_paused(dask_scheduler: Any) -> bool:
    return bool(dask_scheduler.workers) and not dask_scheduler.running


def _first_pass(client: Any, array: Any, first_pass: FirstPass) -> BlockSummary:
    shared = _shared(first_pass)
    tasks = [
        dask.delayed(FirstPass.summarise)(shared, block, lo) for block, lo, _ in blocks_of(array)
    ]
    parts = dict(_results(client, tasks))
    *by_row, nearest = zip(*(parts[i] for i in range(len(tasks))), strict=True)
    return BlockSummary(*map(np.concatenate, by_row), np.hstack(nearest))  # type: ignore[call-arg]


def _least_distinct(keys: Array, k: int) -> Array:
    keys = np.sort(keys, axis=1)
    keys[:, 1:][keys[:, 1:] == keys[:, :-1]] = NO_ROW
    return np.sort(keys, axis=1)[:, :k].copy()


@dataclass(frozen=True)
class _Shuffle:
    """Sends rows to their shards in rounds, so that no task holds much more than a block."""

    plan: ShardPlan
    shared: Any
    sample: Piece  # shows how many rows each way takes
    blocks: float  # in the whole data

    def parties(self, pieces: list[Any], shards: range, as_guests: bool) -> list[list[Any]]:
        """Group pieces into blocks. They are taken in turn, in case the data is sorted."""
        share = self.plan.bound_for(self.sample, shards, as_guests).mean()
        count = min(len(pieces), int(share * self.blocks) + 1)
        return [pieces[party::count] for party in range(count)]

    def send(self, parties: list[list[Any]], shards: range, as_guests: bool) -> Iterator[list[Any]]:
        """Yield the pieces that arrive at each shard."""
        cuts = np.linspace(shards.start, shards.stop, min(len(shards), _WAYS) + 1).astype(int)
        shares, deal = list(starmap(range, pairwise(cuts))), dask.delayed(ShardPlan.deal)
        dealt = [deal(self.shared, shares, as_guests, *party) for party in parties]
        for way, share in enumerate(shares):
            pieces = [hand[way] for hand in dealt]
            if len(share) == 1:
                yield pieces
            else:
                yield from self.send(self.parties(pieces, share, as_guests), share, as_guests)


def _answer(plan: ShardPlan, device: str, home: Piece, *pieces: Piece) -> tuple[Array, Array]:
    """Return the numbers of the pieces' rows, and the keys of their nearest in this shard."""
    queries = assembled(*pieces)
    if not len(home.rows):
        return queries.numbers, np.full((len(queries.rows), plan.k), NO_ROW)
    with start_backend(device if is_available(device) else "cpu", 1) as backend:
        keys = backend.scan_cells(plan.index_of(home), queries.probes, queries.rows, plan.k)
    return queries.numbers, renumbered(keys, home.numbers)


def _answers(
    array: Any, plan: ShardPlan, numbers: Array, sample: Piece, block_rows: int, device: str
) -> list[Any]:
    columns, shared, shards = array.shape[1], _shared(plan), range(plan.n_shards)
    block_rows = max(1, block_rows * columns // (columns + plan.n_probes))  # with their probes
    shuffle = _Shuffle(plan, shared, sample, len(numbers) / block_rows)
    admit, answer, assemble = map(dask.delayed, (ShardPlan.admit, _answer, assembled))
    blocks = blocks_of(array.rechunk({0: block_rows}))
    parties = [[admit(shared, block, numbers[lo:hi])] for block, lo, hi in blocks]
    tasks, arrivals = [], (shuffle.send(parties, shards, as_guests) for as_guests in (False, True))
    for shard, residents, guests in zip(shards, *arrivals, strict=True):
        home = assemble(*residents)
        queries = [home], *shuffle.parties(guests, range(shard, shard + 1), True)
        tasks += [answer(shared, device, home, *party) for party in queries]
    return tasks


def _merged(client: Any, tasks: list[Any], n: int, k: int) -> Array:
    """Merge the answers as they come. Keys sort the same way whatever the order."""
    keys = np.full((n, k), NO_ROW)
    for _, (queries, found) in _results(client, tasks):
        keys[queries] = np.sort(np.hstack([keys[queries], found]), axis=1)[:, :k]
    return keys


def _ill_served(indices: Array, squared: Array, gaps: Array) -> Array:
    """Return the rows that must meet every row, since their nearest cells cannot be trusted.

    Those cells were tiny, or hardly nearer than others, as in a rare group without a centre.
    """
    clarity = gaps / squared[:, -1].clip(np.finfo(np.float32).tiny).astype(float)
    unclear = np.flatnonzero(clarity < _UNCLEAR * np.median(clarity))
    unclear = unclear[np.argsort(clarity[unclear], kind="stable")[:_MOST_UNCLEAR]]
    return np.union1d(unclear, np.flatnonzero(indices[:, -1] < 0))


def search_cluster(
    client: Any, array: Any, held: IndexedRows, k: int, n_axes: int, block_rows: int, run: Run
) -> tuple[IndexedRows, NeighborLists, Array]:
    """Return the distinct rows' projections, `k - 1` nearest others and hashes, given a sample."""
    space, sample, rng, workers = (
        cast(DenseSpace, held.space),
        held.index.rows,
        run.rng,
        run.workers,
    )
    router = kmeans(sample, min(len(sample), cell_count(len(array))), space.measure, rng, workers)
    some = sample[rng.permutation(len(sample))[:_SOME]]
    axes = principal_axes(some, n_axes, _AXES_ITERATIONS, rng)[0]
    checks, blocks = some[:_CHECKS].copy(), array.rechunk({0: block_rows})
    with warnings.catch_warnings():
        # Dask advises to scatter the data, but that would die with a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        first_pass = FirstPass(space, router, axes, checks, k)
        summary = _first_pass(client, blocks, first_pass)

        hashes, firsts, places = np.unique(summary.hashes, return_index=True, return_inverse=True)
        order, starts = by_cell(summary.cells[firsts], len(router.rows))
        hashes, firsts, k = hashes[order], firsts[order], min(k, len(order))
        numbers = np.full(len(places), -1, np.int32)
        numbers[firsts] = np.arange(len(firsts))
        places = inverse(order)[places]
        data = IndexedRows(space, ExactIndex(summary.projection[firsts]), places)

        truth, radii = unpack(_least_distinct(renumbered(summary.nearest, places), k), k)
        router, ranks, _ = ranked(router, checks, summary.cells[firsts[truth]], workers)
        n_probes = probe_count(enough(ranks, True, router), router)
        shards = shards_of_cells(router.rows, np.diff(starts), block_rows)

        def attempts(plan: ShardPlan) -> Iterator[tuple[float, tuple[Array, Array]]]:
            while True:
                homes = starts[nearest_cells(some, plan.router, workers)].clip(max=len(data) - 1)
                tasks = _answers(
                    array, plan, numbers, plan.routed(homes, some), block_rows, run.device
                )
                indices, squared = unpack(_merged(client, tasks, len(data), k), k)
                hits = squared[truth[:, 0], 1:] <= radii[:, -1:] * TIE
                is_exact = k == 1 or plan.n_probes == len(shards)
                yield 0 if is_exact else shortfall(hits), (indices, squared)
                n_probes = min(2 * plan.n_probes, len(shards))
                plan = replace(plan, router=plan.router.widened(2), n_probes=n_probes)

        first = ShardPlan(space, router, n_probes, starts, shards, k)
        indices, squared = first_good_enough(attempts(first))
        short = np.sort(firsts[_ill_served(indices, squared, summary.gaps[firsts])])
        for lo in range(0, len(short), block_rows):
            rows = space.rows(gathered(array, some := short[lo : lo + block_rows]), workers)
            nearest = _first_pass(client, blocks, replace(first_pass, checks=rows)).nearest
            found = unpack(_least_distinct(renumbered(nearest, places), k), k)
            indices[places[some]], squared[places[some]] = found
    return data, lists_of(data, indices, squared), hashes
