import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import curved, same_bits
from scipy.optimize import brentq
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

import unbend
from unbend.graph.edges import returned_weights
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.geodesic import Territories
from unbend.index.rows import NeighborLists

X = curved(400, 8)
DISTANCES, INDICES = NearestNeighbors(n_neighbors=15).fit(X).kneighbors(X)
DISTANCES[:, 0] = 0


def graph_of(X, **parameters):
    return unbend.UMAP(n_epochs=0, **parameters).fit(X).graph_


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("connectivity", "mix"), [(1, 1), (1.5, 0.3), (0.4, 0), (3, 1), (0, 1)])
def test_graph_equals_umap_learns(metric, connectivity, mix, umap_learn):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        all_pairs = cdist(X, X, metric).astype(np.float32)
        np.fill_diagonal(all_pairs, 0)
        knn = {"knn_indices": all_pairs.argsort()[:, :15], "knn_dists": np.sort(all_pairs)[:, :15]}
        options = {"local_connectivity": connectivity, "set_op_mix_ratio": mix}
        theirs = umap_learn.umap_.fuzzy_simplicial_set(X, 15, None, metric, **knn, **options)[0]
    assert abs(graph_of(X, metric=metric, **options) - theirs).max() < 1e-3


@pytest.mark.parametrize("bandwidth", [0.5, 1, 2.5])
def test_bandwidth_scales_the_sum_of_the_weights_once(bandwidth):
    gaps = DISTANCES[:, 1:] - DISTANCES[:, 1:2]
    target = bandwidth * np.log2(15)
    sigmas = [brentq(lambda s, row=row: np.exp(-row / s).sum() - target, 1e-9, 1e3) for row in gaps]
    directed = np.zeros((400, 400))
    np.put_along_axis(directed, INDICES[:, 1:], np.exp(-gaps / np.array(sigmas)[:, None]), 1)
    expected = directed + directed.T - directed * directed.T
    np.testing.assert_allclose(graph_of(X, bandwidth=bandwidth).toarray(), expected, atol=2e-4)


def test_graph_is_canonical_symmetric_and_ties_repeats_to_the_first():
    graph = graph_of(np.vstack([X, X[[7, 7, 9]]]))
    assert graph.has_canonical_format
    assert (graph != graph.T).nnz == 0
    assert abs(graph[:400, :400] - graph_of(X)).max() < 1e-4
    assert graph[400:].indices.tolist() == [7, 7, 9]


SUPPLIED = {
    "with the row itself": (INDICES, DISTANCES),
    "without it": (INDICES[:, 1:], DISTANCES[:, 1:]),
    "umap-learn's triple": (INDICES, DISTANCES, None),
    "out of order": (INDICES[:, np.r_[7:15, :7]], DISTANCES[:, np.r_[7:15, :7]]),
    "at another scale": (INDICES, DISTANCES.astype(float) * 1e200),
    "kneighbors_graph": kneighbors_graph(X, 20, mode="distance"),
}


@pytest.mark.parametrize("form", SUPPLIED)
def test_supplied_neighbours_replace_the_search(form):
    unrelated = curved(400, 3, seed=5)
    assert abs(graph_of(unrelated, precomputed_knn=SUPPLIED[form]) - graph_of(X)).max() < 1e-3


def test_supplied_neighbours_may_have_gaps_and_repeated_rows():
    repeated = np.vstack([X, np.repeat(X[:1], 30, axis=0)])
    found = unbend.nearest_neighbors(repeated)
    found.indices[5, 1:] = -1
    model = unbend.UMAP(precomputed_knn=found).fit(repeated)
    assert np.abs(model.embedding_).max() < 50
    assert same_bits(model.embedding_[0], model.embedding_[-1])


def test_supplied_lists_that_hold_only_repeats_are_searched_anew():
    repeated = np.repeat(X, 15, axis=0)
    supplied = graph_of(repeated, precomputed_knn=unbend.nearest_neighbors(repeated))
    assert abs(supplied - graph_of(repeated)).max() < 1e-3


@pytest.mark.parametrize(
    ("supplied", "message"),
    [
        ((INDICES, -DISTANCES), "negative distance at row 0, column 1"),
        ((INDICES, np.exp(-DISTANCES)), "similarities"),
        ((INDICES[:, 1:], np.exp(-DISTANCES[:, 1:])), "similarities"),
        (kneighbors_graph(X, 15), "connectivity"),
        ((INDICES + 1, DISTANCES), "index outside 0 to 399"),
        ((INDICES, DISTANCES * np.nan), "NaN"),
        ((DISTANCES, INDICES), "swap"),
        ((INDICES[:9], DISTANCES[:9]), "9 rows, but X has 400"),
        (INDICES, "must be"),
    ],
)
def test_bad_supplied_neighbours_are_named(supplied, message):
    with pytest.raises(ValueError, match=message):
        graph_of(X, precomputed_knn=supplied)


@pytest.mark.parametrize("k", [1, 14, 16, 17, 40])
def test_each_edge_finds_its_weight_in_return(k, workers):
    rng, n = np.random.default_rng(k), 60
    indices = np.argsort(rng.random((n, n)))[:, :k].astype(np.int32)
    indices[rng.random((n, k)) < 0.1] = -1
    weights, dense = rng.random((n, k), np.float32), np.full((n + 1, n + 1), -1, np.float32)
    np.put_along_axis(dense[:n], indices, weights, 1)
    expected = dense[indices, np.arange(n)[:, None]]
    np.testing.assert_array_equal(returned_weights(indices, weights, workers), expected)


def test_territories_agree_with_scipy(workers):
    lists = NeighborLists(INDICES[:, 1:].astype(np.int32), DISTANCES[:, 1:].astype(np.float32))
    graph = Fuzzy().graph(lists, workers)
    territories = Territories(graph)
    territories.add(np.array([3, 99]))
    territories.add(np.array([250, 7, 8]))
    paths = dijkstra(sp.csr_matrix(graph.matrix(graph.lengths)), indices=[3, 99, 250, 7, 8])
    np.testing.assert_allclose(territories.reach, paths.min(axis=0), rtol=1e-5)
    np.testing.assert_array_equal(territories.nearest, paths.argmin(axis=0))
