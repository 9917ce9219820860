import numpy as np
import pytest
import scipy.sparse as sp
from helpers import curved, same_bits
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph

from unbend.linalg import eigen, portable
from unbend.linalg.mds import reduce_stress, stress, weighted_mds
from unbend.linalg.pca import fix_signs, principal_axes

RNG = np.random.default_rng


def test_principal_axes_agree_with_scikit_learn():
    X = curved(500, 60).astype(float)
    axes, shares = principal_axes(X, 4, 8, RNG(0))
    pca = PCA(4, svd_solver="full").fit(X)
    np.testing.assert_allclose(axes, fix_signs(pca.components_.T), atol=1e-6)
    np.testing.assert_allclose(shares, pca.explained_variance_ratio_)


def test_weighted_mds_is_the_pca_of_repeated_points():
    points, counts = RNG(0).normal(size=(30, 3)), RNG(1).integers(1, 9, 30)
    positions = weighted_mds(cdist(points, points), counts.astype(float), 5)
    expected = PCA().fit(np.repeat(points, counts, axis=0)).transform(points)
    np.testing.assert_allclose(positions[:, :3], fix_signs(expected), atol=1e-9)
    assert not positions[:, 3:].any()


def test_stress_falls_to_zero_on_flat_distances():
    points, weights = RNG(0).normal(size=(30, 2)), RNG(1).uniform(1, 2, 30)
    problem = cdist(points, points), np.outer(weights, weights)
    start = points + RNG(2).normal(0, 0.2, points.shape)
    assert stress(*problem, start) > 0.01
    assert stress(*problem, reduce_stress(*problem, start, 60)) < 1e-8


def neighbor_graph(X):
    graph = kneighbors_graph(X, 10)
    return sp.csr_array(graph + graph.T)


@pytest.mark.parametrize(("n", "count"), [(100, 3), (1200, 3), (1200, 20)])
def test_eigenpairs_agree_with_lapack(n, count, workers):
    graph = neighbor_graph(curved(n, 5, latent=2))
    values, vectors = eigen.laplacian_eigenpairs(graph, count, 1e-7, RNG(0), workers)
    true_values, true_vectors = np.linalg.eigh(laplacian(graph.toarray(), normed=True))
    np.testing.assert_allclose(values, true_values[1 : count + 1], atol=1e-10)
    np.testing.assert_allclose(vectors, fix_signs(true_vectors[:, 1 : count + 1]), atol=1e-6)


def test_a_long_path_has_its_known_spectrum(workers):
    n = 20_000
    path = sp.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1], format="csr")
    values, _ = eigen.laplacian_eigenpairs(path, 3, 1e-4, RNG(0), workers)
    np.testing.assert_allclose(values, 1 - np.cos(np.pi * np.arange(1, 4) / (n - 1)), rtol=1e-5)


def test_a_clique_with_nearly_equal_weights_converges(workers):
    weights = np.triu(1 - 1e-6 * RNG(0).random((420, 420)), 1)
    values, _ = eigen.laplacian_eigenpairs(
        sp.csr_array(weights + weights.T), 1, 1e-2, RNG(0), workers
    )
    np.testing.assert_allclose(values, 420 / 419, rtol=1e-5)


def test_running_out_of_rounds_is_an_error(workers, monkeypatch):
    monkeypatch.setattr(eigen, "_MOST_ROUNDS", 1)
    with pytest.raises(eigen.ConvergenceError, match="residual"):
        eigen.laplacian_eigenpairs(neighbor_graph(curved(1200, 5)), 2, 1e-7, RNG(0), workers)


def test_portable_products_are_close_and_ignore_the_order_of_their_terms():
    rng = np.random.default_rng(0)
    left, right, order = (
        rng.normal(size=(9, 300)),
        1e-9 * rng.normal(size=(300, 7)),
        rng.permutation(300),
    )
    product = portable.multiplier(right)(left)
    np.testing.assert_allclose(product, left @ right, atol=1e-13)
    assert same_bits(product, portable.multiplier(right[order])(left[:, order]))
    np.testing.assert_allclose(portable.pair_distances(left), cdist(left, left), rtol=1e-5)
    assert same_bits(portable.pair_distances(left), portable.pair_distances(left[:, order]))


def test_rough_eigenpairs_pass_over_a_large_negative_eigenvalue():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(80, 5)))[0]
    values, vectors = portable.rough_eigenpairs(axes * [9, -5, 3, 1, 0.5] @ axes.T, 2)
    np.testing.assert_allclose(values, [3, 9], rtol=1e-3)
    np.testing.assert_allclose(np.abs(vectors), np.abs(axes[:, [2, 0]]), atol=1e-3)
