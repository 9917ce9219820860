import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import curved, same_bits, with_a_rare_group
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import check_estimator

import unbend
from unbend.data.measures import SQUARES
from unbend.index.cells import build as approximate
from unbend.index.cells.partition import kmeans
from unbend.index.exact import ExactIndex, scan_all
from unbend.index.sparse import postings
from unbend.runtime.lanes.top_k import unpack
from unbend.runtime.threads import start_workers


def recall(X, found, rows, metric="euclidean"):
    true = cdist(X[rows], X, metric)
    radii = np.sort(true, axis=1)[:, [found.indices.shape[1] - 1]]
    return np.mean(np.take_along_axis(true, found.indices[rows], 1)[:, 1:] <= radii * (1 + 1e-5))


def assert_well_formed(X, found, metric="euclidean", rows=slice(None)):
    assert (found.indices[:, 0] == np.arange(len(X))).all()
    assert (np.diff(np.sort(found.indices)) > 0).all()
    assert (np.diff(found.distances) >= 0).all()
    true = np.take_along_axis(cdist(X[rows], X, metric), found.indices[rows], 1)
    np.testing.assert_allclose(found.distances[rows], true, rtol=1e-4, atol=1e-6)


@given(
    n=st.integers(1, 300),
    columns=st.integers(1, 70),
    k=st.integers(1, 40),
    levels=st.sampled_from([2, 5, 10**6]),
    method=st.sampled_from(["kd_tree", "brute_force"]),
)
def test_exact_search_agrees_with_scipy(n, columns, k, levels, method):
    X = np.random.default_rng(n).integers(levels, size=(n, columns)) / levels
    found = unbend.nearest_neighbors(X, min(k, n), nn_method=method)
    assert_well_formed(X, found)
    np.testing.assert_allclose(found.distances, np.sort(cdist(X, X))[:, :k], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("k", [3, 70, 4000])
def test_a_few_queries_that_share_out_the_rows_agree_with_scipy(k):
    X = np.random.default_rng(0).integers(3, size=(6000, 300)).astype(np.float32)  # with ties
    with start_workers(3) as workers:
        indices, squared = ExactIndex(X).query(X[:5], k, workers)
    true = cdist(X[:5], X, "sqeuclidean")
    np.testing.assert_array_equal(indices, np.argsort(true, axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(squared, np.sort(true)[:, :k])


def test_cells_that_follow_each_other_lie_near_each_other(workers):
    X = curved(8000, 6).astype(np.float32)
    centres = kmeans(X, 200, SQUARES, np.random.default_rng(0), workers).rows
    assert len(np.unique(centres, axis=0)) == 200
    steps = np.linalg.norm(np.diff(centres, axis=0), axis=1)
    assert np.median(steps) < 0.4 * np.median(cdist(centres, centres))


@given(n=st.integers(1, 400), columns=st.sampled_from([1, 7, 33, 97, 200]), k=st.integers(1, 40))
def test_approximate_search_is_well_formed_at_any_size(n, columns, k):
    X = curved(n, columns)
    assert_well_formed(X, unbend.nearest_neighbors(X, min(k, n), nn_method="approximate"))


def test_cosine_agrees_with_scipy_at_any_row_scale():
    X = curved(500, 20).astype(float)
    scales = 10.0 ** np.random.default_rng(0).uniform(-250, 250, (500, 1))
    found = unbend.nearest_neighbors(X * scales, 10, metric="cosine")
    np.testing.assert_allclose(found.distances, np.sort(cdist(X, X, "cosine"))[:, :10], atol=1e-6)


def test_zero_rows_are_equal_and_at_cosine_distance_one():
    X = np.array([[1, 0], [0, 0], [1, 1], [0, 0]])
    with pytest.warns(UserWarning, match="2 all-zero row.*row 1"):
        found = unbend.nearest_neighbors(X, 4, metric="cosine")
    np.testing.assert_allclose(found.distances[1], [0, 0, 1, 1], atol=1e-6)


def far_tight_clusters():
    rng = np.random.default_rng(0)
    return np.repeat(rng.normal(0, 300, (40, 200)), 200, axis=0) + rng.normal(size=(8000, 200))


HARD = {
    "narrow": lambda: curved(12_000, 30),
    "projected": lambda: curved(8000, 400),
    "needs descent": lambda: curved(12_000, 130, latent=16, noise=0.3),
    "no structure": lambda: np.random.default_rng(0).normal(size=(6000, 100)),
    "ties": lambda: np.random.default_rng(0).integers(2, size=(6000, 24)),
    "sketches are blind": far_tight_clusters,
}


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("k", [15, 50])
def test_approximate_search_keeps_its_promise(kind, k):
    X = HARD[kind]()
    found = unbend.nearest_neighbors(X, k, nn_method="approximate")
    assert recall(X, found, slice(None, None, 10)) >= 0.95
    assert_well_formed(X, found, rows=slice(None, None, 40))


@pytest.mark.parametrize(("spread", "offset"), [(1e-3, 0), (1, 50)], ids=["tight", "remote"])
def test_a_rare_group_that_sketches_blur_still_gets_its_neighbours(spread, offset):
    X = curved(30_000, 128, latent=3)
    X[:150] = curved(150, 128, seed=1) * spread + X[200] + offset
    found = unbend.nearest_neighbors(X, nn_method="approximate")
    assert recall(X, found, slice(150)) >= 0.95


@pytest.mark.parametrize(
    ("method", "columns"),
    [("kd_tree", 4), ("brute_force", 40), ("approximate", 40), ("approximate", 300)],
)
def test_queries_find_neighbours_whatever_their_batch(method, columns):
    X, new = np.split(curved(5400, columns), [5000])
    index = unbend.nearest_neighbors(X, nn_method=method)
    found = index.query(new)
    true = np.sort(cdist(new, X))[:, 14:15]
    assert np.mean(found.distances <= true * 1.0001) >= (0.95 if method == "approximate" else 1)
    for row in 0, 17, 399:
        alone = index.query(new[[row]], n_jobs=1)
        assert same_bits(alone.indices[0], found.indices[row])
        assert same_bits(alone.distances[0], found.distances[row])


def test_bad_requests_are_named():
    X = curved(10, 3)
    with pytest.warns(UserWarning, match="using 10"):
        found = unbend.nearest_neighbors(X, 15)
    with pytest.raises(ValueError, match="2 columns"):
        found.query(X[:, :2])
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.raises(ValueError, match=r"columns \['c', 'b', 'a'\]"):
        unbend.nearest_neighbors(frame, 3).query(frame[["c", "b", "a"]])
    with pytest.raises(ValueError, match="from 1 to 10"):
        found.query(X, 11)
    with pytest.raises(ValueError, match="metric must be"):
        unbend.nearest_neighbors(X, 3, metric="taxi")


def test_a_query_for_many_more_neighbours_keeps_the_recall():
    X, new = np.split(curved(8200, 30, latent=8), [8000])
    found = unbend.nearest_neighbors(X, 5, nn_method="approximate").query(new, 100)
    assert np.mean(found.distances <= KDTree(X).query(new, 100)[0][:, -1:] * 1.0001) > 0.95


def test_a_curve_is_not_cut_at_the_borders_of_cells():
    along = np.random.default_rng(0).random((100_000, 1))
    X = np.hstack([f(3 * along * np.arange(1, 9)) for f in (np.cos, np.sin)])
    assert unbend.UMAP(n_epochs=0, nn_method="approximate").fit(X).n_connected_components_ == 1


@pytest.mark.parametrize("latent", [40, 100])
def test_descent_and_further_scans_reach_the_promise_without_repeats(latent, monkeypatch):
    monkeypatch.setattr(approximate, "_USUAL_ROUNDS", 0)
    monkeypatch.setattr(approximate, "_PAIR_COST", 0)
    monkeypatch.setattr(approximate, "_PAIR_OVERHEAD", 0)
    monkeypatch.setattr(approximate, "nn_descent", spy := mock.Mock(wraps=approximate.nn_descent))
    X = curved(6000, 100, latent=latent, noise=0.1)
    found, alone = (unbend.nearest_neighbors(X, nn_method="approximate", n_jobs=n) for n in (2, 1))
    assert spy.called
    np.testing.assert_array_equal(found.indices, alone.indices)
    assert np.diff(np.sort(found.indices)).all()
    radii = np.sort(cdist(X[:600], X))[:, 14:15]
    assert np.mean(found.distances[:600, 1:] <= radii * 1.0001) > 0.95


@pytest.mark.parametrize(
    ("size", "shift", "columns", "metric"),
    [
        (40, 80, 48, "euclidean"),  # which the sketches cannot see
        (40, 8, 48, "euclidean"),
        (400, 5, 48, "euclidean"),
        (200, 6, 200, "euclidean"),
        (60, 12, 16, "manhattan"),
    ],
)
def test_the_recall_holds_in_a_rare_group_that_spans_many_cells(size, shift, columns, metric):
    X = with_a_rare_group(42_000, columns, size, shift)
    truth = cdist(X[:size], X, metric.replace("manhattan", "cityblock"))
    radii = np.sort(truth)[:, 14:15] * 1.0001
    for seed in range(3):
        found = unbend.nearest_neighbors(X, metric=metric, random_state=seed)
        assert np.mean(found.distances[:size, 1:] <= radii) > 0.95
        assert np.mean(found.query(X[:size]).distances[:, 1:] <= radii) > 0.95


@pytest.mark.filterwarnings("ignore:n_neighbors is")
def test_the_transformer_passes_scikit_learns_checks():
    assert {one["status"] for one in check_estimator(unbend.NeighborsTransformer(3))} == {"passed"}


@pytest.mark.parametrize("size", [3, 63])
@pytest.mark.parametrize(
    ("n", "words", "k"), [(5, 1, 9), (1500, 13, 20), (700, 40, 1), (90, 97, 40), (3000, 8, 150)]
)
def test_a_scan_of_sketches_ranks_as_integers_do(size, n, words, k):
    """Short sketches are multiplied in 16 bits, and long ones are not."""
    levels = np.random.default_rng(0).integers(-size, size + 1, (n, 4 * words), np.int8)
    levels[0] = size
    rows, measured = unpack(scan_all(levels[:37].view("i4"), levels.view("i4"), k, SQUARES), k)
    squared = cdist(levels[:37], levels, "sqeuclidean").astype(np.float32)
    squared = (squared.view("i4") & -1024).view("f4")
    order = np.argsort(squared, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(rows[:, :n], order)
    np.testing.assert_array_equal(measured[:, :n], np.take_along_axis(squared, order, 1))
    assert (rows[:, n:] == -1).all()


def test_neighbours_that_only_faint_axes_decide_are_still_found():
    """Sketches on the leading axes cannot see them, and must not be trusted with the truth."""
    rng = np.random.default_rng(0)
    X = 30 * rng.normal(size=(12, 256))[np.arange(6000) % 12] + curved(6000, 256, latent=60)
    truth = np.sort(cdist(X[:300], X), axis=1)[:, 14:15]
    found = unbend.nearest_neighbors(X, nn_method="approximate")
    assert np.mean(found.distances[:300, 1:] <= truth * 1.0001) > 0.95


@pytest.mark.parametrize(
    "metric", ["cosine", "euclidean", "correlation", "manhattan", "braycurtis"]
)
def test_the_approximate_sparse_search_keeps_its_recall_in_a_rare_topic_too(metric, monkeypatch):
    rng, n = np.random.default_rng(0), 5000
    topics = np.where(np.arange(n) < 30, 20, rng.integers(20, size=n))
    words = (200 ** rng.random((n, 8))).astype(int) + 200 * topics[:, None] * (np.arange(8) > 1)
    X = sp.csr_array((rng.random(words.size) + 0.2, (np.arange(words.size) // 8, words.ravel())))
    X.data[: X.indptr[2]] = 0  # two rows without words
    monkeypatch.setattr(postings, "_affordable", lambda _: np.inf)  # so that it cannot give up
    with warnings.catch_warnings(action="ignore"):
        exact, ours, alone = (
            unbend.nearest_neighbors(X, metric=metric, nn_method=method, n_jobs=n_jobs)
            for method, n_jobs in (("exact", 2), ("approximate", 2), ("approximate", 1))
        )
    hits = ours.distances[:, 1:] <= exact.distances[:, -1:] * 1.0001
    assert hits.mean() > 0.95
    assert hits[:30].mean() > 0.9  # most of their neighbours lie in other topics
    assert same_bits(ours.indices, alone.indices)
    assert (np.diff(np.sort(ours.indices)) > 0).all()
    true = cdist(
        X[[99]].toarray(), X[ours.indices[99]].toarray(), metric.replace("manhattan", "cityblock")
    )
    np.testing.assert_allclose(ours.distances[99], true[0], atol=1e-5)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "manhattan", "braycurtis"])
def test_long_sparse_rows_among_short_ones_are_measured_rightly(metric, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((600, 300)) * (rng.random((600, 300)) < 0.02)
    X[:, 0] += 0.1
    X[:5] = X[5:10] + 1e-3 * rng.random((5, 300))  # full, and yet the nearest of a short row
    monkeypatch.setattr(postings, "_affordable", lambda _: np.inf)
    monkeypatch.setattr(postings, "_MOST_WIDE", 1)
    found = unbend.nearest_neighbors(sp.csr_array(X), 5, metric=metric, nn_method="approximate")
    true = cdist(X, X, metric.replace("manhattan", "cityblock"))
    assert (found.indices[5:10, 1] == np.arange(5)).all()
    np.testing.assert_allclose(
        found.distances, np.take_along_axis(true, found.indices, 1), atol=1e-4
    )


def test_neighbours_that_sketches_cannot_see_are_found():
    """Twins share a value so rare that sketches clip it, and are opposite in all else."""
    pairs = 2200
    common = np.random.default_rng(0).normal(size=(pairs, 4))
    common /= np.linalg.norm(common, axis=1, keepdims=True)
    X = np.block([[common, 3 * np.eye(pairs)], [-common, 3 * np.eye(pairs)]])
    found = unbend.nearest_neighbors(X, 3, nn_method="approximate")
    assert np.mean(found.indices[:, 1] == np.roll(np.arange(len(X)), pairs)) > 0.95


def test_a_sparse_search_that_stalls_finishes_some_rows_exactly(monkeypatch):
    X = sp.random_array((3000, 100), density=0.3, rng=np.random.default_rng(0), format="csr")
    monkeypatch.setattr(postings, "_affordable", lambda _: 1.0)
    found = unbend.nearest_neighbors(X, nn_method="approximate")
    truth = np.sort(cdist(X.toarray(), X.toarray()), axis=1)[:, 14:15]
    assert 0.95 < np.mean(found.distances[:, 1:] <= truth * 1.0001) < 1
