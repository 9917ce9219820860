"""t-SNE against scikit-learn's affinities, a float64 gradient and known shapes."""

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import curved, same_bits, vote
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import rel_entr
from sklearn.manifold import TSNE, _t_sne
from sklearn.neighbors import kneighbors_graph

import unbend
from unbend import stages
from unbend.layout.repulsion.order import curve_order
from unbend.layout.repulsion.sums import PairSums


def similarities(points):
    return 1 / (1 + cdist(points, points, "sqeuclidean")) - np.eye(len(points))


def weighted_offsets(weights, points):
    return weights.sum(axis=1, keepdims=True) * points - weights @ points


def relative_error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize(("metric", "perplexity"), [("euclidean", 30), ("cosine", 7.5)])
def test_the_affinities_are_scikit_learns(metric, perplexity):
    X = curved(600, 12)
    near = kneighbors_graph(X, int(3 * perplexity + 1), mode="distance", metric=metric)
    truth = _t_sne._joint_probabilities_nn(near.power(2), perplexity, 0).toarray()
    model = unbend.TSNE(perplexity=perplexity, metric=metric, max_iter=0).fit(X)
    assert relative_error(model.graph_.toarray() / len(X), truth) < 1e-3


@pytest.mark.parametrize("n_components", [1, 2, 3])
def test_the_gradient_and_the_divergence_are_the_exact_ones(n_components):
    X, seen = curved(2003, 10), []
    model = unbend.TSNE(n_components, max_iter=100).fit(X)
    joint, final = model.graph_.toarray() / len(X), model.embedding_.astype(float)
    w = similarities(final)
    assert model.kl_divergence_ == pytest.approx(rel_entr(joint, w / w.sum()).sum(), rel=1e-3)

    class Watch:
        def add_to(self, objective):
            objective.adjustments.append(lambda epoch: seen.append(epoch.forces))

    terms = [stages.Pull(stages.StudentCurve()), stages.NormalizedPush(), Watch()]
    with stages.start_run() as run:
        neighbors = stages.find_neighbors(X, 91, run)
        graph = stages.perplexity_affinities(neighbors, run)
        for points in final / 100, final / 5, final:
            stages.Layout(graph, neighbors.in_index_order(points), terms, run, 1).advance(run)
            w = similarities(points)
            pull = -weighted_offsets(len(X) * joint * w, points)
            push = weighted_offsets(len(X) * w**2 / w.sum(), points)
            error = np.linalg.norm(neighbors.in_input_order(seen[-1]) - push)
            # At a minimum the gradient vanishes, so there the error counts against its parts.
            assert error < 0.01 * np.linalg.norm(push if points is final else pull + push)


@pytest.mark.parametrize("n", [2, 16, 17, 65, 1000])
def test_the_sums_hold_for_lines_piles_and_strays(n, workers):
    rng = np.random.default_rng(n)
    line, piles = np.outer(rng.normal(size=n), [3, 4]), 5.0 * rng.integers(3, size=(n, 2))
    for points in line, piles, rng.standard_cauchy((n, 3)):
        points, w = points.astype("f4"), similarities(points)
        for angle, tolerance in (0, 1e-4), (0.5, 0.03):
            (sums := PairSums(points.shape, angle)).sort(points, workers)
            assert sums.total(points, workers) == pytest.approx(w.sum(), rel=tolerance)
            truth = weighted_offsets(w**2, points)
            assert np.linalg.norm(sums.pushes(1, workers) - truth) <= tolerance * np.linalg.norm(
                truth
            )


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_the_curve_steps_from_each_cell_to_one_beside_it(n_axes, workers):
    grid = np.indices((8,) * n_axes, np.float32).reshape(n_axes, -1).T
    steps = np.diff(grid[curve_order(grid, workers)], axis=0)
    assert (np.abs(steps).sum(axis=1) == 1).all()


def test_the_divergence_is_as_low_as_that_of_scikit_learns_exact_method(digits):
    X = digits[0][:400]
    joint = squareform(_t_sne._joint_probabilities(squareform(pdist(X)) ** 2, 30, 0))
    best = TSNE(method="exact", random_state=0).fit(X).kl_divergence_
    for method in "barnes_hut", "exact":
        w = similarities((model := unbend.TSNE(method=method).fit(X)).embedding_)
        assert (found := rel_entr(joint, w / w.sum()).sum()) < 1.05 * best
    assert model.kl_divergence_ == pytest.approx(found, rel=1e-3)


def test_it_keeps_more_neighbours_than_umap_and_places_new_rows(digits):
    X, labels = digits
    model = unbend.TSNE().fit(X[:1400])
    ours, umaps = (
        unbend.quality.scores(X[:1400], points)["recall"]
        for points in (model.embedding_, unbend.UMAP().fit_transform(X[:1400]))
    )
    assert ours > 1.02 * umaps
    assert vote(np.vstack([model.embedding_, model.transform(X[1400:])]), labels) > 0.96


def test_exaggeration_parts_clusters_and_an_array_starts_the_map(digits):
    X, labels = digits[0][:900], digits[1][:900]
    plain, parted = (unbend.TSNE(exaggeration=e, max_iter=200).fit_transform(X) for e in (1, 4))
    silhouettes = [unbend.quality.scores(X, Y, labels)["silhouette"] for Y in (plain, parted)]
    assert silhouettes[1] > silhouettes[0] + 0.03
    turned = unbend.TSNE(init=-1e-4 * plain, max_iter=200).fit_transform(X)
    assert np.corrcoef(turned.ravel(), plain.ravel())[0, 1] < -0.8


@pytest.mark.parametrize("estimator", [unbend.TSNE, unbend.UMAP])
def test_the_anchor_keeps_the_distances_between_clusters(estimator):
    rng, centres = np.random.default_rng(0), [[0, 0], [9, 0], [0, 12], [60, 0], [70, 0], [30, 40]]
    X = rng.normal(size=(1200, 8))
    X[:, :2] += np.repeat(centres, 200, axis=0)
    free, held = (
        unbend.quality.scores(X, estimator(anchor_strength=s, init="pca").fit_transform(X))
        for s in (0, 1)
    )
    assert 1 - held["triplet"] < 0.85 * (1 - free["triplet"])
    assert held["recall"] > 0.9 * free["recall"]


def test_threads_and_containers_do_not_change_the_map():
    X = curved(3000, 8)
    one, two = (unbend.TSNE(max_iter=30, anchor_strength=1, n_jobs=j).fit(X) for j in (1, 3))
    assert same_bits(one.embedding_, two.embedding_)
    cells = anndata.AnnData(sp.csr_array(X), obsm={"X_pca": X})
    unbend.anndata.tsne(cells, use_rep="X_pca", max_iter=30, anchor_strength=1)
    assert same_bits(cells.obsm["X_tsne"], one.embedding_)
    assert cells.uns["tsne"]["kl_divergence"] == one.kl_divergence_


def test_scikit_learns_parameters_are_taken_and_too_high_a_perplexity_is_lowered():
    model = unbend.TSNE(**TSNE(metric="minkowski", metric_params={"p": 1}).get_params())
    X = curved(61, 5)
    with pytest.warns(UserWarning, match="perplexity is lowered to 20"):
        model.set_params(max_iter=0).fit(X)
    lower = unbend.TSNE(perplexity=20, metric="manhattan", max_iter=0).fit(X)
    np.testing.assert_allclose(model.graph_.toarray(), lower.graph_.toarray(), atol=1e-5)
