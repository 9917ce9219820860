"""Values that the door must locate or refuse."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import unbend
from unbend.data.checks import as_matrix

X = unbend.datasets.s_curve(1000)[0]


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
    assert unbend.quality.scores(X, embedding[:1000])["trust"] > 0.99


def test_a_column_of_dates_is_named():
    with pytest.raises(ValueError, match="'when' holds datetime"):
        unbend.UMAP().fit(pd.DataFrame({"x": X[:, 0], "when": pd.Timestamp(0)}))


def test_a_sparse_frame_is_mapped_as_sparse_rows():
    rows = np.where(X > 0.5, X, 0)[:300] + np.array([0, 0.1, 0])
    frame = pd.DataFrame(rows).astype(pd.SparseDtype(float, 0.0))
    assert not unbend.UMAP(n_epochs=5).fit(frame).map_.data.index.dense
    assert sp.issparse(as_matrix(frame))


def test_a_column_with_gaps_is_converted_alone_and_the_frame_is_kept():
    frame = pd.DataFrame(np.ones((5000, 40)))
    frame[40] = pd.array([None, *range(4999)], dtype="Int64")
    frame[41] = pd.Series([pd.NA, *range(4999)], dtype=object)
    before = frame.copy()
    tracemalloc.start()
    matrix, peak = as_matrix(frame), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * matrix.nbytes
    np.testing.assert_array_equal(matrix[:2, 40:], [[np.nan, np.nan], [0, 0]])
    pd.testing.assert_frame_equal(frame, before)
    assert frame.iloc[0, 41] is pd.NA


@pytest.mark.parametrize("kind", [pd.Series, pd.Index, pd.array])
def test_a_single_pandas_column_is_refused_as_no_table(kind):
    with pytest.raises(ValueError, match=r"2D|2-dimensional"):
        unbend.UMAP().fit(kind(X[:, 0]))
