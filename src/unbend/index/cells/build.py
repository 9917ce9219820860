"""Builds a cell index, and searches it until a sample shows that the recall is high enough."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from unbend.data.measures import Squares
from unbend.data.repeats import inverse, reorder_on
from unbend.index.cells.effort import USUAL_RECALL, Efforts, Truth
from unbend.index.cells.index import CellIndex, by_cell, nearest_cells
from unbend.index.cells.partition import Ranking, cell_count, kmeans, ranked
from unbend.index.cells.sketch import LONGEST_SHORTLIST, Sketched, Sketcher
from unbend.index.descent import descent_work, linked, nn_descent
from unbend.index.exact import ExactIndex
from unbend.index.recall import TIE, first_good_enough
from unbend.index.scans.pairs import rerank
from unbend.runtime.arrays import Array
from unbend.runtime.lanes.top_k import unfilled_lists, unpack
from unbend.runtime.lanes.vector import WIDTH
from unbend.runtime.threads import Workers

_SHORTLIST_RECALL = 0.99  # of the true neighbours, which the sketches should keep
_MOST_SPARE = 100  # rows in a shortlist beyond twice those wanted: long lists need few
_SAMPLE_WORK, _SAMPLE_RANGE = 1e10, (256, 512)  # multiply-adds to spend on the truth; its rows

# Sketches are not trusted below this share of the least fidelity of nearly all of the sample.
_FAINT, _NEARLY_ALL = 0.8, 0.995

_ROUGH_RECALL = 0.75  # of the neighbours; from there, descent can usually reach the promise
_FURTHER = 1.2  # times the reach, with twice the cells, whenever the sample shows too little recall

_WORTHWHILE = 0.4  # of the recall that is missing; if a round gains less, scanning does better
# A single pair's distance costs about this many of a scan's, and as much as so many columns more.
_PAIR_COST, _PAIR_OVERHEAD = 4.5, 130
_USUAL_ROUNDS = 3  # of descent, which must cost less than the scanning that they spare


def _places_in(listed: Array, indices: Array) -> Array:
    """Return where each index stands in the same row of `listed`, or else that row's length."""
    length, offsets = listed.shape[1], np.arange(len(listed))[:, None] << 32
    keys = np.sort((offsets + listed) * length + np.arange(length), axis=None)
    wanted = (offsets + indices) * length
    places = keys.take(np.searchsorted(keys, wanted), mode="clip") - wanted
    return np.where(places < 0, length, np.minimum(places, length))


def _true_neighbors(
    rows: Array, sample: Array, listed: Array, covered: Array, k: int, workers: Workers
) -> tuple[Array, Array]:
    """Return the sample's nearest rows, from its long shortlists unless those prove to lack some.

    Sketches shorten distances, so a list holds every row within the distance that it `covered`.
    Of the rows whose neighbours lie beyond that, the most doubtful are searched exactly.
    """
    lists = unfilled_lists(len(sample), k)

    def measure(lo: int, hi: int) -> None:
        lists[lo:hi] = rerank(rows[sample[lo:hi]], listed[lo:hi], rows, k)

    workers.run(measure, len(sample), WIDTH)
    indices, true = unpack(lists, k)
    beyond = true[:, -1] - covered
    doubtful = np.argsort(-beyond / np.where(beyond > 0, true[:, -1], 1), kind="stable")[:WIDTH]
    if len(doubtful := doubtful[beyond[doubtful] > 0]):
        radii = (exact := ExactIndex(rows)).query(rows[sample[doubtful]], k, workers)[1][:, -1:]
        if np.mean(true[doubtful, 1:] <= radii * TIE) < _SHORTLIST_RECALL:
            return exact.query(rows[sample], k, workers)
    return indices, true


def _sketched(
    rows: Array, sample: Array, k: int, sketcher: Sketcher, workers: Workers
) -> tuple[Sketched, Truth] | None:
    """Return sketches and the sample's neighbours, if a short shortlist of sketches holds those.

    The nearest rows of a very long shortlist stand for the truth. If sketches misled, these would
    be strewn all along it. As many as lie in its second half are taken to lie beyond its end.
    """
    sketches = sketcher(rows, workers)
    longest = min(LONGEST_SHORTLIST * k, 2 * k + _MOST_SPARE, len(rows))
    listed, squared = ExactIndex(sketches).query(
        sketches[sample], min(2 * longest, len(rows)), workers
    )
    covered = squared[:, -1].astype(float) * sketcher.step**2
    indices, true = _true_neighbors(rows, sample, listed, covered, k, workers)
    places = _places_in(listed, indices[:, 1:])
    length = int(np.quantile(places, _SHORTLIST_RECALL, method="higher")) + 1
    if length > longest or not true[:, -1].all():
        return None
    radii, unseen = squared[:, k - 1 : k], float(np.mean(places >= longest))
    ratios = radii / true[:, -1:].astype(float) * sketcher.step**2
    fidelity, faint = float(np.median(ratios)), float(_FAINT * np.quantile(ratios, 1 - _NEARLY_ALL))
    truth = Truth(sample, indices[:, 1:], true[:, -1:] * TIE, radii, places < length, unseen)
    return Sketched(sketcher, sketches, max(1.0, length / k), fidelity, faint), truth


def _cut_into_cells(
    exact: ExactIndex,
    sketched: Sketched | None,
    truth: Truth,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[CellIndex, Array, Efforts]:
    """Sort the rows and sketches by cell, in place. Return their index, order and efforts."""
    rows, measure = exact.rows, exact.measure
    scanned = rows if sketched is None else sketched.sketches
    router = kmeans(scanned, cell_count(len(rows)), measure, rng, workers)
    cells, sample = nearest_cells(scanned, router, workers), scanned[truth.sample]
    order, starts = by_cell(cells, len(router.rows))

    def plan() -> Ranking:
        if sketched is not None:
            reorder_on(workers, sketched.sketches, order)
        return ranked(router, sample, cells[truth.indices], workers)

    _, ranking = workers.together(lambda: reorder_on(workers, rows, order), plan)
    efforts = Efforts.of(ranking, truth)
    index = CellIndex(
        rows, ranking.router, starts, efforts.n_probes, sketched, measure, efforts.reach
    )
    return index, order, efforts


def _attempts(
    index: CellIndex, efforts: Efforts, truth: Truth, k: int, workers: Workers
) -> Iterator[tuple[float, Callable[[], tuple[Array, Array]]]]:
    """Search with growing effort. Yield each shortfall, and the call that finishes those lists."""
    rows, scanned, found = index.rows, index.scanned, None
    # Where neighbours are strewn over many cells, descent finds the far ones more cheaply.
    pair_cost = _PAIR_COST + _PAIR_OVERHEAD / scanned.shape[1]
    probes_per_round = pair_cost * descent_work(k - 1) * index.n_cells / len(rows)
    rough = max(_ROUGH_RECALL, float(np.mean(efforts.ranks < probes_per_round)))
    spared = np.diff(np.quantile(efforts.ranks, [rough, max(rough, USUAL_RECALL)]))[0]
    descends = spared > _USUAL_ROUNDS * probes_per_round and isinstance(index.measure, Squares)
    reach = efforts.rough(rough) if descends else efforts.reach
    while True:
        trial = replace(index, reach=reach)
        lists, _ = found = trial.shortlists(scanned, k, workers, found)
        finish = functools.partial(trial.finish, rows, scanned, lists, k, workers)
        yield (missing := truth.missing_recall(trial, lists, workers)), finish
        links = None
        while descends:
            links = linked(lists, k - 1, links, workers)
            nn_descent(scanned, lists, index.shortlist_length(k), links, workers)
            before, missing = missing, truth.missing_recall(trial, lists, workers)
            descends = before - missing > _WORTHWHILE * before
            yield missing, finish
        if trial.n_probes == index.n_cells:
            yield 0, functools.partial(ExactIndex(rows, index.measure).query, rows, k, workers)
        if reach.limit < efforts.reach.limit:
            reach = efforts.rough(rough := (1 + rough) / 2)
        else:
            index, reach = index.widened(2), reach._replace(limit=_FURTHER * reach.limit)


def approximate_neighbors(
    exact: ExactIndex, k: int, rng: np.random.Generator, workers: Workers
) -> tuple[CellIndex, Array, tuple[Array, Array]]:
    """Sort the rows in place. Return their index, their order, and each one's `k` nearest."""
    rows, sketchable = exact.rows, isinstance(exact.measure, Squares)
    size = min(len(rows), int(np.clip(_SAMPLE_WORK / rows.size, *_SAMPLE_RANGE)))
    sample = rng.choice(len(rows), size, replace=False)
    sketchers = Sketcher.candidates(rows, rng, workers) if sketchable else ()
    found = next(
        filter(None, (_sketched(rows, sample, k, one, workers) for one in sketchers)), None
    )
    sketched, truth = found or (None, Truth.of(exact, sample, k, workers))
    index, order, efforts = _cut_into_cells(exact, sketched, truth, rng, workers)
    moved_to = inverse(order)
    truth = replace(truth, sample=moved_to[truth.sample], indices=moved_to[truth.indices])
    return index, order, first_good_enough(_attempts(index, efforts, truth, k, workers))()
