"""Each hard input, for every estimator and both searches, through `fit` and `transform`."""

import functools
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import ESTIMATORS, curved, run_python, same_bits, searching, vote
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.neighbors import kneighbors_graph

import unbend
from unbend.datasets import s_curve
from unbend.quality import scores, unrolled

X, NEW = np.split(s_curve(1200)[0], [1000])
CASES = {}


def case(function, *variants):
    for variant in variants or [()]:
        name = "-".join([function.__name__, *map(str, variant[:1])])
        CASES[name] = lambda make, variant=variant: function(make, *variant)


def cases(*variants):
    return lambda function: case(function, *variants)


def mapped(model, data, new=None):
    """Fit, and return the training rows' places followed by those of the new rows."""
    embedding = model.fit_transform(data)
    assert same_bits(model.transform(data), embedding)
    points = embedding if new is None else np.vstack([embedding, model.transform(new)])
    assert np.isfinite(points).all()
    return points


def trust_of(points):
    return scores(np.vstack([X, NEW]), points / np.abs(points).max())["trust"]


@functools.cache
def plain_trust(make):
    return trust_of(mapped(make(), X, NEW))


def assert_as_good_as_plain(make, points):
    """`points` are those of `X` and `NEW`, changed in some way."""
    assert trust_of(points) > plain_trust(make) - 0.005


def refused_by_sculpting(make, data, **parameters):
    if sculpts := make.args[0] is unbend.ManifoldSculpting:
        with pytest.raises(ValueError, match="ManifoldSculpting"):
            make(**parameters).fit(data)
    return sculpts


@cases((1,), (2,), (3,), (9,))
def few_rows(make, n):
    with pytest.warns(UserWarning, match="(n_neighbors|perplexity) is lowered"):
        points = mapped(model := make(), X[:n], NEW)
    assert len(np.unique(points[:n], axis=0)) == n
    assert (model.novelty(X[:20]) >= 0).all()


@case
def equal_rows(make):
    with pytest.warns(UserWarning, match="All 100 rows of X are equal"):
        assert not np.ptp(mapped(make(), np.full((100, 3), 7.0)), axis=0).any()


@case
def a_much_repeated_row(make):
    points = mapped(make(), np.vstack([np.repeat(X[:1], 500, axis=0), X]), NEW)
    assert (points[:500] == points[500]).all()
    assert_as_good_as_plain(make, points[500:])


@case
def tied_distances(make):
    grid = np.pad(np.indices((30, 30)).reshape(2, -1).T, ((0, 0), (0, 1)))
    between = grid[::7] + np.array([0.5, 0.5, 0])
    assert scores(np.vstack([grid, between]), mapped(make(), grid, between))["trust"] > 0.98


@cases(
    ("huge", lambda X: (X * 1e20).astype(np.float32)),
    ("tiny", lambda X: (X * 1e-25).astype(np.float32)),
    ("past float32", lambda X: X * 1e300),
    ("offset", lambda X: X + 1e8),
    ("constant columns", lambda X: np.pad(X, ((0, 0), (0, 3)), constant_values=1e9).astype("f4")),
)
def scale(make, _, change):
    assert_as_good_as_plain(make, mapped(make(), change(X), change(NEW)))


@case
def an_outlier(make):
    points = mapped(make(), np.vstack([[1e9, 1e9, 1e9], X]), NEW)
    assert np.abs(points).max() < 20 * points[1:].std()
    assert_as_good_as_plain(make, points[1:])


@cases((50,), (5000,))
def components(make, count):
    blobs, labels = make_blobs(count * 12, 8, centers=count, center_box=(-300, 300), random_state=0)
    model = make(n_neighbors=10, **({"perplexity": 3} if make.args[0] is unbend.TSNE else {}))
    if count > 50 and make.args[0] in (unbend.ExactUMAP, unbend.TSNE):
        model.set_params(**{"n_epochs" if hasattr(model, "n_epochs") else "max_iter": 40})
    points = mapped(model, blobs, blobs[:300] + 0.3)
    missed = 0 if model.nn_method == "exact" else 0.02  # a missed neighbour can join two
    assert (1 - missed) * count <= model.n_connected_components_ <= count
    assert np.abs(points).max() < 10 * points.std()
    assert vote(points, np.append(labels, labels[:300]), 5) > 0.97


@case
def an_isolated_jaccard_row(make):
    sets = np.pad(curved(300, 60) > 0.3, ((0, 1), (0, 1)))
    sets[-1, -1] = True
    if not refused_by_sculpting(make, sets, metric="jaccard"):
        points = mapped(make(metric="jaccard"), sets, ~sets[:9])
        assert np.abs(points).max() < 20 * points.std()


@cases(("NaN", np.nan), ("infinity", -np.inf))
def not_finite(make, name, value):
    bad = X.copy()
    bad[[41, 700], [2, 0]] = value
    for metric in "euclidean", "cosine":
        for call in make(metric=metric).fit, make(metric=metric).fit(X[:100]).transform:
            with pytest.raises(ValueError, match=f"{name} at row 41, column 2"):
                call(bad)


@case
def zero_rows_under_cosine(make):
    with pytest.warns(UserWarning, match="all-zero"):
        points = mapped(make(metric="cosine"), np.vstack([X, np.zeros((20, 3))]), np.zeros((1, 3)))
    assert (points[1000:] == points[-1]).all()


@cases(("euclidean",), ("cosine",))
def containers(make, metric):
    plain = load_digits().data[:230]
    np.save("X.npy", plain)

    def result(rows):
        return mapped(make(metric=metric), rows[:200], rows[200:])

    expected = result(plain)
    assert expected.dtype == (
        np.float32 if make.args[0] in (unbend.UMAP, unbend.TSNE) else np.float64
    )
    for same in (
        *(plain.astype(dtype) for dtype in (np.uint8, np.int64, np.float16, np.float32, ">f4")),
        np.asfortranarray(plain),
        np.repeat(plain, 2, axis=1)[:, ::2],
        np.load("X.npy", mmap_mode="r"),
        plain.tolist(),
    ):
        assert same_bits(result(same), expected)
    assert same_bits(result(plain > 8), result((plain > 8) * 1.0))


@case
def untidy_sparse(make):
    clean = sp.csr_matrix(curved(300, 30).clip(0))
    parts = sp.hstack([clean / 2, clean / 2, clean], format="csr")
    parts.data[parts.indices >= 60] = 0
    untidy = sp.csr_matrix((parts.data, parts.indices % 30, parts.indptr), clean.shape)
    before = pickle.dumps((untidy.data, untidy.indices))
    if not refused_by_sculpting(make, untidy):
        assert same_bits(*(mapped(make(), rows, rows * 2) for rows in (clean, untidy)))
    assert pickle.dumps((untidy.data, untidy.indices)) == before


@case
def the_caller_edits(make):
    mine, model = X.astype(np.float32), make()
    embedding = model.fit_transform(mine)
    assert same_bits(mine, X.astype(np.float32))
    before, fitted = model.transform(NEW), embedding.copy()
    mine[:], embedding[:] = 0, 0
    assert same_bits(model.transform(NEW), before)
    assert same_bits(model.embedding_, fitted)


@case
def a_failed_fit(make):
    model = make().fit(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((50, 7), np.nan))
    assert same_bits(model.transform(X), model.embedding_)


@case
def reordered_columns(make):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="Column 0 is 'c', but was 'a'"):
        make().fit(frame).transform(frame[["c", "b", "a"]])


@cases(
    ("negative", lambda D: -D),
    ("symmetric", lambda D: D + np.triu(D)),
    ("similarities", lambda D: np.exp(-D)),
)
def bad_precomputed(make, cause, change):
    with pytest.raises(ValueError, match=cause):
        make(metric="precomputed").fit(change(cdist(X[:200], X[:200])))


@case
def a_kneighbors_graph(make):
    graph = kneighbors_graph(X, 30, mode="distance")
    if not refused_by_sculpting(make, graph, metric="precomputed"):
        model = make(metric="precomputed").fit(graph)
        assert_as_good_as_plain(make, np.vstack([model.embedding_, model.transform(cdist(NEW, X))]))


@case
def alone_or_in_a_batch(make):
    model = make().fit(X)
    assert same_bits(
        np.vstack([model.transform([row]) for row in NEW[:20]]), model.transform(NEW)[:20]
    )


@case
def training_rows_again(make):
    model, rng = make().fit(X), np.random.default_rng(0)
    some, embedding = rng.permutation(len(X))[:300], model.embedding_
    assert same_bits(model.transform(X[some]), embedding[some])
    shifts = model.transform(X + rng.normal(0, 1e-3 * X.std(), X.shape)) - embedding
    gaps = KDTree(embedding).query(embedding, 2)[0][:, 1]
    assert np.median(np.linalg.norm(shifts, axis=1)) < np.median(gaps)


@case
def few_training_rows(make):
    iris, species = load_iris(return_X_y=True)
    old = np.arange(150) % 3 == 0
    points = np.split(mapped(make(), iris[old], iris[~old]), [50])
    spreads = [
        np.mean(
            [np.linalg.norm(Y[kinds == k] - Y[kinds == k].mean(0), axis=1).mean() for k in range(3)]
        )
        for Y, kinds in zip(points, (species[old], species[~old]), strict=True)
    ]
    assert 0.6 < spreads[1] / spreads[0] < 1.3


@case
def noise(make):
    model, far = make().fit(X), np.random.default_rng(0).normal(0, 1000, (50, 3))
    assert model.novelty(far).min() > 10 > model.novelty(NEW).max()
    assert np.abs(model.transform(far)).max() < 10 * np.abs(model.embedding_).max()


@case
def random_labels(make):
    """They may sort the training rows, but a new row must still land among rows like it."""
    model = make().fit(X, np.random.default_rng(0).integers(3, size=len(X)))
    nearest = cdist(model.transform(NEW), model.embedding_).argmin(axis=1)
    assert np.linalg.norm(NEW - X[nearest], axis=1).mean() < 0.6 * cdist(NEW, X).mean()


@case
def a_long_line(make):
    along = np.sort(np.random.default_rng(0).random(10_000))[:, None]
    points = mapped(make(), along * [1, 2, 3])
    assert unrolled(along, points) > 0.9  # an eigenmap bends it into a parabola
    near = KDTree(points).query(points, 10)[1]
    assert np.mean(np.abs(near - np.arange(10_000)[:, None]) > 100) < 0.002


@case
def threads_and_callers(make):
    rows = curved(5200, 12)
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(
            lambda n: mapped(make(n_jobs=n), rows[:5000], rows[5000:]), (1, 2, 7)
        )
    assert all(same_bits(first, other) for other in others)


@case
def a_fork_and_ctrl_c(make):
    code = """
import multiprocessing, os, pickle, signal, sys, threading, unbend
model, X = pickle.loads(bytes.fromhex(sys.argv[1])), unbend.datasets.swiss_roll(1500)[0]
def work(_):
    return model.fit(X[:1200]).transform(X).tobytes()
expected = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(work, range(2)) == [expected] * 2
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    while True:
        work(0)
except KeyboardInterrupt:
    assert model.transform(X).tobytes() == expected
"""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork and signals")
    run_python(code, pickle.dumps(make()).hex())


@functools.cache
def maker(estimator, nn_method):
    """Under the second search, the slow methods take fewer steps."""
    fewer = {unbend.ExactUMAP: {"n_epochs": 100}, unbend.TSNE: {"max_iter": 100}}
    steps = fewer.get(estimator, {}) if nn_method == "approximate" else {}
    return functools.partial(searching, estimator, nn_method, **steps)


@pytest.mark.filterwarnings("ignore:X has only 50 distinct rows, so perplexity")
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("name", CASES)
def test_a_hard_input_has_its_right_result(name, estimator, nn_method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CASES[name](maker(estimator, nn_method))
