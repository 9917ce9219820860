"""The Triton programs. None uses an atomic operation, and each writes only its own rows.

Positions are blocks of (rows, edges or pairs, components), with the components padded by zeros to
a power of two.
"""

import triton
import triton.language as tl

from unbend.backends.device.kernels import protocol
from unbend.backends.device.kernels.porting import ported
from unbend.backends.device.kernels.protocol import EdgeArrays, Motion, Pairs, Runs
from unbend.graph import fuzzy
from unbend.layout import curve, epoch, exact
from unbend.runtime.lanes import vector

TILE, RUN, WIDTH = map(tl.constexpr, (protocol.TILE, protocol.RUN, vector.WIDTH))
_LEAST_SIGMA, _MOST_SIGMA = map(tl.constexpr, (fuzzy.LEAST_SIGMA, fuzzy.MOST_SIGMA))
_BISECTIONS, _FAR = map(tl.constexpr, (fuzzy.BISECTIONS, float("inf")))
_LARGEST_HALF = tl.constexpr(60_000.0)
_membership, _bisect, _pair_terms = map(ported, (fuzzy.membership, fuzzy.bisect, curve.pair_terms))
_repelling_row, _adam_step = map(ported, (epoch.repelling_row, epoch.adam_step))
_edge_part = ported(exact.edge_part)


@triton.jit
def _offsets(
    table: tl.tensor,
    rows: tl.tensor,
    origin: tl.tensor,
    ks: tl.tensor,
    columns: tl.tensor,
    HALF: tl.constexpr,
) -> tl.tensor:
    """Load some columns of some rows, as offsets from an origin near them, which keeps digits."""
    real = ks < columns
    values = tl.load(table + rows[:, None] * columns + ks[None, :], real[None, :], 0.0)
    values -= tl.load(origin + ks, real, 0.0)[None, :]
    if HALF:
        values = tl.clamp(values, -_LARGEST_HALF, _LARGEST_HALF).to(tl.float16)
    return values


@triton.jit(do_not_specialize=["n"])
def scan(
    queries: tl.tensor,
    origins: tl.tensor,
    rows: tl.tensor,
    runs: Runs,
    listed: tl.tensor,
    scores: tl.tensor,
    n: tl.tensor,
    columns: tl.tensor,
    HALF: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Keep the two best rows of each lane in registers: no heap, and no branch.

    A tile's steps are dealt out to several programs, each with its own lanes.
    """
    tile, part, parts = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    own, lanes, ks = tile * TILE + tl.arange(0, TILE), tl.arange(0, RUN), tl.arange(0, DEPTH)
    origin, asking = origins + tile * columns, tl.minimum(own, n - 1)
    leading = _offsets(queries, asking, origin, ks, columns, HALF)
    best, best_rows = tl.full((TILE, RUN), _FAR, tl.float32), tl.zeros((TILE, RUN), tl.int32)
    second, second_rows = best, best_rows
    for step in range(tl.load(runs.begins + tile) + part, tl.load(runs.ends + tile), parts):
        first = tl.load(runs.firsts + step)
        places = (lanes - first) & (RUN - 1)  # a row's lane is its number, so short runs spread out
        real = places < tl.load(runs.counts + step)
        others = tl.where(real, first + places, 0)
        theirs = _offsets(rows, others, origin, ks, columns, HALF)
        norms = tl.sum(theirs.to(tl.float32) * theirs.to(tl.float32), 1)
        products = tl.dot(leading, tl.trans(theirs), input_precision="ieee")
        for column in range(DEPTH, columns, DEPTH):
            theirs = _offsets(rows, others, origin, column + ks, columns, HALF)
            ours = _offsets(queries, asking, origin, column + ks, columns, HALF)
            norms += tl.sum(theirs.to(tl.float32) * theirs.to(tl.float32), 1)
            products = tl.dot(ours, tl.trans(theirs), products, input_precision="ieee")
        score = tl.where(real, norms, _FAR)[None, :] - 2 * products
        numbers = others.to(tl.int32)[None, :]
        second_rows = tl.where(
            score < best, best_rows, tl.where(score < second, numbers, second_rows)
        )
        best_rows = tl.where(score < best, numbers, best_rows)
        second, best = tl.minimum(second, tl.maximum(best, score)), tl.minimum(best, score)
    at, live = (own[:, None] * parts + part) * (2 * RUN) + lanes[None, :], (own < n)[:, None]
    tl.store(listed + at, best_rows, live)
    tl.store(scores + at, best, live)
    tl.store(listed + at + RUN, second_rows, live)
    tl.store(scores + at + RUN, second, live)


@triton.jit(do_not_specialize=["n", "k"])
def weigh(
    gaps: tl.tensor,
    weights: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    target: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    at, live = rows // WIDTH * WIDTH * k + rows % WIDTH, rows < n
    low = tl.full((ROWS,), _LEAST_SIGMA, tl.float32)
    high = tl.full((ROWS,), _MOST_SIGMA, tl.float32)
    for _ in range(_BISECTIONS):
        total = tl.zeros((ROWS,), tl.float32)
        for slot in range(k):
            total += _membership(tl.load(gaps + at + slot * WIDTH, live, 0.0), low, high)
        low, high = _bisect(total, target, low, high)
    for slot in range(k):
        gap = tl.load(gaps + at + slot * WIDTH, live, 0.0)
        tl.store(weights + at + slot * WIDTH, _membership(gap, low, high), live)


@triton.jit(do_not_specialize=["n"])
def relax(
    starts: tl.tensor,
    targets: tl.tensor,
    lengths: tl.tensor,
    keys: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    ROWS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """One round of shortest paths. A key holds a path's length, and below that its source."""
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows = tl.minimum(places, n - 1)
    lo, hi, own = tl.load(starts + rows), tl.load(starts + rows + 1), tl.load(keys + rows)
    best = own[:, None] + tl.zeros((ROWS, SLOTS), tl.int64)
    for first in range(0, tl.max(hi - lo).to(tl.int32), SLOTS):
        at = lo[:, None] + first + tl.arange(0, SLOTS)[None, :]
        real = at < hi[:, None]
        key = tl.load(keys + tl.load(targets + at, real, 0))
        reach = (key >> 32).to(tl.int32).to(tl.float32, bitcast=True)
        through = (reach + tl.load(lengths + at, real, _FAR)).to(tl.int32, bitcast=True)
        best = tl.minimum(best, through.to(tl.int64) << 32 | key - (key >> 32 << 32))
    least = tl.min(best, 1)
    tl.store(out + rows, tl.where(least >> 32 < own >> 32, least, own), places < n)


@triton.jit
def _points(
    table: tl.tensor, rows: tl.tensor, COLUMNS: tl.constexpr, PADDED: tl.constexpr
) -> tl.tensor:
    axes = tl.arange(0, PADDED)[None, None, :]
    return tl.load(table + rows.to(tl.int64) * COLUMNS + axes, axes < COLUMNS, 0.0)


@triton.jit
def _linear(_: tl.tensor, offset: tl.tensor, weight: tl.tensor, total: tl.tensor) -> tl.tensor:
    return offset * weight + total


@triton.jit
def _pulls(
    edges: EdgeArrays,
    rows: tl.tensor,
    here: tl.tensor,
    reference: tl.tensor,
    pulling: tl.tuple,
    PULL: tl.constexpr,
    SLOTS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return the weighted sum of the pulls of some rows' edges, and the sum of the weights."""
    lo, hi = tl.load(edges.starts + rows), tl.load(edges.starts + rows + 1)
    pull = tl.zeros((here.shape[0], SLOTS, here.shape[2]), tl.float32)
    degree = tl.zeros((here.shape[0], SLOTS, 1), tl.float32)
    for first in range(0, tl.max(hi - lo).to(tl.int32), SLOTS):
        at = lo + first + tl.arange(0, SLOTS)[None, :, None]
        weights, targets = (
            tl.load(edges.weights + at, at < hi, 0.0),
            tl.load(edges.targets + at, at < hi, 0),
        )
        there = _points(reference, targets, COLUMNS, here.shape[2])
        pull, degree = PULL(pulling, there - here, weights, pull), degree + weights
    return tl.sum(pull, 1, keep_dims=True), tl.sum(degree, 1, keep_dims=True)


@triton.jit
def _store_points(
    table: tl.tensor, rows: tl.tensor, values: tl.tensor, live: tl.tensor, COLUMNS: tl.constexpr
) -> None:
    axes = tl.arange(0, values.shape[2])[None, None, :]
    tl.store(table + rows * COLUMNS + axes, values, live & (axes < COLUMNS))


@triton.jit(do_not_specialize=["n"])
def smooth(
    edges: EdgeArrays,
    points: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    ROWS: tl.constexpr,
    SLOTS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    places = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None, None]
    rows = tl.minimum(places, n - 1)
    here = _points(points, rows, COLUMNS, PADDED)
    pull, degree = _pulls(edges, rows, here, points, 0.0, _linear, SLOTS, COLUMNS)
    _store_points(out, rows, here + pull / (degree + 1), places < n, COLUMNS)


@triton.jit(do_not_specialize=["n", "n_stretches", "key", "sharing"])
def move(
    edges: EdgeArrays,
    moving: tl.tensor,
    reference: tl.tensor,
    out: tl.tensor,
    motion: Motion,
    pulling: tl.tuple,
    pushing: tl.tuple,
    n: tl.tensor,
    n_stretches: tl.tensor,
    key: tl.tensor,
    sharing: tl.tensor,
    pull_strength: tl.tensor,
    push_strength: tl.tensor,
    anchor: tl.tensor,
    rate: tl.tensor,
    PULL: tl.constexpr,
    PUSH: tl.constexpr,
    ROWS: tl.constexpr,
    SLOTS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    """A whole epoch: the pull, the push, the anchor and Adam's step."""
    places = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None, None]
    rows = tl.load(motion.order + tl.minimum(places, n - 1))
    slots = tl.arange(0, SLOTS)[None, :, None]
    here = _points(moving, rows, COLUMNS, PADDED)
    pull, degree = _pulls(edges, rows, here, reference, pulling, PULL, SLOTS, COLUMNS)
    push, draws = tl.zeros((ROWS, SLOTS, PADDED), tl.float32), places // WIDTH >> sharing
    for first in range(0, n_stretches, SLOTS):
        stretch = motion.stretches + 3 * tl.minimum(first + slots, n_stretches - 1)
        others = _repelling_row(
            tl.load(stretch), tl.load(stretch + 1), tl.load(stretch + 2), key, draws
        )
        more = PUSH(pushing, here - _points(reference, others, COLUMNS, PADDED), push)
        push = tl.where(first + slots < n_stretches, more, push)
    home, hold = _points(motion.homes, rows, COLUMNS, PADDED), tl.load(motion.holds + rows)
    by_degree = (home - here) * (hold * anchor) + tl.sum(push, 1, keep_dims=True) * push_strength
    total = by_degree * degree + pull * pull_strength
    mean, size = _points(motion.means, rows, COLUMNS, PADDED), tl.load(motion.sizes + rows)
    step, mean, size = _adam_step(total, mean, size, rate, COLUMNS)
    tl.debug_barrier()  # several threads may hold one row, and all must have read its state
    tl.store(motion.sizes + rows, size, places < n)
    _store_points(motion.means, rows, mean, places < n, COLUMNS)
    _store_points(out, rows, tl.where(hold < 0, home, here + step), places < n, COLUMNS)


@triton.jit(do_not_specialize=["n", "n_shifts"])
def differentiate(
    edges: EdgeArrays,
    order: tl.tensor,
    places: tl.tensor,
    points: tl.tensor,
    ring: tl.tensor,
    pairs: Pairs,
    losses: tl.tensor,
    gradient: tl.tensor,
    exact_curve: tl.tuple,
    n: tl.tensor,
    n_shifts: tl.tensor,
    ROWS: tl.constexpr,
    SLOTS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    """ExactUMAP's loss and its gradient, in float64."""
    own = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None, None]
    live, own, slots = own < n, tl.minimum(own, n - 1), tl.arange(0, SLOTS)[None, :, None]
    rows, here = tl.load(order + own), _points(ring, own, COLUMNS, PADDED)
    attraction, repulsion = tl.load(pairs.factors), tl.load(pairs.factors + 1)
    loss = tl.zeros((ROWS, SLOTS, 1), tl.float64)
    slope = tl.zeros((ROWS, SLOTS, PADDED), tl.float64)
    for first in range(0, n_shifts, SLOTS):
        shifts = tl.load(pairs.shifts + first + slots, first + slots < n_shifts, 0)
        ahead = _points(ring, (own + shifts) % n, COLUMNS, PADDED)
        behind = _points(ring, (own + n - shifts) % n, COLUMNS, PADDED)
        pushing, push = _pair_terms(exact_curve, here - ahead)
        _, back = _pair_terms(exact_curve, here - behind)
        factor = tl.where(shifts > 0, repulsion, 0.0)
        loss, slope = loss + pushing * factor, slope - (push + back) * factor
    lo, hi = tl.load(edges.starts + rows), tl.load(edges.starts + rows + 1)
    for first in range(0, tl.max(hi - lo).to(tl.int32), SLOTS):
        at = lo + first + slots
        weights = tl.load(edges.weights + at, at < hi, 0.0).to(tl.float64)
        targets = tl.load(edges.targets + at, at < hi, 0)
        hits = tl.load(pairs.hits + (tl.load(places + targets) + n - own) % n, weights > 0, 0.0)
        offset = here - _points(points, targets, COLUMNS, PADDED)
        more_loss, more_slope = _edge_part(
            exact_curve, offset, weights * attraction, hits * repulsion
        )
        loss, slope = loss + more_loss, slope + more_slope
    tl.store(losses + rows, tl.sum(loss, 1, keep_dims=True), live)
    _store_points(gradient, rows, tl.sum(slope, 1, keep_dims=True), live, COLUMNS)
