"""Scores, the reliability of rows and markers, against SciPy and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import curved, same_bits, vote
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.manifold import trustworthiness
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import kneighbors_graph

import unbend
from unbend.quality import markers, reliability, report

SCORES = "recall", "trustworthiness", "continuity", "triplet_accuracy"


def clusters(n=3000, count=6):
    """Flat clusters in 20 columns, with noise, and a faithful map of them."""
    rng, labels = np.random.default_rng(0), np.arange(n) % count
    within = rng.normal(size=(n, 2))
    X = 8 * rng.normal(size=(count, 20))[labels] + rng.normal(0, 0.1, (n, 20))
    X[:, :2] += within
    return X, within + 12 * np.column_stack([labels % 3, labels // 3]), labels


def ranks_of(distances):
    return rankdata(distances + np.diag(np.full(len(distances), np.inf)), "min", axis=1)


def test_scores_agree_with_scikit_learn_and_are_perfect_for_the_data_itself():
    X = curved(600, 6).astype(float)
    flat = unbend.quality.scores(X, X[:, :2])
    assert flat["trust"] == pytest.approx(trustworthiness(X, X[:, :2], n_neighbors=15))
    assert flat["recall"] < 0.5
    assert unbend.quality.scores(X, X) == {"recall": 1, "trust": 1, "triplet": 1}


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "jaccard"])
def test_scores_take_other_metrics_dense_or_sparse(metric):
    X = curved(400, 300).clip(0).astype(float)
    dense, sparse = (
        unbend.quality.scores(Z, X[:, :3], metric=metric) for Z in (X, sp.csr_matrix(X))
    )
    assert dense == pytest.approx(sparse)
    true = trustworthiness(
        X > 0 if metric == "jaccard" else X, X[:, :3], n_neighbors=15, metric=metric
    )
    assert dense["trust"] == pytest.approx(true, abs=0.01)


def test_a_small_report_is_exact():
    X = curved(150, 6).astype(float)
    Y, labels = X[:, :2], np.digitize(X[:, 0] + X[:, 3], [-0.5, 0.5])
    found = report(X, Y, labels, n_neighbors=10)
    true, shown = cdist(X, X), cdist(Y, Y)
    a, b, c = np.indices((150,) * 3).reshape(3, -1)
    kept = (true[a, b] < true[a, c]) == (shown[a, b] < shown[a, c])
    expected = {
        "recall": ((ranks_of(true) <= 10) & (ranks_of(shown) <= 10)).sum() / 1500,
        "trustworthiness": trustworthiness(X, Y, n_neighbors=10),
        "continuity": trustworthiness(Y, X, n_neighbors=10),
        "triplet_accuracy": kept[(a != b) & (b != c) & (a != c)].mean(),
        "label_accuracy": vote(Y, labels, 10),
    }
    for name, value in expected.items():
        assert getattr(found, name) == (pytest.approx(value, abs=1e-6), 0), name


def _root_of_sum(x, y):
    return np.sqrt(np.abs(x - y).sum())


@pytest.mark.parametrize(
    ("metric", "keywords", "kind"),
    [
        ("correlation", {}, np.asarray),
        ("correlation", {}, sp.csr_array),
        ("braycurtis", {}, np.asarray),
        ("braycurtis", {}, sp.csr_array),
        ("chebyshev", {}, sp.csr_array),
        ("minkowski", {"p": 2, "w": np.arange(30.0)}, pd.DataFrame),
        ("euclidean", {}, np.float16),
        ("precomputed", {}, lambda X: cdist(X, X)),
        (_root_of_sum, {}, np.asarray),
    ],
)
def test_any_metric_and_kind_of_input(metric, keywords, kind):
    X = curved(120, 30).clip(-0.1).astype(np.float16).astype(float)
    X[X < 0] = 0
    Y = curved(120, 30)[:, :3].astype(float)
    true = cdist(X, X, "euclidean" if metric == "precomputed" else metric, **keywords)
    ranks, shown = ranks_of(true), ranks_of(cdist(Y, Y))
    given, how = kind(X), {"metric": metric, "metric_kwds": keywords}
    found = report(given, Y, **how)
    # Not scikit-learn's, which breaks the many ties of chebyshev at random.
    trust = 1 - 2 * (ranks[shown <= 15] - 15).clip(0).sum() / (120 * 15 * (240 - 45 - 1))
    assert found.trustworthiness.value == pytest.approx(trust, abs=1e-3)
    assert found.recall.value == pytest.approx(np.mean(ranks[shown <= 15] <= 15), abs=1e-3)
    from_matrix = reliability(true, Y, metric="precomputed")
    assert np.abs(found.reliability - from_matrix).mean() < 0.01
    sampled = report(given, Y, n_queries=100, **how).triplet_accuracy
    assert sampled.value == pytest.approx(found.triplet_accuracy.value, abs=4 * sampled.error)


def test_standard_errors_are_calibrated():
    X = curved(400, 6)
    Y, labels = X[:, :2], X[:, 0] + X[:, 3] > 0
    exact = report(X, Y, labels)
    runs = [report(X, Y, labels, n_queries=250, random_state=seed) for seed in range(150)]
    for name in (*SCORES, "label_accuracy"):
        values, errors = np.transpose([getattr(run, name) for run in runs])
        misses = (values - getattr(exact, name).value) / errors
        assert 0.8 < np.sqrt(np.mean(misses**2)) < 1.2, name


def test_the_default_sample_is_that_of_scores():
    X, Y, labels = clusters()
    labels[::7] = 0
    found, plain = report(X, Y, labels), unbend.quality.scores(X, Y, labels)
    assert found.recall.value == plain["recall"]
    assert found.trustworthiness.value == plain["trust"]
    assert found.label_accuracy.value == plain["accuracy"]


@pytest.mark.parametrize("n_queries", [100, 2000])
def test_repeats_and_ties_are_not_punished(n_queries):
    grid = np.indices((12, 12)).reshape(2, -1).T.astype(float)
    X = np.repeat(grid, np.where(np.arange(144) % 20, 2, 40), axis=0)
    found = report(X, X, n_queries=n_queries)
    assert [getattr(found, name) for name in SCORES] == [(1, 0)] * 4
    assert found.reliability.min() > 0.999
    jittered = X + np.random.default_rng(0).normal(0, 1e-4, X.shape)
    found = report(X, jittered, n_queries=n_queries)
    assert [getattr(found, name) for name in SCORES] == [(1, 0)] * 4
    assert found.reliability.min() > 0.9


def test_a_map_that_is_one_point_gains_nothing_from_its_ties():
    found = report(curved(300, 6), np.zeros((300, 2)))
    assert found.recall.value < 0.1
    assert found.triplet_accuracy.value == pytest.approx(0.5, abs=1e-4)
    assert found.reliability.mean() < 0.5


@pytest.mark.parametrize(
    "spelled",
    [
        lambda y, gaps: np.where(gaps, -1, y),
        lambda y, gaps: np.where(gaps, np.nan, y),
        lambda y, gaps: np.ma.array(y, mask=gaps),
        lambda y, gaps: [None if gap else "abc"[i] for i, gap in zip(y, gaps, strict=True)],
        lambda y, gaps: pd.Series(np.array(["None", "b", "c"])[y], dtype="string").mask(gaps),
        lambda y, gaps: pd.Series(y, dtype="category").mask(gaps),
    ],
)
def test_missing_labels_are_left_out(spelled):
    X = curved(300, 6)
    Y, y, gaps = X[:, :2], np.digitize(X[:, 0] + X[:, 3], [-0.5, 0.5]), np.arange(300) % 3 > 0
    assert report(X, Y, spelled(y, gaps)).label_accuracy == (vote(Y[~gaps], y[~gaps], 15), 0)


def test_a_report_prints_and_serialises():
    X, Y, labels = clusters(600)
    found = report(X, Y, labels, n_queries=100)
    value, error = found.recall
    assert json.loads(json.dumps(found.to_dict()))["recall"] == {"value": value, "error": error}
    assert f"{value:.4f} +/- {error:.4f}" in str(found)
    assert "label accuracy" in repr(found)
    plain = report(X, Y, np.full(600, -1))
    assert "label_accuracy" not in plain.to_dict()
    assert "+/-" not in str(plain)


@pytest.mark.parametrize("size", [1, 8, 25])
def test_displaced_rows_are_the_least_reliable(size):
    X, Y, _ = clusters()
    honest = reliability(X, Y)
    assert np.median(honest) > 0.8
    moved = cdist(X[:3], X).argsort(axis=1)[:, :size]
    for group, target in zip(moved, [[12, 12], [24, 12], [0, 12]], strict=True):
        Y[group] = 0.1 * (Y[group] - Y[group[0]]) + target  # tight, so it is its own neighbourhood
    found = reliability(X, Y)
    # A row that is left behind may have lost most of its neighbours, and is then as low.
    assert np.isin(found.argsort()[: moved.size], moved).mean() > 0.95
    assert found[moved].max() < honest.min()


def test_a_small_island_is_reliable_unless_it_lies_in_another_cluster():
    X, Y, _ = clusters()
    X[:20] = 30 + np.random.default_rng(1).normal(0, 0.1, (20, 20))
    Y[:20] = X[:20, :2] - 30
    assert reliability(X, Y)[:20].max() < 0.6
    Y[:20] -= 10
    assert reliability(X, Y)[:20].min() > 0.8


def test_a_shuffled_map_is_unreliable():
    X, Y, _ = clusters()
    assert reliability(X, np.random.default_rng(0).permutation(Y)).mean() < 0.25


def test_a_graph_gives_reliability_but_no_report():
    X, Y, _ = clusters(600)
    Y[0], graph = Y[5], kneighbors_graph(X, 8, mode="distance")
    assert reliability(graph, Y, metric="precomputed").argmin() == 0
    with pytest.raises(ValueError, match="sparse graph"):
        report(graph, Y, metric="precomputed")


@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 20])
def test_few_rows(n):
    X = curved(n, 2)
    np.testing.assert_allclose(reliability(X, X), np.ones(n), atol=1e-4)
    assert reliability(np.ones((n, 3)), X).tolist() == [1] * n
    if n >= 3:
        found = report(X, X[:, :1], np.arange(n) % 2)
        k = min(15, (n - 1) // 2)
        assert found.n_neighbors == k
        assert found.continuity.value == pytest.approx(trustworthiness(X[:, :1], X, n_neighbors=k))


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_later_edits_do_not_reach_the_report(metric):
    X = curved(200, 5)
    X, Y = cdist(X, X) if metric == "precomputed" else X, X[:, :2].astype(float, order="C")
    expected, found = reliability(X, Y, metric=metric), report(X, Y, metric=metric)
    X[:], Y[:] = 0, 0
    assert same_bits(found.reliability, expected)


def test_the_same_bits_on_any_number_of_threads():
    X = curved(5000, 12)
    one, three = (report(X, X[:, :2], X[:, 3] > 0, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert one.to_dict() == three.to_dict()
    assert same_bits(one.reliability, three.reliability)


@pytest.mark.parametrize("function", [report, reliability, unbend.quality.scores])
def test_bad_input_is_named(function):
    X = curved(50, 4)
    holed = X.copy()
    holed[7, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 2"):
        function(holed, X)
    with pytest.raises(ValueError, match="embedding contains NaN"):
        function(X, holed)
    with pytest.raises(ValueError, match="50 rows, but the embedding has 49"):
        function(X, X[1:])
    with pytest.raises(ValueError, match="n_neighbors"):
        function(X, X, n_neighbors=0)


def test_a_report_refuses_too_few_rows_or_labels():
    X = curved(50, 4)
    with pytest.raises(ValueError, match="at least 3 rows"):
        report(X[:2], X[:2])
    with pytest.raises(ValueError, match="labels has shape"):
        report(X, X, [0, 1])


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_matrix, sp.csc_array, np.float16])
def test_markers_agree_with_scikit_learn(kind):
    rng = np.random.default_rng(0)
    group = rng.random(300) < 0.2
    X = np.round(rng.normal(size=(300, 12)) + np.outer(group, np.linspace(-2, 1.5, 12)))
    X[:, 5], X[:, 6] = 0, 3
    found = markers(kind(X), group, top=None)
    assert sorted(marker.column for marker in found) == list(range(12))
    for marker in found:
        values = X[:, marker.column]
        inside, outside = values[group], values[~group]
        assert marker.auc == pytest.approx(roc_auc_score(group, values))
        expected = inside.mean(), outside.mean(), np.mean(inside != 0), np.mean(outside != 0)
        assert marker[4:] == pytest.approx(expected)
    assert (np.diff([abs(marker.auc - 0.5) for marker in found]) <= 0).all()
    directions = {marker.name: marker.direction for marker in found}
    assert [directions[name] for name in ("x0", "x5", "x11")] == ["lower", "same", "higher"]
    assert markers(kind(X), np.flatnonzero(group), top=3) == found[:3]


def test_markers_of_a_large_frame_are_sampled_and_keep_a_rare_group():
    X = np.random.default_rng(0).normal(size=(40_000, 60))
    X[:30, 57] += 2
    group = np.arange(40_000) < 30
    (best,) = markers(pd.DataFrame(X).add_prefix("gene"), group, top=1)
    assert best.name == "gene57"
    assert best.mean_inside == pytest.approx(X[:30, 57].mean())
    assert best.auc == pytest.approx(roc_auc_score(group, X[:, 57]), abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"group": []}, "some rows but not all"),
        ({"group": [True] * 4}, "some rows but not all"),
        ({"group": [True, False]}, "mask has shape"),
        ({"group": [4]}, "outside 0 to 3"),
        ({"group": [0.5]}, "boolean mask or"),
        ({"group": [0, 1, 1, 0]}, "as booleans"),
        ({"feature_names": ["a"]}, "feature_names has 1"),
        ({"X": np.diag([1, 1, np.nan, 1])}, "NaN at row 2"),
    ],
)
def test_markers_refuse_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        markers(**{"X": np.eye(4), "group": [0]} | arguments)


def test_torn_is_the_second_largest_piece_of_any_class():
    rng, sizes = np.random.default_rng(0), [500, 100, 200, 100, 50, 300, 300]
    places = np.repeat(100 * np.arange(7), sizes)[:, None] + rng.normal(size=(sum(sizes), 2))
    labels = np.repeat([0, 0, 1, 1, 1, -1, -1], sizes)
    assert unbend.quality.torn(places, labels) == pytest.approx(100 / 350)
    assert unbend.quality.torn(places[:500], labels[:500]) == 0


def test_sprawl_is_the_furthest_row_in_radii_of_the_bulk():
    ring = np.exp(2j * np.pi * np.arange(1000) / 1000).view(float).reshape(-1, 2)
    assert unbend.quality.sprawl(np.vstack([ring, [[7, 0]]])) == pytest.approx(7, rel=0.01)


def test_unrolled_refuses_a_map_of_other_rows():
    sheet = np.random.default_rng(0).random((50, 2))
    with pytest.raises(ValueError, match="40 rows, but the embedding has 50"):
        unbend.quality.unrolled(sheet[:40], sheet)
