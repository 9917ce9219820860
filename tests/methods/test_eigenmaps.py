import numpy as np
import pytest
from helpers import vote
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import unbend
from unbend.datasets import swiss_roll, thick_roll


def rank_correlation(first, second):
    return abs(spearmanr(first, second).statistic)


@pytest.fixture(scope="module")
def dense():
    """The weights and eigenpairs of 2,000 rows, in float64, straight from the formulas."""
    X, _ = swiss_roll(2000, noise=0.1)
    distances = cdist(X, X)
    ordered = np.sort(distances)
    listed = (distances <= ordered[:, [30]]) & (distances > 0)
    weights = (listed | listed.T) * np.exp(
        -(distances**2) / np.outer(ordered[:, 18], ordered[:, 18])
    )
    roots = np.sqrt(weights.sum(axis=1))
    values, vectors = np.linalg.eigh(np.eye(2000) - weights / np.outer(roots, roots))
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(2000)])
    return X, weights, values[1:], vectors[:, 1:], roots[:, None]


@pytest.mark.parametrize("degree_scaling", [True, False])
def test_weights_and_eigenpairs_agree_with_the_formulas(dense, degree_scaling):
    X, weights, values, vectors, roots = dense
    model = unbend.LaplacianEigenmaps(4, degree_scaling=degree_scaling).fit(X)
    np.testing.assert_allclose(model.affinity_matrix_.toarray(), weights, rtol=0, atol=1e-5)
    np.testing.assert_allclose(model.eigenvalues_, values[:4], rtol=1e-5)
    unit_vectors = model.embedding_ * (roots if degree_scaling else 1)
    assert np.linalg.norm(unit_vectors - vectors[:, :4], axis=0).max() < 1e-5


def test_skipping_harmonics_returns_true_eigenpairs_too(dense):
    X, _, values, vectors, roots = dense
    model = unbend.LaplacianEigenmaps(skip_harmonics=True).fit(X)
    chosen = np.abs(values[:, None] - model.eigenvalues_).argmin(axis=0)
    assert chosen[0] == 0
    assert chosen[1] > 1
    np.testing.assert_allclose(model.embedding_ * roots, vectors[:, chosen], atol=1e-5)


def test_the_roll_gives_its_angle_and_without_harmonics_its_height():
    X, sheet = thick_roll()
    plain = unbend.LaplacianEigenmaps().fit_transform(X)
    assert rank_correlation(plain[:, 0], sheet[:, 0]) >= 0.99
    assert rank_correlation(plain[:, 1], sheet[:, 1]) < 0.2
    skipping = unbend.LaplacianEigenmaps(skip_harmonics=True).fit_transform(X)
    assert rank_correlation(skipping[:, 1], sheet[:, 1]) >= 0.75


def test_a_long_strip_needs_more_candidates_and_gets_them():
    strip = np.random.default_rng(0).random((8000, 2)) * [15, 1]
    embedding = unbend.LaplacianEigenmaps(skip_harmonics=True).fit_transform(strip)
    assert rank_correlation(embedding[:, 1], strip[:, 1]) > 0.7


@pytest.mark.parametrize("degree_scaling", [True, False])
def test_held_out_rows_land_where_their_coordinates_say(degree_scaling):
    X, sheet = thick_roll(11_000)
    model = unbend.LaplacianEigenmaps(degree_scaling=degree_scaling).fit(X[:10_000])
    placed = model.transform(X[10_000:])
    assert rank_correlation(placed[:, 0], sheet[10_000:, 0]) > 0.98
    np.testing.assert_allclose(placed.std(axis=0), model.embedding_.std(axis=0), rtol=0.1)


def test_each_piece_of_a_disconnected_graph_keeps_its_own_map():
    X, sheet = swiss_roll(3000)
    both = np.vstack([X[:2000], X[:2000] + 100])
    model = unbend.LaplacianEigenmaps().fit(both)
    assert model.n_connected_components_ == 2
    assert (model.eigenvalues_ > 1e-5).all()
    assert vote(model.embedding_, np.arange(4000) // 2000) == 1
    for offset in 0, 100:
        assert rank_correlation(model.transform(X + offset)[:, 0], sheet[:, 0]) > 0.99


def test_a_huddle_of_outliers_takes_no_axis():
    X, sheet = swiss_roll(2000)
    embedding = unbend.LaplacianEigenmaps().fit_transform(np.vstack([X, X[:5] / 10 + 500]))
    assert rank_correlation(embedding[:2000, 0], sheet[:, 0]) > 0.99
    assert np.abs(embedding).max() == np.abs(embedding[:2000]).max()
