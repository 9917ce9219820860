import numpy as np
import pytest
from helpers import curved, vote
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from sklearn.metrics import silhouette_score

import unbend
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.tiles import Positions, tile
from unbend.index.rows import NeighborLists
from unbend.layout.curve import Curve, attraction, fit_ab, quickened, repulsion
from unbend.layout.epoch import MOMENTUM, RowState, Schedule, move_alone, room_for_draw


def test_the_curve_has_the_published_parameters():
    np.testing.assert_allclose(fit_ab(0.1, 1.0), (1.577, 0.895), atol=1e-3)
    np.testing.assert_allclose(fit_ab(0.5, 1.0), (0.583, 1.334), atol=1e-3)


def test_forces_are_the_gradients_of_the_cross_entropy():
    curve, d, h = Curve.of(1.5, 0.75, 1), np.geomspace(0.05, 20, 30), 1e-6
    low, high = (1 / (1 + 1.5 * (d + step) ** 1.5) for step in (-h, h))
    pull, push = np.log(low / high) / (2 * h), np.log((1 - high) / (1 - low)) / (2 * h)
    np.testing.assert_allclose(d * attraction(curve, d**2, d**1.5), pull, rtol=1e-4)
    np.testing.assert_allclose(d * repulsion(curve, d**2, d**1.5), push, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "softening", "limit", "tolerance"),
    [(lambda curve: curve, 1e-3, 4, 0.002), (quickened, 0.02, np.inf, 0.03)],
)
@pytest.mark.parametrize("n_components", [2, 5])
def test_an_epoch_sums_the_forces_of_a_float64_reference(
    n_components, kind, softening, limit, tolerance, workers
):
    n, (a, b) = 70, (1.5, 0.9)
    found = unbend.nearest_neighbors(curved(n, 4), 8)
    lists = NeighborLists(found.indices[:, 1:].copy(), found.distances[:, 1:].astype(np.float32))
    graph = Fuzzy().graph(lists, workers)
    tiles, Y = tile(graph, workers), curved(n, n_components, seed=3) * 4
    one = np.ones(1, np.float32)
    stretches = np.column_stack([np.arange(n), np.ones((n, 2), int)])
    every_row_repels = Schedule(stretches, one, one / 16, np.ones(1, int), 0, one / 100)
    shapes = (5, n_components, 16), (5, 16), (5, n_components, 16), (5, 16), (0, n_components, 16)
    adam = RowState(*(np.zeros(shape, np.float32) for shape in shapes))  # all homes are at 0
    adam.holds[:] = 1
    at = Positions.of(Y)
    state = (kind(Curve.of(a, b, 1)),) * 2, every_row_repels, adam, (0, 1), at.depth
    move_alone(
        0, 5, tiles, at.now, at.next, at.now, *state, room_for_draw(every_row_repels, at.depth)
    )

    W, offsets = graph.matrix(graph.weights).toarray(), (Y[:, None] - Y).astype(float)
    near, far = cdist(Y, Y, "sqeuclidean") + 1e-12, cdist(Y, Y, "sqeuclidean") + softening
    pull = (W * 2 * a * b * near ** (b - 1) / (1 + a * near**b))[..., None] * offsets
    push = ((2 * b / (far * (1 + a * far**b)))[..., None] * offsets).clip(-limit, limit)
    expected = push.sum(axis=1) * W.sum(axis=1)[:, None] / 16 - pull.sum(axis=1)
    expected -= 0.01 * W.sum(axis=1)[:, None] * Y
    forces = np.zeros((n + 1, n_components))
    forces[tiles.rows] = adam.means.swapaxes(1, 2) / (1 - MOMENTUM)
    np.testing.assert_allclose(forces[:n], expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("n_components", [2, 3, 5, 10, 20])
def test_maps_of_the_digits_are_good(n_components, digits):
    X, labels = digits
    embedding = unbend.UMAP(n_components=n_components).fit_transform(X)
    assert embedding.shape == (len(X), n_components)
    assert trustworthiness(X, embedding, n_neighbors=15) > 0.985
    assert vote(embedding, labels) > 0.98
    np.testing.assert_allclose(embedding.mean(axis=0), 0, atol=1e-3)


def test_sgd_improves_a_random_start(digits):
    X, labels = digits
    model = unbend.UMAP(optimizer="sgd", init="random", n_epochs=200).fit(X)
    assert trustworthiness(X, model.embedding_, n_neighbors=15) > 0.975
    assert vote(model.embedding_, labels) > 0.97


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_steep_curve_does_not_overflow(optimizer):
    X = curved(300, 5)
    model = unbend.UMAP(a=1, b=50, optimizer=optimizer, n_epochs=20).fit(X[:250])
    assert np.isfinite(model.transform(X)).all()


def test_min_dist_spread_and_repulsion_act_as_documented(digits):
    def gap(**parameters):
        embedding = unbend.UMAP(**parameters).fit_transform(digits[0][:600])
        return np.median(KDTree(embedding).query(embedding, 2)[0][:, 1])

    usual = gap()
    assert gap(min_dist=0.0) < usual < gap(min_dist=0.8) / 2
    assert gap(repulsion_strength=4) > usual > gap(negative_sample_rate=1)
    assert gap(spread=100, min_dist=10) == pytest.approx(100 * usual, rel=0.15)


@given(
    n=st.integers(21, 120),
    parameters=st.fixed_dictionaries(
        {
            "n_neighbors": st.sampled_from([2, 3, 20]),
            "n_components": st.sampled_from([1, 2, 3]),
            "init": st.sampled_from(["landmark", "spectral", "pca", "random"]),
            "optimizer": st.sampled_from(["adam", "sgd"]),
            "n_epochs": st.sampled_from([0, 1, 30]),
            "min_dist": st.sampled_from([0.0, 1.0]),
            "local_connectivity": st.sampled_from([0, 0.5, 50]),
            "bandwidth": st.sampled_from([1e-3, 1, 1e3]),
            "set_op_mix_ratio": st.sampled_from([0, 1]),
            "negative_sample_rate": st.sampled_from([0, 5, 100]),
        }
    ),
)
def test_extreme_parameters_give_bounded_maps(n, parameters):
    X = curved(n + 5, 4)
    model = unbend.UMAP(**parameters).fit(X[:n])
    assert np.abs(model.embedding_).max() < 1000
    assert np.abs(model.transform(X[n:])).max() < 1000


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"min_dist": 2}, "must not exceed spread"),
        ({"a": 1.0}, "both a and b"),
        ({"n_neighbors": 1}, "n_neighbors"),
        ({"init": "tsne"}, "init"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        unbend.UMAP(**parameters).fit(curved(50, 3))


def test_a_random_start_leaves_large_clusters_whole():
    X, labels = make_blobs(12_000, 3, centers=4, center_box=(-50, 50), random_state=0)
    embedding = unbend.UMAP(init="random").fit_transform(X)
    assert silhouette_score(embedding, labels, sample_size=3000, random_state=0) > 0.3
