import numpy as np
import pytest
from helpers import ESTIMATORS, curved

import unbend


def fitted(X, estimator=unbend.UMAP, **parameters):
    quick = {"n_epochs": 0} if estimator in (unbend.UMAP, unbend.ExactUMAP) else {}
    return estimator(**quick, **parameters).fit(X)


@pytest.mark.parametrize(("copies", "noise"), [(2, 1e-5), (3, 0.02), (6, 0.05), (20, 0.01), (5, 0)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_about_one_new_row_in_a_hundred_is_novel_despite_replicates(copies, noise, metric):
    X, new = np.split(curved(5500, 16, latent=8), [1500])
    rows = np.repeat(X, copies, axis=0)
    rows += np.random.default_rng(0).normal(0, noise, rows.shape)
    assert 0.003 < np.mean(fitted(rows, metric=metric).novelty(new) > 1) < 0.025


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_that_holds_for_every_method_when_only_some_rows_have_replicates(estimator):
    X, new = np.split(curved(4000, 8, latent=4), [1000])
    rng = np.random.default_rng(0)
    rows = np.repeat(X, rng.choice([1, 4, 8], len(X)), axis=0)
    model = fitted(rows + rng.normal(0, 1e-3, rows.shape), estimator)
    assert 0.003 < np.mean(model.novelty(new) > 1) < 0.025


def test_and_with_neighbours_that_were_found_elsewhere():
    X, new = np.split(curved(4000, 8, latent=4), [1000])
    rows = np.repeat(X, 5, axis=0) + np.random.default_rng(0).normal(0, 1e-3, (5000, 8))
    found = unbend.nearest_neighbors(rows)
    model = fitted(rows, precomputed_knn=(found.indices, 1000 * found.distances))
    assert 0.003 < np.mean(model.novelty(new) > 1) < 0.03


@pytest.mark.parametrize("diffuse", [60, 1000, 6000])
@pytest.mark.parametrize("columns", [2, 20])
def test_a_stray_beside_a_dense_cluster_is_novel_whatever_else_there_is(diffuse, columns):
    def draw(seed):
        rng = np.random.default_rng(seed)
        dense = 0.02 * rng.normal(size=(3000, columns))
        return np.vstack([dense, 100 + 10 * rng.normal(size=(diffuse, columns))])

    model = fitted(draw(0))
    assert (model.novelty(0.6 * np.eye(columns)) > 1).all()
    assert 0.003 < np.mean(model.novelty(draw(1)) > 1) < 0.025


def test_a_remote_row_is_ordinary_once_it_occurs_three_times():
    rng = np.random.default_rng(0)
    remote = 50 * rng.normal(size=(3, 10))
    model = fitted(np.vstack([rng.normal(size=(2000, 10)), np.repeat(remote, [1, 3, 200], axis=0)]))
    assert (model.novelty(remote + 0.01) > 1).tolist() == [True, False, False]
    assert (model.novelty(remote + 10) > 1).all()


def test_many_ordinary_clusters_are_not_taken_for_replicates():
    rng = np.random.default_rng(0)
    centres = np.repeat(3 * rng.normal(size=(120, 20)), 40, axis=0)
    model = fitted(centres + rng.normal(size=centres.shape))
    assert np.mean(model.novelty(centres + 2.5 * rng.normal(size=centres.shape)) > 1) > 0.9
