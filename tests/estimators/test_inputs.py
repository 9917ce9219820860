"""Values that the door must locate or refuse."""

import numpy as np
import pandas as pd
import pytest

import unbend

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
