import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import ESTIMATORS, cell_counts, curved, run_python, same_bits
from sklearn.neighbors import KNeighborsClassifier
from test_update import rows_for

import unbend
from unbend.compact.steps import run_steps
from unbend.data.metrics import METRICS
from unbend.preprocessing import CountsPCA, TableEncoder
from unbend.runtime.archive import Archive, write_archive


def offset(small, model, X):
    """The median distance from the full model's positions, in radii."""
    distances = np.linalg.norm(small.transform(X) - model.transform(X), axis=1)
    return np.median(distances) / model.embedding_.var(axis=0).sum() ** 0.5


def assert_exports(small, X, folder, codes=None):
    small.save(folder / "small")
    small.to_onnx(folder / "small.onnx")
    points, novelty = small.transform(X, return_novelty=True)
    assert same_bits(unbend.load(folder / "small").transform(X), points)
    assert same_bits(small.transform(X[-1:]), points[-1:])
    assert same_bits(small.novelty(X[3:9]), novelty[3:9])
    rows = codes if codes is not None else X.toarray() if sp.issparse(X) else X
    session = onnxruntime.InferenceSession(
        folder / "small.onnx", providers=["CPUExecutionProvider"]
    )
    theirs = session.run(["positions", "novelty"], {"rows": np.asarray(rows, float)})
    np.testing.assert_allclose(theirs[0], points, atol=1e-4)
    np.testing.assert_allclose(theirs[1], novelty, atol=1e-4)


@pytest.fixture(scope="module")
def model(digits):
    return unbend.UMAP().fit(digits[0][::2])


def test_it_votes_about_as_the_full_model_does(model, digits):
    (X, labels), small = digits, model.compact()
    voter = KNeighborsClassifier(15).fit(model.embedding_, labels[::2])
    ours, full = (voter.score(one.transform(X[1::2]), labels[1::2]) for one in (small, model))
    assert ours > full - 0.03
    assert small.agreement_["median_offset"] == pytest.approx(
        offset(small, model, X[1::2]), rel=0.5
    )
    assert same_bits(model.set_params(n_jobs=1).compact().transform(X), small.transform(X))


def test_novelty_flags_strangers_and_one_percent_of_the_rest():
    X = curved(12_000, 20)
    small = unbend.UMAP().fit(X[:10_000]).compact()
    assert 0.002 < np.mean(small.novelty(X[10_000:]) > 1) < 0.03
    assert (small.novelty(np.random.default_rng(0).normal(size=(200, 20))) > 1).mean() > 0.97


def test_no_unit_is_a_training_row():
    X = curved(2000, 30)
    X[:3] += [[5], [-5], [9]]  # these have no group of their own
    small = unbend.UMAP().fit(X).compact()
    network, features = small.network, run_steps(small.steps, X.astype(float))
    gaps = np.linalg.norm(features[:, None] - network.means.T * network.steps, axis=2)
    assert gaps.min() > 0.05 * np.median(gaps.min(axis=1))  # a lone row's unit would be at 0
    assert len(unbend.UMAP().fit(X).compact(max_units=20).network.limits) <= 20


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", [name for name in METRICS if name != "precomputed"])
def test_every_metric_is_followed_and_exported(metric, container, tmp_path):
    X = container(rows_for(metric, 700))
    model = unbend.UMAP(metric=metric, n_epochs=40).fit(X[:600])
    small = model.compact()
    assert offset(small, model, X[600:]) < (0.6 if metric == "mahalanobis" else 0.25)
    assert np.mean(small.novelty(X[600:]) > 1) < 0.15
    assert_exports(small, X[600:], tmp_path)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_method_has_one(estimator):
    X, _ = unbend.datasets.s_curve(1200)
    model = estimator().fit(X[:1000])
    assert offset(model.compact(), model, X[1000:]) < 0.12


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_table_with_categories_and_gaps_is_prepared(metric, tmp_path):
    X = curved(900, 5, latent=2)
    table = (
        pd.DataFrame(X * [1, 1000, 1, 1, 1])
        .add_prefix("x")
        .assign(kind=np.where(X[:, 0] > 0, "Up", "Down"))
    )
    model = unbend.UMAP(metric=metric, preprocessor=TableEncoder()).fit(table[:800])
    small, new = model.compact(), table[800:].copy()
    new.loc[::3, "x1"], new.loc[::5, "kind"] = np.nan, None
    assert offset(small, model, new) < 0.1
    assert same_bits(small.transform(new.assign(kind=new.kind.str.upper())), small.transform(new))
    assert_exports(small, new, tmp_path, new.assign(kind=new.kind.map({"Down": 0, "Up": 1})))
    with pytest.warns(UserWarning, match="has not seen: Left"):
        assert np.isfinite(small.transform(new.assign(kind="Left"))).all()
    with pytest.raises(ValueError, match="has the columns"):
        small.transform(new[new.columns[::-1]])


def test_counts_are_prepared(tmp_path):
    (X, kinds), (new, new_kinds) = cell_counts(), cell_counts(60, seed=1)
    model = unbend.UMAP(preprocessor=CountsPCA()).fit(X)
    small = model.compact()
    assert (
        KNeighborsClassifier().fit(model.embedding_, kinds).score(small.transform(new), new_kinds)
        == 1
    )
    components = run_steps(small.steps[:-1], new.toarray().astype(float))
    np.testing.assert_allclose(components, model.preprocessor_.transform(new), atol=5e-3)
    assert_exports(small, new, tmp_path)
    with pytest.raises(ValueError, match="contains -1"):
        small.transform(-np.ones((1, X.shape[1])))


def test_it_loads_and_runs_with_numpy_alone(model, tmp_path):
    model.compact().save(tmp_path / "small")
    code = """
import sys, numpy
before = set(sys.modules)
import unbend
assert unbend.load(sys.argv[1]).transform(numpy.ones((1, 64))).shape == (1, 2)
print(*{name.split(".")[0] for name in set(sys.modules) - before} - set(sys.stdlib_module_names))
"""
    assert set(run_python(code, tmp_path / "small").split()) <= {"unbend", "numpy"}


def test_bad_input_and_damaged_files_are_named(model, tmp_path):
    small = model.compact()
    for X, message in (np.full((2, 64), np.nan), "nan at row 0"), (np.ones((2, 3)), "rows of 64"):
        with pytest.raises(ValueError, match=message):
            small.transform(X)
    assert np.isfinite(small.transform(np.full((1, 64), 1e90))).all()
    tiny = unbend.UMAP().fit(curved(100, 3).astype(float) * 1e-250).compact()
    with pytest.raises(ValueError, match="Row 1 of X is too large"):
        tiny.transform([[0, 0, 0], [1e90, 0, 0]])
    with pytest.raises(ValueError, match="at least 50 distinct"):
        unbend.UMAP().fit(curved(30, 3)).compact()
    small.save(path := tmp_path / "small")
    entries = Archive(path)._entries
    for name in entries.keys() - {"format", "version", "written_by", "feature_names"}:
        write_archive(path, entries | {name: np.ones((3, 3, 3), "f4")})
        with pytest.raises(unbend.ModelFileError):
            unbend.load(path)


def test_a_few_bad_cells_do_not_blind_the_novelty(digits):
    X, strangers = digits[0].copy(), np.random.default_rng(0).uniform(0, 16, (100, 64))
    X[:8, 5] = 999 * np.arange(1, 9)
    model = unbend.UMAP().fit(X)
    for seed in range(6):
        assert (model.compact(random_state=seed).novelty(strangers) > 1).mean() > 0.9
