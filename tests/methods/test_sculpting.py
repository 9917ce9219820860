import numpy as np
import pytest
from helpers import same_bits
from scipy.spatial import procrustes
from sklearn.datasets import make_swiss_roll
from sklearn.neighbors import NearestNeighbors

import unbend
from unbend import ManifoldSculpting
from unbend.datasets import s_curve, swiss_roll


def test_the_default_unfolds_scikit_learns_roll():
    disparities = []
    for seed in range(20):
        X, angle = make_swiss_roll(2000, random_state=seed)
        sheet = np.column_stack([(angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2, X[:, 1]])
        disparities.append(
            procrustes(sheet, ManifoldSculpting(random_state=seed).fit_transform(X))[2]
        )
    assert np.sum(np.array(disparities) < 0.01) >= 19


def test_the_s_curve_comes_out_at_its_true_size_and_better_than_its_start():
    X, sheet = s_curve(800)
    model = ManifoldSculpting().fit(X)
    assert abs(np.corrcoef(model.embedding_[:, 0], sheet[:, 0])[0, 1]) >= 0.999
    np.testing.assert_allclose(model.embedding_.std(axis=0), sheet.std(axis=0), rtol=0.02)
    start = unbend.Isomap(n_neighbors=20).fit_transform(X)
    assert procrustes(sheet, model.embedding_)[2] < procrustes(sheet, start)[2] / 3
    assert model.converged_
    assert len(model.error_history_) == model.n_iter_ < 5000


def angles(points, near, partners):
    to_row, to_partner = points[:, None] - points[near], points[partners] - points[near]
    lengths = np.linalg.norm(to_row, axis=-1)
    cosines = (to_row * to_partner).sum(axis=-1) / lengths / np.linalg.norm(to_partner, axis=-1)
    return lengths, np.arccos(cosines.clip(-1, 1))


def test_the_final_error_is_the_papers_formula_in_all_dimensions():
    X = np.random.default_rng(0).normal(size=(200, 30)) * np.geomspace(1, 0.05, 30)
    model = ManifoldSculpting(n_neighbors=8, init="pca", max_iter=40).fit(X)
    near = NearestNeighbors(n_neighbors=8).fit(X).kneighbors(return_distance=False)
    options = [angles(X, near, near[near, step])[1] for step in range(8)]
    partners = near[near, np.argmax(options, axis=0)]
    (true, wanted), (shown, bent) = (angles(Z, near, partners) for Z in (X, model.embedding_))
    errors = ((shown - true) / true.mean()) ** 2 + ((wanted - bent).clip(0) / np.pi) ** 2
    assert model.final_errors_[0] == pytest.approx(errors.sum(axis=1).mean(), rel=1e-3)
    assert not model.converged_
    assert model.n_iter_ == 40


def test_the_papers_start_unfolds_with_the_best_of_several_runs():
    X, sheet = swiss_roll(2000, random_state=1)
    model = ManifoldSculpting(init="pca", n_init=6).fit(X)
    assert procrustes(sheet, model.embedding_)[2] < 0.01
    assert len(set(model.final_errors_)) == 6
    assert model.error_history_[459:].min() == pytest.approx(model.final_errors_.min(), abs=0.005)


def test_parallel_runs_give_the_same_bits():
    X, _ = s_curve(300)
    models = (ManifoldSculpting(init="pca", n_init=3, squishing_rate=0.9, n_jobs=n) for n in (1, 7))
    assert same_bits(*(model.fit_transform(X) for model in models))


def test_a_matrix_is_rescaled_and_its_extra_columns_are_squished():
    X, sheet = s_curve(800)
    arched = np.column_stack(
        [np.sin(sheet[:, 0] / 5) * 5, sheet[:, 1], np.cos(sheet[:, 0] / 5) * 5]
    )
    model = ManifoldSculpting(init=arched * 1000).fit(X)
    assert model.n_iter_ > np.log(0.01) / np.log(0.99)
    assert procrustes(sheet, model.embedding_)[2] < 1e-3
    with pytest.raises(ValueError, match="at least 2 columns"):
        ManifoldSculpting(init=arched[:, :1]).fit(X)


def test_a_spiral_becomes_a_line():
    X, sheet = swiss_roll(600)
    embedding = ManifoldSculpting(1, n_neighbors=10).fit_transform(X[:, [0, 2]])
    assert abs(np.corrcoef(embedding[:, 0], sheet[:, 0])[0, 1]) > 0.999


def test_held_out_rows_land_where_their_coordinates_say():
    X, sheet = swiss_roll(2500)
    truth, shown, _ = procrustes(sheet, ManifoldSculpting().fit(X[:2000]).transform(X))
    assert np.linalg.norm(truth - shown, axis=1)[2000:].max() < 0.02 * truth.std()
