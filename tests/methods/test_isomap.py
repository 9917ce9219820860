import numpy as np
import pytest
from scipy.spatial import procrustes
from sklearn import manifold

import unbend
from unbend.datasets import swiss_roll


def test_landmarks_come_close_to_scikit_learns_full_isomap():
    X, _ = swiss_roll(3000)
    full = manifold.Isomap(n_neighbors=15).fit_transform(X)
    assert procrustes(full, unbend.Isomap().fit_transform(X))[2] < 0.001


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_with_every_row_a_landmark_it_is_scikit_learns(metric):
    X, new = np.split(swiss_roll(500)[0], [400])
    theirs = manifold.Isomap(n_neighbors=15, metric=metric).fit(X)
    ours = unbend.Isomap(n_landmarks=400, metric=metric).fit(X)
    size = theirs.embedding_.std()
    np.testing.assert_allclose(ours.embedding_, theirs.embedding_, atol=1e-4 * size)
    assert np.median(np.abs(ours.transform(new) - theirs.transform(new))) < 1e-4 * size


def test_held_out_rows_land_where_their_coordinates_say():
    X, sheet = swiss_roll(4000)
    assert procrustes(sheet, unbend.Isomap().fit(X[:3000]).transform(X))[2] < 0.001


def test_components_keep_their_true_sizes():
    X, sheet = swiss_roll(2000)
    embedding = unbend.Isomap().fit_transform(np.vstack([X, 3 * X + 500]))
    for half, scale in zip(np.split(embedding, 2), (1, 3), strict=True):
        assert procrustes(sheet, half)[2] < 0.005
        assert half[:, 0].std() == pytest.approx(scale * sheet[:, 0].std(), rel=0.05)


def test_too_few_landmarks_are_refused():
    with pytest.raises(ValueError, match="must exceed n_components"):
        unbend.Isomap(3, n_landmarks=3).fit(swiss_roll(100)[0])
