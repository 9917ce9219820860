"""Maps that live on: updates, aligned slices and compact models."""

import copy
import functools
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import mode

import unbend
from benchmarks.data import Setup
from benchmarks.harness import at_its_fastest, heading, isolated, row, timed

_NEIGHBORS, _SLICE_ROWS = 15, 8000
_LOAD = """
import sys, numpy, unbend
model = unbend.load(sys.argv[1])
model.transform(numpy.ones((1, model.n_features_in_)))
"""


def _shift(before: np.ndarray, after: np.ndarray) -> float:
    """Return the median distance between the same rows in two maps, in radii of the second."""
    return np.median(np.linalg.norm(after - before, axis=1)) / after.var(axis=0).sum() ** 0.5


def _recall(X: Any, points: np.ndarray, metric: str) -> float:
    return unbend.quality.scores(X, points, metric=metric)["recall"]


def _purity(points: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> float:
    near = KDTree(points).query(points[rows], _NEIGHBORS + 1)[1][:, 1:]
    return np.mean(labels[near] == labels[rows, None])


def _update(setup: Setup, name: str) -> list[str]:
    """Hold back three classes, or one of few, that add about a tenth to the rest."""
    data = setup.load(name)
    labels = np.unique(data.labels, return_inverse=True)[1]
    sizes = np.bincount(labels)
    count = 3 if len(sizes) > 30 else 1
    is_new = np.isin(labels, np.argsort(np.abs(sizes - len(labels) / 11 / count))[:count])
    order, n = np.argsort(is_new, kind="stable"), np.count_nonzero(~is_new)
    X = data.X[order]
    labels = labels[order]
    make = functools.partial(unbend.UMAP, metric=data.metric)
    copy.copy(model := make().fit(X[:n])).update(X[n:])
    seconds, grown = timed(lambda: copy.copy(model).update(X[n:]).embedding_, repeats=7)
    whole, refit = timed(make().fit_transform, X, repeats=7)
    ours, theirs = (_purity(points, labels, np.arange(n, len(X))) for points in (grown, refit))

    first, *parts = np.split(
        np.random.default_rng(0).permutation(X),
        np.geomspace(len(X) / 2, len(X), 21)[:-1].astype(int),
    )
    often = functools.reduce(unbend.UMAP.update, parts, make().fit(first)).embedding_
    shuffled = np.vstack([first, *parts])  # in one order, so that both scores sample the same rows
    recall = _recall(shuffled, often, data.metric)
    recall /= _recall(shuffled, make().fit_transform(shuffled), data.metric)
    figures = _shift(model.embedding_, grown[:n]), ours / theirs, seconds, seconds / whole, recall
    return [f"{n:,} + {len(X) - n:,}", *(f"{figure:.3f}" for figure in figures)]


def _aligned(tool: str, setup: Setup, name: str) -> list[float]:
    data, half = setup.load(name), _SLICE_ROWS // 2
    X = np.random.default_rng(0).permutation(data.X)
    slices = [X[first : first + _SLICE_ROWS] for first in range(0, 5 * half, half)]
    relations = [{row + half: row for row in range(half)}] * 4
    if tool == "unbend":
        model = unbend.AlignedUMAP(metric=data.metric)
    else:
        from umap import AlignedUMAP

        model = AlignedUMAP(metric=data.metric, compatibility_layout=False)
    copy.deepcopy(model).fit(slices[:2], relations=relations[:1])
    seconds, maps = timed(functools.partial(model.fit_transform, slices, relations=relations))
    free = (unbend.UMAP(metric=data.metric).fit_transform(one) for one in slices)
    ours, theirs = (sum(map(_recall, slices, some, [data.metric] * 5)) for some in (maps, free))
    return [seconds, max(_shift(a[half:], b[:half]) for a, b in pairwise(maps)), ours / theirs]


def _process_seconds(*arguments: Any) -> float:
    return timed(
        functools.partial(subprocess.run, [sys.executable, "-c", *arguments], check=True),
        repeats=15,
    )[0]


def _compact(setup: Setup, name: str) -> list[str]:
    import onnxruntime

    data = setup.load(name)
    order = np.random.default_rng(0).permutation(len(data.X))
    labels = np.unique(data.labels, return_inverse=True)[1]
    old, new = np.split(order, [len(order) * 6 // 7])
    (model := unbend.UMAP(metric=data.metric)).fit(data.X[old]).compact()
    fitting = timed(model.fit, data.X[old], repeats=3)[0]
    training, small = timed(model.compact, repeats=3)
    seconds, points = timed(small.transform, data.X[new])
    tree = KDTree(model.embedding_)
    voters = (tree.query(some, _NEIGHBORS)[1] for some in (model.transform(data.X[new]), points))
    votes = [np.mean(mode(labels[old][near], axis=1).mode == labels[new]) for near in voters]
    with tempfile.TemporaryDirectory() as folder:
        small.save(path := Path(folder, "small.unbend"))
        small.to_onnx(exported := Path(folder, "small.onnx"))
        session = onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"])
        theirs = session.run(["positions"], {"rows": data.X[new].astype(float)})[0]
        size = path.stat().st_size / 1e6
        start = _process_seconds(_LOAD, path) / _process_seconds("import numpy")
    times = f"{training / fitting:.1f}", f"{1e6 * seconds / len(new):.0f}", f"{start:.2f}"
    return [
        f"{size:.2f}",
        *(f"{vote:.3f}" for vote in votes),
        *times,
        f"{np.abs(theirs - points).max():.0e}",
    ]


def run(setup: Setup) -> None:
    columns = (
        "old rows move",
        "purity, of a refit's",
        "seconds",
        "of a refit's time",
        "recall after twenty updates",
    )
    heading("Adding classes that the map has not seen", "data", "rows", *columns)
    for name in "sentences", "mnist-50":
        row([name, *isolated(_update, setup, name)])
    heading(
        "Five aligned slices",
        "data",
        "tool",
        "seconds",
        "shared rows move",
        "recall, of free maps'",
    )
    for name in "sentences", "mnist-50":
        for tool in "unbend", "peer":
            row(
                [
                    name,
                    tool,
                    *(f"{figure:.3f}" for figure in at_its_fastest(_aligned, tool, setup, name)),
                ]
            )
    columns = (
        "training, in fits",
        "µs a row",
        "a new process, in imports of NumPy",
        "onnxruntime differs by",
    )
    heading("Compact models", "data", "MB", "vote, full", "vote, compact", *columns)
    for name in "fashion-50", "mnist-50", "sentences":
        row([name, *isolated(_compact, setup, name)])
