import numba
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import ESTIMATORS, curved, same_bits, vote
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import kneighbors_graph

import unbend

COLUMNS = 40
WEIGHTS = np.linspace(0.5, 2, COLUMNS)
NAMES = "euclidean sqeuclidean cosine correlation manhattan chebyshev canberra braycurtis hellinger"
CASES = [(name, {}) for name in f"{NAMES} seuclidean mahalanobis hamming jaccard dice".split()] + [
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 0.7}),
    ("minkowski", {"p": 1, "w": WEIGHTS}),
    ("seuclidean", {"V": WEIGHTS}),
    ("mahalanobis", {"VI": np.diag(WEIGHTS) + 0.1}),
]
GENERAL = [kind for kind in ESTIMATORS if kind is not unbend.ManifoldSculpting]


def counts(n):
    """Rows with structure, about half zeros, and none blank."""
    X = np.rint(6 * curved(n, COLUMNS).clip(0)).astype(float)
    X[:, 0] += 1
    return X


def truth(X, name, keywords, rows=slice(None)):
    if name == "hellinger":
        roots = np.sqrt(X / X.sum(axis=1, keepdims=True))
        return cdist(roots[rows], roots) / np.sqrt(2)
    defaults = {
        "seuclidean": {"V": X.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(X.T))},
    }
    X = X > 0 if name in ("jaccard", "dice") else X
    return cdist(
        X[rows], X, name.replace("manhattan", "cityblock"), **keywords or defaults.get(name, {})
    )


def assert_exact(found, true):
    np.testing.assert_allclose(found.distances, np.sort(true)[:, :15], rtol=1e-4, atol=2e-6)
    np.testing.assert_allclose(
        found.distances, np.take_along_axis(true, found.indices, 1), rtol=1e-4, atol=2e-6
    )


@pytest.mark.parametrize("container", [np.array, sp.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(("name", "keywords"), CASES, ids=[name for name, _ in CASES])
def test_each_metric_agrees_with_scipy(name, keywords, container):
    X = counts(300)
    found, true = (
        unbend.nearest_neighbors(container(X), metric=name, metric_kwds=keywords),
        truth(X, name, keywords),
    )
    assert_exact(found, true)
    for queries in X[:7], sp.coo_matrix(X[:7]):
        assert_exact(found.query(queries), true[:7])


@pytest.mark.parametrize(("name", "keywords"), CASES[:15], ids=[name for name, _ in CASES[:15]])
def test_each_approximate_search_keeps_its_promise(name, keywords):
    X = counts(6000)
    found = unbend.nearest_neighbors(X, metric=name, metric_kwds=keywords, nn_method="approximate")
    true = truth(X, name, keywords, slice(600))
    radii = np.sort(true)[:, 14:15] * (1 + 1e-5)
    assert np.mean(np.take_along_axis(true, found.indices[:600], 1)[:, 1:] <= radii) >= 0.95


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("p", [7.5, 8])
def test_a_high_power_of_an_outlier_stays_finite(p, container):
    X = counts(300) * (np.random.default_rng(0).random((300, COLUMNS)) < 0.2)
    X[:, 0], X[-1, 3] = np.arange(300), 1e9
    options = {"metric": "minkowski", "metric_kwds": {"p": p}}
    model = unbend.UMAP(n_epochs=10, **options).fit(container(X[:-1]))
    assert np.isfinite(model.transform(container(X[-1:]))).all()
    assert np.isfinite(unbend.nearest_neighbors(container(X), **options).distances).all()


def test_very_sparse_sets_boolean_rows_and_the_globe():
    rng = np.random.default_rng(0)
    sets = np.zeros((300, 20_000), bool)
    np.put_along_axis(sets, rng.integers(60, size=(300, 9)) * 300, True, axis=1)
    for name in "jaccard", "dice", "hamming":
        for X in sets[:, ::300], sp.csr_array(sets):
            dense = X.toarray() if sp.issparse(X) else X
            assert_exact(unbend.nearest_neighbors(X, metric=name), cdist(dense, dense, name))
    places = rng.uniform([-1.5, -3], [1.5, 3], (300, 2))
    for X in places, sp.csr_array(places):
        assert_exact(unbend.nearest_neighbors(X, metric="haversine"), haversine_distances(places))


def test_offsets_and_units_do_not_blur_sparse_or_whitened_rows():
    X = counts(300)
    dated = sp.csr_array(np.column_stack([X, np.full(300, 1.7e12)]))
    assert_exact(unbend.nearest_neighbors(dated), cdist(X, X))
    unlike = X * np.geomspace(1e-4, 1e8, COLUMNS)
    assert_exact(
        unbend.nearest_neighbors(unlike, metric="mahalanobis"), truth(X, "mahalanobis", {})
    )


def test_a_large_mark_hides_no_fault_in_precomputed_distances():
    X = curved(50, 4)
    distances = np.triu(cdist(X, X))
    distances[0, 1] = distances[1, 0] = 1e9
    with pytest.raises(ValueError, match="not symmetric"):
        unbend.UMAP(metric="precomputed").fit(distances)
    model = unbend.UMAP(metric="precomputed").fit(kneighbors_graph(X, 15, mode="distance"))
    with pytest.raises(ValueError, match="connectivity"):
        model.transform(kneighbors_graph(X, 15))


def test_a_compiled_function_is_a_metric(tmp_path):
    @numba.njit
    def scaled(x, y, factor):
        return factor * np.abs(x - y).sum()

    X, options = counts(1500), {"metric": scaled, "metric_kwds": {"factor": 3.0}}
    true = 3 * cdist(X, X, "cityblock")
    assert_exact(unbend.nearest_neighbors(X, **options), true)
    found = unbend.nearest_neighbors(X, nn_method="approximate", **options)
    assert np.mean(found.distances <= np.sort(true)[:, 14:15]) >= 0.95
    with pytest.raises(ValueError, match="Numba can compile"):
        unbend.nearest_neighbors(X, metric=cdist)
    with pytest.raises(ValueError, match="holds no code"):
        unbend.UMAP(**options).fit(X[:100]).save(tmp_path / "model")
    with pytest.raises(ValueError, match="negative"):
        unbend.nearest_neighbors(X, metric=scaled, metric_kwds={"factor": -1.0})


@pytest.mark.parametrize("estimator", GENERAL)
@pytest.mark.parametrize(
    ("name", "keywords", "container"),
    [
        ("cosine", None, sp.csr_matrix),
        ("correlation", None, sp.csc_array),
        ("jaccard", None, np.array),
        ("minkowski", {"p": 1.5, "w": np.ones(64)}, np.array),
        ("precomputed", None, np.array),
    ],
    ids=["cosine", "correlation", "jaccard", "minkowski", "precomputed"],
)
def test_each_kind_of_row_keeps_the_promises(
    estimator, name, keywords, container, digits, tmp_path
):
    X, labels = digits[0][[*range(499), 0, *range(500, 600)]], digits[1][[*range(499), 0]]
    X = container(cdist(X, X[:500]) if name == "precomputed" else X)
    model = estimator(metric=name, metric_kwds=keywords).fit(X[:500])
    assert vote(model.embedding_, labels) > 0.55
    positions = model.transform(X)
    assert same_bits(positions[:500], model.embedding_)
    assert same_bits(positions[499], positions[0])
    model.save(tmp_path / "model")
    loaded = unbend.load(tmp_path / "model")
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    for rows in slice(590, 591), slice(450, 600):
        assert same_bits(loaded.transform(X[rows]), positions[rows])
        assert same_bits(loaded.novelty(X[rows]), model.novelty(X)[rows])


def test_a_matrix_too_wide_to_be_dense_is_mapped():
    narrow = sp.csr_array(counts(5000))
    wide = sp.csr_array((narrow.data, narrow.indices * 100_000, narrow.indptr), (5000, 4_000_000))
    model = unbend.UMAP(metric="cosine").fit(wide)
    assert unbend.quality.scores(narrow.toarray(), model.embedding_, metric="cosine")["trust"] > 0.9
    assert same_bits(model.transform(wide[:50]), model.embedding_[:50])


def test_a_row_with_nothing_in_common_is_placed_apart():
    X = np.pad(counts(300) > 2, ((0, 1), (0, 1)))
    X[:300, 0], X[-1, -1] = True, True
    model = unbend.UMAP(metric="jaccard").fit(X)
    assert model.graph_[-1].nnz == 0
    assert model.n_connected_components_ == 2
    assert np.abs(model.embedding_).max() < 50


def test_disconnection_distance_cuts_long_edges():
    X = curved(300, 4)
    rows, columns = unbend.UMAP(disconnection_distance=0.5).fit(X).graph_.nonzero()
    assert 0.49 < np.linalg.norm(X[rows] - X[columns], axis=1).max() < 0.5


def test_precomputed_distances_give_the_graph_of_their_rows():
    X = curved(300, 4).astype(float)
    expected = unbend.UMAP(n_epochs=0).fit(X).graph_
    with_self = kneighbors_graph(X, 15, mode="distance", include_self=True)
    for given in (
        cdist(X, X),
        cdist(X, X) * 1e200,
        kneighbors_graph(X, 14, mode="distance"),
        with_self,
    ):
        assert (
            abs(unbend.UMAP(metric="precomputed", n_epochs=0).fit(given).graph_ - expected).max()
            < 1e-3
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda D: -D, "negative distance"),
        (lambda D: np.triu(D), "not symmetric"),
        (lambda D: np.exp(-D), "similarities"),
        (lambda D: D[:, :20], "square"),
        (lambda D: sp.csr_array((D > 0) * 1.0), "connectivity"),
    ],
)
def test_bad_precomputed_distances_are_named(change, message):
    X = curved(50, 4)
    with pytest.raises(ValueError, match=message):
        unbend.UMAP(metric="precomputed").fit(change(cdist(X, X)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (unbend.UMAP(metric="cosine", metric_kwds={"p": 1}), "takes nothing"),
        (unbend.UMAP(metric="minkowski", metric_kwds={"p": 99}), "from 0.5 to 10"),
        (unbend.UMAP(metric="hellinger"), "negative value"),
        (unbend.UMAP(metric="haversine"), "radians"),
        (unbend.UMAP(metric="l1", nn_method="kd_tree"), "reduces to Euclidean"),
        (unbend.ManifoldSculpting(metric="l1"), "reduces to Euclidean"),
    ],
)
def test_unsuitable_metrics_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(90 * curved(50, 2))


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "codes",
    [
        np.array([0, 2**24, 2**24 + 1, 2**24 + 2, 2**24 + 3]),
        np.array([0, -(2**62), 2**62, 2**62 + 1, 2**62 + 2]),
        np.array([0, 2**64 - 1, 2**64 - 2, 7, 2**64 - 3], np.uint64),
        np.array([0, 0.1, np.nextafter(0.1, 1), 1e300, 1e-300]),
    ],
)
def test_hamming_compares_codes_exactly(codes, container, tmp_path):
    rng = np.random.default_rng(0)
    plain, new = rng.integers(4, size=(300, 12)), rng.integers(5, size=(50, 12))  # 4 is unseen
    found = unbend.nearest_neighbors(container(codes[plain]), 8, metric="hamming")
    for rows, ours in (plain, found), (new, found.query(container(codes[new]))):
        truth = np.sort(cdist(rows, plain, "hamming"))[:, :8]
        np.testing.assert_allclose(ours.distances, truth, atol=1e-6)
    model = unbend.UMAP(metric="hamming", n_epochs=0).fit(container(codes[plain]))
    model.save(tmp_path / "model")
    loaded = unbend.load(tmp_path / "model")
    assert same_bits(loaded.transform(container(codes[plain])), model.embedding_)
