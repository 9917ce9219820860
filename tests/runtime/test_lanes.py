import numba
import numpy as np
import pytest

from unbend.runtime.lanes.functions import exp, exp2, log, rough_power
from unbend.runtime.lanes.memory import gather, load, padded_columns, scatter, store
from unbend.runtime.lanes.vector import depth_of

ONE = depth_of(1)


def test_powers_meet_their_stated_precision():
    @numba.njit
    def apply(x, logs, powers, exponentials):
        for first in range(0, len(x), 16):
            store(powers, first, rough_power(load(x, first, ONE), np.float32(0.9)))
            store(exponentials, first, exp2(load(logs, first, ONE)))

    x = np.geomspace(1e-12, 1e12, 16_000, dtype=np.float32)
    logs = np.linspace(-100, 10, len(x), dtype=np.float32)
    powers, exponentials = np.empty_like(x), np.empty_like(x)
    apply(x, logs, powers, exponentials)
    np.testing.assert_allclose(powers, x.astype(float) ** 0.9, rtol=1.5e-3)
    np.testing.assert_allclose(exponentials, np.exp2(logs.astype(float)), rtol=4e-6)


@pytest.mark.parametrize("depth", [1, 2, 3, 5, 16, 21])
def test_gather_transposes_and_scatter_undoes_it(depth):
    @numba.njit
    def move(points, rows, stacked, back, depth):
        lanes = gather(points, rows, 0, depth)
        store(stacked, 0, lanes)
        scatter(back, rows, 0, lanes)

    rng = np.random.default_rng(depth)
    points = rng.random((40, padded_columns(depth)), np.float32)
    rows = rng.permutation(40)[:16].astype(np.uint32)
    stacked, back = np.empty((depth, 16), np.float32), np.zeros_like(points)
    move(points, rows, stacked, back, depth_of(depth))
    np.testing.assert_array_equal(stacked, points[rows, :depth].T)
    np.testing.assert_array_equal(back[rows, :depth], points[rows, :depth])
    assert np.count_nonzero(back) == 16 * depth


def test_exp_and_log_reach_double_precision():
    @numba.njit
    def apply(x, exponentials, logs):
        for first in range(0, len(x), 16):
            store(exponentials, first, exp(0 - load(x, first, ONE)))
            store(logs, first, log(load(x, first, ONE)))

    x = np.geomspace(1e-6, 80, 16_000)
    exponentials, logs = np.empty_like(x), np.empty_like(x)
    apply(x, exponentials, logs)
    np.testing.assert_allclose(exponentials, np.exp(-x), rtol=1e-11)
    np.testing.assert_allclose(logs, np.log(x), rtol=0, atol=1e-12)


def test_bounds_checking_covers_vector_loads():
    @numba.njit(boundscheck=True)
    def copy(values, first):
        store(values, 0, load(values, first, ONE))

    copy(np.zeros(20, np.float32), 4)
    with pytest.raises(IndexError):
        copy(np.zeros(20, np.float32), 5)
