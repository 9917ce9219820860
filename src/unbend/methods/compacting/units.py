"""From a fitted map to its compact model."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from unbend.compact.model import MOST_FEATURES, CompactMap
from unbend.compact.network import Network
from unbend.compact.steps import Step, quantised
from unbend.graph.fuzzy import Fuzzy
from unbend.index.storing import store_rows
from unbend.linalg.aggregate import aggregate
from unbend.methods.compacting.features import (
    coordinates,
    leading_steps,
    scale_step,
    telling_columns,
)
from unbend.model.fitted import FittedMap
from unbend.model.novelty import ORDINARY
from unbend.runtime.arrays import Array
from unbend.stages.run import Run

FEWEST_ROWS = 50
_MOST_COLUMNS, _MOST_VALUES, _BLOCK = 4096, 1 << 27, 2000  # that it learns from; rows at once
_HELD_OUT, _HELD_OUT_ROWS = 0.03, (100, 2000)
_BYTES, _UNITS = 1_700_000, (2500, 10_000)  # of the means by default; limits on their number
_LEAST_MEMBERS, _USUAL_MEMBERS = 5, 10  # rows in a mean; with fewer it would nearly give one away
_NEIGHBORS = 14
_TIE, _REGION = 1.5, 2.5  # in the map, in its usual edges: rows of one unit; units of one region
_FIRM = 0.02  # the least weight by which a row joins a unit
_BLUR = 0.03  # of the squared width of a unit; bytes may blur its mean by this much
_LARGEST_FEATURE = 1e3  # deviations; a wider mean would leave the others no digits


def _standardised(fitted: FittedMap, rows: Array, columns: Array) -> tuple[Array, Step]:
    """Return the features of some indexed rows, and the step that centres and scales them."""
    space, stored = fitted.data.space, fitted.data.index.rows
    sample = coordinates(space, stored[rows[:_BLOCK]], columns)
    centre = np.mean(np.quantile(sample, [0.25, 0.75], axis=0), axis=0)
    deviation = (
        float(np.quantile(np.hypot.reduce(sample - centre, axis=1), 0.75) / len(columns) ** 0.5)
        or 1.0
    )
    features = np.empty((len(rows), len(columns)), np.float32)
    for lo in range(0, len(rows), _BLOCK):
        some = (coordinates(space, stored[rows[lo : lo + _BLOCK]], columns) - centre) / deviation
        features[lo : lo + _BLOCK] = some.clip(-_LARGEST_FEATURE, _LARGEST_FEATURE)
    return features, scale_step(centre, 1 / deviation)


def _members(features: Array, points: Array, most: int, run: Run) -> tuple[sp.csr_array, float]:
    """Group rows that are neighbours in both data and map. Return their shares, and an edge."""
    data = store_rows(features, "euclidean", None, _NEIGHBORS, run.workers)
    data, lists = run.backend.search(data, _NEIGHBORS, "auto", run.rng)
    graph, points = Fuzzy().graph(lists, run.workers), points[data.firsts]
    squared = np.square(
        np.repeat(points, np.diff(graph.starts), axis=0) - points[graph.targets]
    ).sum(axis=1)
    edge = float(np.sqrt(np.quantile(squared[squared > 0], 0.25))) if squared.any() else 1.0
    weights = graph.weights / (1 + squared / (_TIE * edge) ** 2) ** 2
    groups, _ = aggregate(graph.starts, graph.targets, weights.astype(np.float32))
    # The rows of a group that is too small join that of their strongest edge.
    is_large = np.bincount(groups)[groups] >= _LEAST_MEMBERS
    if is_large.any() and len(weights):
        ties = graph.matrix(weights * is_large[graph.targets]).copy()
        is_tied = ties.max(axis=1).toarray().ravel() > _FIRM
        groups = np.where(~is_large & is_tied, groups[np.ravel(ties.argmax(axis=1))], groups)
    groups = groups if is_large.any() else np.zeros_like(groups)
    sizes = np.bincount(groups)
    shares = sp.csr_array(
        (np.float32(1 / sizes[groups]), (groups, data.firsts)), (len(sizes), len(features))
    )
    largest = np.argsort(-sizes, kind="stable")[:most]
    return shares[np.sort(largest[sizes[largest] >= min(_LEAST_MEMBERS, int(sizes.max()))])], edge


def _network(features: Array, points: Array, most: int, run: Run) -> Network:
    shares, edge = _members(features, points, most, run)
    means = shares @ features
    widths = shares @ np.square(features).sum(axis=1, dtype=float) - np.square(means).sum(
        axis=1, dtype=float
    )
    usual = max(float(np.median(widths)), 1e-12)
    whole, steps = quantised(means, np.int8)
    if np.square(steps).sum() / 12 > _BLUR * usual or means.size <= _BYTES / 2:
        whole, steps = quantised(means)
    # A dense unit has a finer scale, so that a diffuse region hides no stray beside it.
    limits = np.sqrt(widths.clip(usual / 100, usual) * usual).astype(np.float32)
    return Network(
        whole.T.copy(), steps, (shares @ points).astype(np.float32), _REGION * edge, limits
    )


def compact(fitted: FittedMap, max_units: int | None, run: Run) -> CompactMap:
    fitted.check_has_rows()
    data, steps = fitted.data, leading_steps(fitted)
    if len(data) < FEWEST_ROWS or fitted.n_features > MOST_FEATURES:
        raise ValueError(
            f"A compact model needs at least {FEWEST_ROWS} distinct rows and at most "
            f"{MOST_FEATURES:,} columns, but the map has {len(data):,} and {fitted.n_features:,}."
        )
    columns = telling_columns(data.space, data.index.rows, _MOST_COLUMNS)
    most = max_units or int(np.clip(_BYTES // len(columns), *_UNITS))
    n_out = int(
        np.clip(_HELD_OUT * len(data), min(len(data) // 5, _HELD_OUT_ROWS[0]), _HELD_OUT_ROWS[1])
    )
    rows = run.rng.permutation(len(data))[
        : n_out + min(_USUAL_MEMBERS * most, _MOST_VALUES // len(columns))
    ]
    features, scale = _standardised(fitted, rows, columns)
    points = fitted.points[rows].astype(float)
    steps += [Step("columns", (columns,))] * (len(columns) < data.space.n_features) + [scale]
    network = _network(features[n_out:], points[n_out:], most, run)

    placed, scores = network(features[:n_out].astype(float), gaps=False)
    # A few bad rows among the held-out ones would set the tail, so that of the others caps it.
    seen = network(features[n_out : n_out + _BLOCK].astype(float), gaps=False)[1]
    cap = np.quantile(seen, ORDINARY, method="lower") * np.median(scores) / (np.median(seen) or 1)
    threshold = min(np.quantile(scores, ORDINARY, method="weibull"), cap)
    limits = network.limits * max(threshold**2, 1e-9)
    offsets = np.linalg.norm(placed - points[:n_out], axis=1) / (
        np.sqrt(points.var(axis=0).sum()) or 1
    )
    agreement = {
        "median_offset": float(np.median(offsets)),
        "within_a_tenth": float(np.mean(offsets <= 0.1)),
        "n_rows": n_out,
    }
    columns_known = (
        fitted.n_features,
        fitted.feature_names,
        getattr(fitted.preparation, "levels", {}),
    )
    return CompactMap(
        *columns_known, agreement, steps, replace(network, limits=limits.astype(np.float32))
    )
