"""The public preparations, alone and inside a model."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scanpy as sc
import scipy.sparse as sp
from helpers import cell_counts, same_bits, vote
from scipy.linalg import subspace_angles
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import parametrize_with_checks

import unbend
from unbend.preprocessing import CountsPCA, TableEncoder


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=300)
    columns = {
        "age": rng.normal(40 + 30 * group, 4),
        "town": np.array(["Oslo", "Lima", "Pune"])[group + rng.integers(2, size=300)],
        "income": rng.normal(3e4 + 3e4 * group, 4e3),
        "ward": rng.choice([7, 12, 300], 300),
    }
    return pd.DataFrame(columns)


@parametrize_with_checks([TableEncoder(), CountsPCA()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_levels", [2, 10, 64, 65, 500])
def test_a_differing_category_weighs_as_a_scaled_number_whatever_its_levels(n_levels):
    rng = np.random.default_rng(0)
    codes = np.arange(1000) % n_levels
    frame = pd.DataFrame({"x": rng.normal(0, 50, 1000), "c": [f"level {c}" for c in codes]})
    rows, differ = TableEncoder().fit_transform(frame), pdist(codes[:, None]) > 0
    by_number, by_category = (pdist(part, "sqeuclidean") for part in (rows[:, :1], rows[:, 1:]))
    assert by_category[differ].mean() == pytest.approx(by_number.mean(), rel=0.1)
    assert by_category[differ].min() > 0.5 > by_category[~differ].max()
    assert rows.shape[1] <= 65


def test_pandas_polars_and_lists_give_the_same_rows(table):
    encoder = TableEncoder(categorical=["ward"]).fit(table)
    rows = encoder.transform(table)
    assert encoder.categories_ == {"town": ["Lima", "Oslo", "Pune"], "ward": ["12", "300", "7"]}
    assert list(encoder.get_feature_names_out()[1:3]) == ["income", "town=Lima"]
    for other in table.astype({"town": "category", "ward": float}), pl.from_pandas(table):
        assert same_bits(TableEncoder(categorical=["ward"]).fit_transform(other), rows)
    assert same_bits(TableEncoder(categorical=[3]).fit_transform(table.to_numpy().tolist()), rows)
    back = encoder.inverse_transform(rows)
    assert list(back[:, 1]) == list(table["town"])
    np.testing.assert_allclose(back[:, 2].astype(float), table["income"])


def test_an_unseen_category_is_reported_and_equally_far_from_all(table):
    encoder = TableEncoder().fit(table)
    known = encoder.transform(table[:1].loc[[0] * 3].assign(town=["Oslo", "Lima", "Pune"]))
    with pytest.warns(UserWarning, match="'town' has categories .* not seen: Kyiv"):
        new = encoder.transform(table[:1].assign(town="Kyiv"))
    assert np.ptp(cdist(new, known)) == 0


def test_spellings_of_a_word_are_one_category_but_genotypes_are_not():
    frame = pd.DataFrame({"sex": ["Male", "MALE", "Male", "male.", "Zo\u00eb", "Zoe\u0308"]})
    frame["genotype"] = ["AA", "Aa", "aa", "A/a", "a/a", "AA"]
    with pytest.warns(UserWarning, match="Male = MALE = male"):
        encoder = TableEncoder().fit(frame)
    assert list(map(len, encoder.categories_.values())) == [2, 5]
    assert same_bits(encoder.transform(frame[:1].assign(sex="male")), encoder.transform(frame[:1]))


def test_a_gap_takes_the_nearest_rows_value_alone_as_in_a_batch(table):
    table = table.drop(columns=["ward", "town"]).assign(height=np.arange(300.0) ** 2 % 37)
    encoder = TableEncoder().fit(table[:200])
    holed = table[200:].assign(income=np.nan)
    filled, scale = encoder.transform(holed), encoder.scale_
    present = [part[["age", "height"]] / scale[[0, 2]] for part in (holed, table[:200])]
    nearest = cdist(*present).argmin(axis=1)
    np.testing.assert_allclose(filled[:, 1] * scale[1], table["income"][nearest])
    assert same_bits(np.vstack([encoder.transform(holed[i : i + 1]) for i in range(100)]), filled)


def test_a_few_narrow_columns_have_all_columns_scaled():
    X = np.random.default_rng(0).normal(size=(200, 12))
    assert (TableEncoder().fit(X).scale_ == 1).all()
    X[:, :2] /= 100
    np.testing.assert_allclose(TableEncoder().fit_transform(X).std(axis=0), 1, atol=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(age=pd.Timestamp("2020-01-01")), "'age' holds timestamp"),
        (lambda f: f.assign(age="old"), "'age' held numbers"),
        (lambda f: f.assign(age=np.inf), "infinity"),
        (lambda f: f.drop(columns="town"), "town"),
    ],
)
def test_an_unfit_column_is_named(table, change, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(table).transform(change(table))


def test_counts_give_scanpys_genes_and_components():
    counts = cell_counts()[0]
    ours = CountsPCA(10, n_genes=500).fit(counts)
    adata = anndata.AnnData(counts.toarray().astype(float))
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.filter_genes(adata, min_cells=3)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=500, subset=True)
    sc.pp.scale(adata, max_value=10)
    assert list(ours.genes_) == list(adata.var_names.astype(int))
    truth = PCA(10, svd_solver="full").fit(adata.X)
    assert subspace_angles(ours.components_.T, truth.components_.T).max() < 1e-2
    scores = ours.transform(counts)
    np.testing.assert_allclose(abs(scores), abs(truth.transform(adata.X)), atol=0.02)
    assert same_bits(ours.transform(counts[5:6].toarray()), scores[5:6])
    with pytest.raises(ValueError, match="normalised"):
        ours.transform(sp.csr_array(counts).log1p())


@pytest.mark.parametrize("kind", ["table", "counts"])
def test_a_model_keeps_its_preprocessor(table, tmp_path, kind):
    if kind == "table":
        X, labels, given = table, table["age"] > 55, TableEncoder(categorical=["ward"])
        X.loc[::7, "income"] = X.loc[::11, "town"] = None
    else:
        (X, labels), given = cell_counts(), CountsPCA(10)
    model = unbend.UMAP(preprocessor=given).fit(X[:200])
    assert not hasattr(given, "n_features_in_")
    assert same_bits(model.embedding_, unbend.UMAP().fit_transform(given.fit_transform(X[:200])))
    model.save(tmp_path / "m")
    loaded = unbend.load(tmp_path / "m")
    assert loaded.preprocessor.get_params() == given.get_params()
    assert same_bits(loaded.preprocessor_.transform(X), given.transform(X))
    assert same_bits(loaded.transform(X), model.transform(X))
    assert vote(loaded.transform(X), np.asarray(labels, int)) > 0.95
