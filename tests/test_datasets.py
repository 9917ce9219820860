import numpy as np
import pytest
from scipy.spatial import KDTree

import unbend


@pytest.mark.parametrize("name", ["swiss_roll", "s_curve", "branching_tree"])
def test_a_sheet_keeps_the_short_distances_of_its_points(name):
    X, sheet = getattr(unbend.datasets, name)(5000, noise=0)
    distances, near = KDTree(X).query(X, 2)
    flat = np.linalg.norm(sheet - sheet[near[:, 1]], axis=1)
    forks = 0.005 if name == "branching_tree" else 0  # their angles differ when drawn flat
    assert np.mean(~np.isclose(flat, distances[:, 1], rtol=0.01, atol=0)) <= forks
