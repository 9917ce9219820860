import numpy as np
import pytest
from helpers import same_bits, vote
from scipy.spatial.distance import pdist
from sklearn.neighbors import kneighbors_graph

import unbend
from unbend.datasets import swiss_roll, thick_roll
from unbend.quality import unrolled


@pytest.mark.parametrize("seed", range(5))
def test_the_default_map_unrolls_the_thick_roll(seed):
    X, sheet = thick_roll(random_state=seed)
    assert unrolled(sheet, unbend.UMAP(random_state=seed).fit_transform(X)) >= 0.95


@pytest.mark.parametrize(("n", "seeds", "least"), [(300, 5, 0.9), (100_000, 1, 0.99)])
def test_small_and_large_rolls_unroll(n, seeds, least):
    rolls = [swiss_roll(n, random_state=seed) for seed in range(seeds)]
    assert (
        np.median([unrolled(sheet, unbend.UMAP().fit_transform(X)) for X, sheet in rolls]) > least
    )


def test_the_pca_start_stays_folded():
    X, sheet = thick_roll()
    assert unrolled(sheet, unbend.UMAP(init="pca").fit_transform(X)) < 0.7


def test_two_separate_rolls_both_unroll():
    X, sheet = swiss_roll(3000)
    for half in np.split(unbend.UMAP().fit_transform(np.vstack([X, X + 40])), 2):
        assert unrolled(sheet, half) > 0.9


@pytest.mark.parametrize("n_components", [1, 2, 5])
def test_landmark_start_works_from_rows_or_from_a_bare_graph(n_components):
    X, sheet = swiss_roll(3000)
    graph = kneighbors_graph(X, 14, mode="distance")
    for source in {"X": X}, {"graph": graph}, {"X": X, "graph": graph}:
        start = unbend.landmark_start(n_components=n_components, **source)
        assert start.shape == (3000, n_components)
        assert unrolled(sheet, start) > 0.93


def test_one_landmark_gives_a_random_start():
    X, sheet = swiss_roll(500)
    start = unbend.landmark_start(X, n_landmarks=1)
    assert start.std() > 1
    assert abs(unrolled(sheet, start)) < 0.1


@pytest.mark.parametrize("init", ["landmark", "spectral", "pca", "random"])
def test_each_start_leads_to_a_good_map_despite_an_outlier(init, digits):
    X, labels = digits[0].copy(), digits[1]
    X[5] = 1e9
    embedding = unbend.UMAP(init=init).fit_transform(X)
    assert vote(embedding, labels) > 0.97
    assert np.abs(embedding).max() < 50
    if init != "random":
        assert vote(unbend.UMAP(init=init, n_epochs=0).fit_transform(X), labels) > 0.55


def test_an_array_is_returned_as_given_or_used_at_any_scale():
    X, sheet = thick_roll(3000)
    assert same_bits(unbend.UMAP(init=sheet, n_epochs=0).fit_transform(X), sheet.astype(np.float32))
    for scale in 1e-6, 1e6:
        assert unrolled(sheet, unbend.UMAP(init=sheet * scale).fit_transform(X)) > 0.9
    with pytest.raises(ValueError, match=r"init has shape \(10, 2\)"):
        unbend.UMAP(init=sheet[:10]).fit(X)


def test_a_large_remote_group_leaves_the_rest_its_shape():
    X = np.random.default_rng(0).normal(size=(2000, 4)) * [5, 3, 1, 0]
    X[:400, 3] = 999_999_999
    start = unbend.landmark_start(X)
    assert np.corrcoef(pdist(start[400:900]), pdist(X[400:900]))[0, 1] > 0.8
