import functools

import numpy as np
import pytest
from helpers import ESTIMATORS, curved, same_bits, searching
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import unbend

PATHS = [
    ("kd_tree", 3, "euclidean"),
    ("brute_force", 20, "cosine"),
    ("approximate", 20, "euclidean"),
    ("approximate", 260, "cosine"),
]


@functools.cache
def fitted(estimator, method, columns, metric):
    X = curved(2600, columns)
    X[-50:] *= 30
    model = searching(estimator, method, metric=metric).fit(X[:1500])
    return model, X, model.transform(X), model.novelty(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("path", PATHS, ids=str)
class TestEveryPath:
    @given(
        size=st.sampled_from([1, 2, 15, 17, 300, 2500]),
        seed=st.integers(0, 1000),
        n_jobs=st.sampled_from([1, 2, 7]),
    )
    def test_a_row_has_the_same_bits_in_any_batch(self, estimator, path, size, seed, n_jobs):
        model, X, positions, novelty = fitted(estimator, *path)
        rows = np.random.default_rng(seed).integers(len(X), size=size)
        model.set_params(n_jobs=n_jobs)
        assert same_bits(model.transform(X[rows]), positions[rows])
        assert same_bits(model.novelty(X[rows]), novelty[rows])

    def test_one_novelty_threshold_suits_them_all(self, estimator, path):
        model, X, _, novelty = fitted(estimator, *path)
        assert np.mean(novelty[1500:-50] > 1) < 0.03
        noise = np.random.default_rng(0).normal(0, 1000, (50, X.shape[1]))
        assert (model.novelty(noise) > 1).all()
        assert np.abs(model.transform(noise)).max() < 10 * np.abs(model.embedding_).max()


def test_large_inputs_are_cut_into_batches_unseen(monkeypatch):
    model, X, positions, _ = fitted(unbend.UMAP, *PATHS[0])
    monkeypatch.setattr("unbend.model.fitted._BATCH_VALUES", 50_000)
    assert same_bits(model.transform(X), positions)
    with pytest.raises(ValueError, match="row 2600, column 0"):
        model.transform(np.vstack([X, [np.nan, 0, 0]]))


def test_changing_parameters_after_the_fit_moves_nothing():
    X = curved(400, 5)
    model = unbend.UMAP().fit(X[:300])
    before = model.transform(X)
    model.set_params(n_neighbors=3, min_dist=0.9, metric="cosine", n_components=3, random_state=9)
    assert same_bits(model.transform(X), before)


def held_out_accuracy(model, X, labels):
    vote = KNeighborsClassifier(15).fit(model.embedding_, labels[::2])
    return vote.score(model.transform(X[1::2]), labels[1::2])


@pytest.mark.parametrize("supplied", [False, True])
def test_new_digits_land_in_their_class(digits, supplied):
    X, labels = digits
    knn = unbend.nearest_neighbors(X[::2]) if supplied else None
    model = unbend.UMAP(precomputed_knn=knn).fit(X[::2])
    assert held_out_accuracy(model, X, labels) > 0.95
    assert np.mean(model.novelty(X[1::2]) > 1) < 0.03


def test_new_rows_have_the_spread_of_the_training_rows():
    X, species = load_iris(return_X_y=True)
    ratios = []
    for seed in range(8):
        old, new = np.split(np.random.default_rng(seed).permutation(150), [50])
        model = unbend.UMAP(random_state=seed).fit(X[old])
        placed = model.transform(X[new])
        for kind in range(3):
            trained = model.embedding_[species[old] == kind]
            radii = (
                np.median(np.linalg.norm(points - trained.mean(axis=0), axis=1))
                for points in (placed[species[new] == kind], trained)
            )
            ratios.append(np.divide(*radii))
    assert 0.8 < np.median(ratios) < 1.15


@pytest.mark.parametrize("unseen", range(10))
def test_novelty_finds_an_unseen_digit(digits, unseen):
    X, labels = digits
    model = unbend.UMAP(n_epochs=0).fit(X[::2][labels[::2] != unseen])
    assert roc_auc_score(labels[1::2] == unseen, model.novelty(X[1::2])) >= 0.9


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_a_published_map_takes_new_rows_at_any_scale(digits, scale):
    X, labels = digits
    original = unbend.UMAP(random_state=5).fit(X[::2])
    published = original.embedding_ * np.float32(scale)
    model = unbend.UMAP.from_embedding(X[::2], published)
    assert same_bits(model.embedding_, published)
    assert same_bits(model.transform(X[::2]), published)
    assert held_out_accuracy(model, X, labels) > held_out_accuracy(original, X, labels) - 0.005
    shift = model.transform(X[1::2]) / scale - original.transform(X[1::2])
    assert np.median(np.linalg.norm(shift, axis=1)) < 0.1


def test_a_stray_published_point_does_no_harm(digits):
    X, labels = digits
    published = unbend.UMAP().fit_transform(X[::2])
    published[0] = 1e6
    assert held_out_accuracy(unbend.UMAP.from_embedding(X[::2], published), X, labels) > 0.96


def test_a_published_map_is_checked():
    X = curved(60, 4)
    with pytest.raises(ValueError, match="but X has 60 rows"):
        unbend.UMAP.from_embedding(X, X[:50, :2])
    with pytest.raises(ValueError, match="embedding contains NaN"):
        unbend.UMAP.from_embedding(X, np.full((60, 2), np.nan))
    with pytest.warns(UserWarning, match="Equal rows"):
        model = unbend.UMAP.from_embedding(X[[*range(59), 0]], X[:, :3])
    assert same_bits(model.embedding_[-1], X[0, :3])
