"""The command finds clusters, names them and says which are stable."""

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import cell_counts
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import unbend

GROUPS = np.arange(180) % 3


def test_a_table_is_named_by_its_columns(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(180, 3)) + 12 * np.eye(3)[GROUPS], columns=list("abc"))
    frame = frame.assign(coat=np.array(["red", "grey", "blue"])[GROUPS], cluster="=mine")
    frame.loc[7, ["a", "b", "c", "coat"]] = np.nan
    frame.to_csv("t.csv", index=False)
    run("embed t.csv --use coat --carry cluster --resolution 0.3 -o m.csv --plot m.png")
    result = pd.read_csv("m.csv")
    assert result.loc[7, ["cluster", "cluster_name"]].isna().all()
    assert result.input_cluster.str.endswith("=mine").all()
    assert adjusted_rand_score(np.delete(GROUPS, 7), result.cluster.dropna()) == 1
    assert {"high a", "coat=red"} <= set(result.cluster_name[0].split(": ")[1].split(", "))
    assert result.cluster_stability.min() > 0.9


@pytest.mark.parametrize("method", ["umap", "isomap"])
def test_vectors_are_named_by_their_texts(run, method):
    X = np.random.default_rng(0).normal(size=(180, 30)) + 15 * np.eye(30)[GROUPS]
    subjects = np.array(["chess", "fonts", "audio"])[GROUPS]
    texts = [f"tool number {i} for {subject}" for i, subject in enumerate(subjects)]
    pd.DataFrame({"text": texts, "vector": list(X)}).to_parquet("t.parquet")
    run(f"embed t.parquet --cluster --method {method} -o m.parquet --save-model m.unbend")
    names = pd.read_parquet("m.parquet").cluster_name
    assert names.str.split(": ").str[1].tolist() == subjects.tolist()
    pd.DataFrame({"vector": list(X[:9] + 0.1)}).to_parquet("new.parquet")
    run("transform m.unbend new.parquet --labels cluster_name -o new.csv")
    assert pd.read_csv("new.csv").cluster_name.tolist() == names[:9].tolist()


def test_cells_are_named_by_genes_that_they_express(run):
    counts, kinds = cell_counts()
    genes = pd.DataFrame(index=[f"G{i}" for i in range(counts.shape[1])])
    anndata.AnnData(counts.astype("f4"), var=genes).write_h5ad("c.h5ad")
    run("embed c.h5ad --resolution 0.3 -o m.h5ad")
    cells = anndata.read_h5ad("m.h5ad")
    assert adjusted_rand_score(kinds, cells.obs.cluster) > 0.95
    assert list(cells.obs.cluster.cat.categories[:2]) == ["0", "1"]  # as scanpy needs them
    for name in cells.obs.cluster_name.cat.categories:
        x, own = (
            cells[:, name.split(": ")[1].split(", ")].X.toarray(),
            cells.obs.cluster_name == name,
        )
        assert (x[own].mean(axis=0) > 1.5 * x[~own].mean(axis=0)).all()


def test_normalised_genes_without_components_get_advice_that_works(run):
    counts, kinds = cell_counts()
    layers = {"counts": counts.astype("f4")}
    anndata.AnnData(np.log1p(layers["counts"]), layers=layers).write_h5ad("c.h5ad")
    run("embed c.h5ad -o m.csv")
    assert "--counts" in run.warnings
    run("embed c.h5ad --counts --resolution 0.3 -o m.csv")
    assert not run.warnings
    assert adjusted_rand_score(kinds, pd.read_csv("m.csv").cluster) > 0.95


def test_the_clusters_of_noise_are_called_unstable(run):
    np.save("x.npy", np.random.default_rng(0).normal(size=(1500, 20)))
    run("embed x.npy --cluster -o m.csv")
    assert pd.read_csv("m.csv").cluster_name.str.endswith(" (unstable): unnamed").all()


def test_the_page_marks_the_names_of_unstable_clusters(run, monkeypatch):
    X, seen = np.random.default_rng(0).normal(size=(600, 6)), {}
    X[:40] += 30
    pd.DataFrame(X).add_prefix("f").to_csv("t.csv", index=False)
    monkeypatch.setattr(unbend.plot, "html", lambda *_, **options: seen.update(options))
    run("embed t.csv --no-scale --cluster --plot m.html -o m.csv")
    is_marked = pd.Series(seen["names"][0]).str.startswith("(unstable) ")
    assert 0 < is_marked.sum() < len(X)
    assert is_marked.tolist() == (pd.read_csv("m.csv").cluster_stability < 0.6).tolist()


def test_the_page_gets_names_true_neighbours_and_the_columns_that_it_lacks(run, monkeypatch):
    X = np.random.default_rng(0).normal(size=(180, 120)) + 30 * np.eye(120)[GROUPS]
    X[7], X[12] = np.nan, X[9]
    pd.DataFrame(X).add_prefix("f").to_csv("t.csv", index=False)
    seen = {}
    monkeypatch.setattr(unbend.plot, "html", lambda *a, **options: seen.update(options, given=a[2]))
    run("embed t.csv --no-scale --resolution 0.3 --plot m.html --color cluster")
    assert seen["color"] == "cluster"
    np.testing.assert_allclose(seen["given"]["f0"], X[:, 0], rtol=1e-12)
    assert all(name.startswith(f"high f{i}") for i, name in enumerate(seen["names"][0][:3]))
    assert {"f0", "f1", "f2", "reliability"} <= set(seen["given"])
    assert len(seen["left_out"]) + sum(name.startswith("f") for name in seen["given"]) == 120
    nearest = np.argsort(cdist(X, X), axis=1, kind="stable")[:, :15]
    nearest[7] = -1
    assert seen["neighbors"][12, :2].tolist() == [9, 12]
    assert np.mean(seen["neighbors"] == nearest) > 0.99


def test_a_gene_colours_by_its_normalised_amount_and_dates_by_their_time(run, monkeypatch):
    counts, seen = cell_counts()[0], {}
    cells = anndata.AnnData(counts.astype("f4"))
    cells.var_names = [f"G{i}" for i in range(counts.shape[1])]
    cells.obs["day"] = (np.datetime64("2020-01-01") + np.arange(len(cells))).astype(str)
    cells.write_h5ad("c.h5ad")
    monkeypatch.setattr(unbend.plot, "html", lambda *a, **_: seen.update(a[2]))
    run("embed c.h5ad --color G5 --plot m.html")
    shares = counts.toarray()[:, 5] / counts.toarray().sum(axis=1)
    np.testing.assert_allclose(seen["G5"], np.log1p(1e4 * shares), atol=0.01)
    assert seen["day"].dtype.kind == "M"
