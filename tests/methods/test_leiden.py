import igraph
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from helpers import curved, same_bits
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import unbend
from unbend.clustering import moves
from unbend.preprocessing import TableEncoder


@pytest.fixture(params=["in turn", "in batches"])
def batches(request, monkeypatch):
    if request.param == "in batches":
        monkeypatch.setattr(moves, "_BATCH", 200)
        monkeypatch.setattr(moves, "_BLOCK", 32)


@pytest.mark.parametrize("resolution", [0.3, 1.0, 4.0])
def test_connected_clusters_reach_igraphs_modularity_at_any_n_jobs(resolution, batches):
    X = curved(5000, 12, latent=3)
    weights, labels = (
        unbend.UMAP(n_epochs=0).fit(X).graph_,
        unbend.Leiden(resolution).fit_predict(X),
    )
    edges = sp.triu(weights).tocoo()
    graph, options = (
        igraph.Graph(len(X), np.c_[edges.row, edges.col]),
        {"weights": edges.data.tolist(), "resolution": resolution},
    )
    theirs = graph.community_leiden("modularity", **options).membership
    assert graph.modularity(labels.tolist(), **options) > 0.99 * graph.modularity(theirs, **options)
    edges.data *= labels[edges.row] == labels[edges.col]
    edges.eliminate_zeros()
    assert connected_components(edges, directed=False)[0] == labels.max() + 1
    assert (np.diff(np.bincount(labels)) <= 0).all()
    for n_jobs in 1, 5:
        assert same_bits(unbend.Leiden(resolution, n_jobs=n_jobs).fit_predict(X), labels)


def test_levels_nest(digits):
    model = unbend.Leiden().fit(digits[0])
    levels = model.coarse_labels(), model.labels_, model.fine_labels()
    assert levels[0].max() < levels[1].max() < levels[2].max()
    for outer, inner in levels[:2], levels[1:]:
        assert len(set(zip(outer, inner, strict=True))) == inner.max() + 1


@pytest.mark.parametrize("columns", [2, 10, 100])
def test_noise_is_unstable_and_real_clusters_are_stable(columns):
    noise = unbend.Leiden().fit(np.random.default_rng(0).normal(size=(3000, columns))).stability()
    assert np.median(noise) < 0.6
    assert noise.max() < 0.8
    X, truth = make_blobs(1500, columns + 8, centers=10, random_state=0)
    model = unbend.Leiden().fit(X)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert model.stability().min() > 0.95
    assert same_bits(model.stability(), model.set_params(n_jobs=1).stability())


def test_new_rows_join_their_cluster(digits):
    X, truth = digits
    model = unbend.Leiden().fit(X[::2])
    assert same_bits(model.predict(X[::2]), model.labels_)
    assert adjusted_rand_score(truth[1::2], model.predict(X[1::2])) > 0.75
    words = sp.csr_array(np.c_[X[:300], np.zeros(300)])
    assert unbend.Leiden(metric="cosine").fit(words).predict(sp.csr_array(np.eye(65)[-1:])) == -1


def test_replicates_are_not_clusters(digits):
    X = np.repeat(digits[0][:400], 20, axis=0)
    labels = unbend.Leiden().fit_predict(X + np.random.default_rng(0).normal(0, 0.01, X.shape))
    assert adjusted_rand_score(labels[::20], unbend.Leiden().fit_predict(X[::20])) > 0.9


@pytest.mark.parametrize("estimator", [unbend.UMAP, unbend.Isomap])
def test_a_fitted_model_lends_its_rows_and_preparation(estimator, nn_method):
    X, truth = make_blobs(600, 8, centers=6, random_state=0)
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(truth % 2, "odd", "even"))
    model = estimator(preprocessor=TableEncoder(), nn_method=nn_method).fit(
        table[:500], np.arange(500) % 2
    )
    clusters = unbend.Leiden().fit(model)
    assert adjusted_rand_score(truth, clusters.predict(table)) > 0.98
    assert same_bits(model.transform(table[:500]), model.embedding_)


@pytest.mark.filterwarnings("ignore:X has only", "ignore:All ")
@pytest.mark.parametrize("X", [np.ones((1, 3)), np.ones((9, 2)), np.eye(2), sp.eye_array(40)])
def test_hard_inputs_get_labels(X):
    model = unbend.Leiden(metric="cosine").fit(X)
    assert (
        len(model.labels_) == len(model.fine_labels()) == len(model.coarse_labels()) == X.shape[0]
    )
    assert np.isfinite(model.stability()).all()


@pytest.mark.filterwarnings("ignore:X has only", "ignore:All ")
def test_it_passes_scikit_learns_checks():
    assert {one["status"] for one in check_estimator(unbend.Leiden())} == {"passed"}


def test_anndata_gets_scanpys_keys(tmp_path):
    X, truth = make_blobs(1200, 20, centers=12, random_state=0)
    cells = AnnData(X)
    with pytest.raises(ValueError, match="neighbors first"):
        unbend.anndata.leiden(cells)
    unbend.anndata.neighbors(cells)
    unbend.anndata.leiden(cells, flavor="igraph", n_iterations=-1, stability=True)
    assert list(cells.obs["leiden"].cat.categories) == list(map(str, range(12)))
    assert adjusted_rand_score(truth, cells.obs["leiden"]) == 1
    assert cells.obs["leiden_stability"].min() > 0.95
    unbend.anndata.leiden(cells, 0.1, restrict_to=("leiden", ["0", "1"]))
    assert list(cells.obs["leiden_R"].cat.categories[:3]) == ["0-1,0", "0-1,1", "2"]
    cells.write_h5ad(tmp_path / "cells.h5ad")
