"""Hard inputs, for every estimator, on the exact and the approximate search."""

import functools

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, same_bits, searching, vote
from scipy.spatial import KDTree
from sklearn.datasets import make_blobs

import unbend
from unbend.datasets import s_curve
from unbend.quality import scores, unrolled

X, SHEET = s_curve(1000)


@pytest.fixture(params=ESTIMATORS)
def make(request, nn_method):
    return functools.partial(searching, request.param, nn_method)


def trust(embedding):
    return scores(X, embedding / np.abs(embedding).max())["trust"]


@pytest.mark.parametrize("n", [1, 2, 3, 9])
def test_fewer_rows_than_neighbours(make, n):
    with pytest.warns(UserWarning, match="n_neighbors is lowered"):
        model = make().fit(X[:n])
    assert np.isfinite(model.embedding_).all()
    assert len(np.unique(model.embedding_, axis=0)) == n
    assert np.isfinite(model.transform(X[:20])).all()
    assert (model.novelty(X[:20]) >= 0).all()


def test_equal_rows_are_one_point(make):
    with pytest.warns(UserWarning, match="All 100 rows of X are equal"):
        assert not np.ptp(make().fit_transform(np.full((100, 4), 7.0)), axis=0).any()


def test_a_much_repeated_row_has_one_position(make):
    embedding = make().fit_transform(np.vstack([X, np.repeat(X[:1], 500, axis=0)]))
    assert (embedding[1000:] == embedding[0]).all()
    assert trust(embedding[:1000]) > trust(make().fit_transform(X)) - 0.005


def test_tied_distances(make):
    grid = np.indices((30, 30)).reshape(2, -1).T
    assert scores(grid, make().fit_transform(np.pad(grid, ((0, 0), (0, 1)))))["trust"] > 0.98


@pytest.mark.parametrize(
    "change",
    [
        lambda X: (X * 1e20).astype(np.float32),
        lambda X: (X * 1e-25).astype(np.float32),
        lambda X: X * 1e300,
        lambda X: X + 1e8,
        lambda X: np.column_stack([X, np.full((len(X), 3), 1e9)]).astype(np.float32),
    ],
    ids=["huge", "tiny", "past float32", "offset", "constant columns"],
)
def test_scale_and_offset_do_not_matter(make, change):
    assert trust(make().fit_transform(change(X))) > trust(make().fit_transform(X)) - 0.005


def test_an_outlier_leaves_the_map_bounded(make):
    embedding = make().fit_transform(np.vstack([X, [1e9, 1e9, 1e9]]))
    assert np.abs(embedding).max() < 20 * embedding[:-1].std()
    assert trust(embedding[:-1]) > trust(make().fit_transform(X)) - 0.005


@pytest.mark.parametrize("count", [50, 5000])
def test_components_are_counted_and_kept_apart(make, count):
    blobs, labels = make_blobs(count * 12, 8, centers=count, center_box=(-300, 300), random_state=0)
    model = make(n_neighbors=10).fit(blobs)
    missed = 0 if model.nn_method == "exact" else 0.02  # a missed neighbour can join two
    assert (1 - missed) * count <= model.n_connected_components_ <= count
    assert np.abs(model.embedding_).max() < 10 * model.embedding_.std()
    assert vote(model.embedding_, labels, 5) > 0.97


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_the_first_bad_value_is_located(make, metric, value, name):
    bad = X.copy()
    bad[[41, 700], [2, 0]] = value
    with pytest.raises(ValueError, match=f"{name} at row 41, column 2"):
        make(metric=metric).fit(bad)
    with pytest.raises(ValueError, match=f"{name} at row 41, column 2"):
        make(metric=metric).fit(X[:100]).transform(bad)


def test_other_marks_of_missing_values_are_located():
    frame = pd.DataFrame(X).astype("Float64")
    frame.iloc[3, 1] = pd.NA
    marked = X.copy()
    marked[3, 1] = 9.97e36
    objects = pd.DataFrame(X).astype(object)
    objects.iloc[3, 1] = pd.NA
    listed = X.tolist()
    listed[3][1] = None
    for bad in frame, objects, marked, listed, np.ma.masked_greater(marked, 1e30):
        with pytest.raises(ValueError, match="at row 3, column 1"):
            unbend.UMAP().fit(bad)


def test_data_that_float32_cannot_resolve_is_refused(digits):
    marked = digits[0].copy()
    marked[::3, 7] = 9.97e36
    with pytest.raises(ValueError, match=r"9.97e\+36 at row \d+, column 7"):
        unbend.UMAP().fit(marked)
    with pytest.raises(ValueError, match="orders of magnitude"):
        unbend.UMAP().fit(np.vstack([X, X[:800] + 1e12]))
    with pytest.warns(UserWarning, match="99 rows of X differ too little"):
        unbend.UMAP().fit(np.vstack([X, X[:100] + 1e12]))


def test_a_wide_range_that_float32_can_resolve_is_mapped():
    embedding = unbend.UMAP().fit_transform(np.vstack([X * 1e-20, X[:100]]))
    assert trust(embedding[:1000]) > 0.99


def test_a_column_of_dates_is_named():
    with pytest.raises(ValueError, match="'when' holds datetime"):
        unbend.UMAP().fit(pd.DataFrame({"x": X[:, 0], "when": pd.Timestamp(0)}))


def test_zero_rows_under_cosine_share_a_position(make):
    with pytest.warns(UserWarning, match="all-zero"):
        embedding = make(metric="cosine").fit_transform(np.vstack([X, np.zeros((20, 3))]))
    assert np.isfinite(embedding).all()
    assert (embedding[1000:] == embedding[-1]).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_container_and_the_dtype_do_not_matter(make, metric, digits, tmp_path):
    plain = digits[0][:200]
    np.save(tmp_path / "X.npy", plain)
    expected = make(metric=metric).fit_transform(plain)
    assert expected.dtype == (np.float32 if make.args[0] is unbend.UMAP else np.float64)
    for same in (
        *(plain.astype(dtype) for dtype in (np.uint8, np.int64, np.float16, np.float32, ">f4")),
        np.asfortranarray(plain),
        np.repeat(plain, 2, axis=1)[:, ::2],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        plain.tolist(),
    ):
        assert same_bits(make(metric=metric).fit_transform(same), expected)
    bits = plain > 8
    assert same_bits(*(make(metric=metric).fit_transform(one) for one in (bits, bits * 1.0)))


def test_input_and_output_are_not_aliased(make):
    mine = X.astype(np.float32)
    model = make()
    embedding = model.fit_transform(mine)
    assert same_bits(mine, X.astype(np.float32))
    before, fitted = model.transform(X + 0.01), embedding.copy()
    mine[:], embedding[:] = 0, 0
    assert same_bits(model.transform(X + 0.01), before)
    assert same_bits(model.embedding_, fitted)


def test_a_failed_fit_keeps_the_earlier_model(make):
    model = make().fit(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((50, 7), np.nan))
    assert same_bits(model.transform(X), model.embedding_)


def test_a_long_line_is_untangled(make):
    along = np.sort(np.random.default_rng(0).random(10_000))[:, None]
    embedding = make().fit_transform(along * [1, 2, 3])
    assert unrolled(along, embedding) > 0.9  # an eigenmap bends it into a parabola
    near = KDTree(embedding).query(embedding, 10)[1]
    assert np.mean(np.abs(near - np.arange(10_000)[:, None]) > 100) < 0.002
