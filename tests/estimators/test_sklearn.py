import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ESTIMATORS, curved, same_bits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import unbend

pytestmark = pytest.mark.parametrize("estimator", ESTIMATORS)
X = curved(200, 3)


@pytest.mark.filterwarnings("ignore:X has only")
def test_every_check_of_scikit_learn_passes(estimator):
    results = check_estimator(estimator())
    assert {result["status"] for result in results} == {"passed"}
    check_dataframe_column_names_consistency(estimator.__name__, estimator())


def test_it_works_in_a_cross_validated_pipeline(estimator, digits):
    pipeline = make_pipeline(
        estimator(n_components=3 if estimator is unbend.TSNE else 5), KNeighborsClassifier()
    )
    assert cross_val_score(pipeline, *digits, cv=2).mean() > 0.75


def test_pandas_keeps_its_index_and_names(estimator):
    frame = pd.DataFrame(X, index=[f"cell{i}" for i in range(200)], columns=["a", "b", "c"])
    model = estimator().set_output(transform="pandas")
    result, prefix = model.fit_transform(frame), estimator.__name__.lower()
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert (
        list(result.columns) == list(model.get_feature_names_out()) == [f"{prefix}0", f"{prefix}1"]
    )
    pd.testing.assert_frame_equal(model.transform(frame[::-3]), result[::-3], check_exact=True)
    with pytest.raises(ValueError, match="Column 1 is 'c', but was 'b'"):
        model.transform(frame[["a", "c", "b"]])


def test_polars_goes_in_and_comes_out(estimator):
    frame = pl.DataFrame(X, schema=["a", "b", "c"])
    model = estimator().set_output(transform="polars")
    assert same_bits(model.fit_transform(frame).to_numpy(), estimator().fit_transform(X))
    with pytest.raises(ValueError, match="Column 0 is 'b'"):
        model.transform(frame.select("b", "a", "c"))


def test_an_unfitted_model_says_so(estimator):
    for method in estimator().transform, estimator().novelty:
        with pytest.raises(NotFittedError):
            method(np.zeros((1, 3)))
