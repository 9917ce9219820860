"""The command on single-cell files."""

import shutil
import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from helpers import cell_counts, curved, points, same_bits, vote
from sklearn.neighbors import KNeighborsClassifier

import unbend
from unbend.io.maps import read_map
from unbend.io.rows import Options, silence
from unbend.preprocessing import CountsPCA

GENES = [f"G{i}" for i in range(2500)]


def raw_cells(seed=0, n=240):
    counts, kinds = cell_counts(n, seed)
    obs = pd.DataFrame({"kind": pd.Categorical.from_codes(kinds, list("abc"))})
    obs.index = [f"c{i}" for i in range(n)]
    return anndata.AnnData(counts.astype("f4"), obs, pd.DataFrame(index=GENES))


def analysed(adata, scaled=False):
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    if scaled:
        adata.X = adata.X.toarray()
        sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, 10)
    return adata


def with_antibodies(counts):
    antibodies = np.random.default_rng(0).poisson(np.random.default_rng(1).gamma(1, 5e3, (240, 3)))
    types = ["Antibody Capture"] * 3 + ["Gene Expression"] * len(GENES)
    return sp.hstack([antibodies, counts], "csr"), ["A1", "A2", "A3", *GENES], types


@pytest.mark.parametrize("name", ["new.h5", "old.h5", "cells.h5ad"])
def test_counts_are_mapped_without_the_antibodies(run, name):
    counts = cell_counts()[0]
    whole, names, types = with_antibodies(counts)
    if name == "cells.h5ad":
        anndata.AnnData(whole, var=pd.DataFrame({"feature_types": types}, names)).write_h5ad(name)
    else:
        texts = {"features/name": names, "features/feature_type": types}
        whole, texts = (whole, texts) if name == "new.h5" else (counts, {"gene_names": GENES})
        with h5py.File(name, "w") as file:
            group = file.create_group("matrix" if name == "new.h5" else "GRCh38")
            group.update({part: getattr(whole, part) for part in ("data", "indices", "indptr")})
            group["shape"] = whole.shape[::-1]
            for key, values in (texts | {"barcodes": list(map(str, range(240)))}).items():
                group[key] = np.array(values, "S")
    run(f"embed {name} -o m.npy --save-model m.unbend")
    assert ("3 features that are not genes" in run.warnings) == (name != "old.h5")
    expected = unbend.UMAP(preprocessor=CountsPCA()).fit_transform(counts)
    assert same_bits(np.load("m.npy"), expected)
    run(f"transform m.unbend {name} -o t.npy")
    assert same_bits(np.load("t.npy"), expected)


def test_a_file_with_numbered_elements_gives_the_plain_ones_result(run):
    cells = analysed(raw_cells())
    cells.write_h5ad("plain.h5ad")
    cells.obs["per/cell"] = np.arange(240)
    cells.write_h5ad("numbered.h5ad", compat="0.14")
    for name in "plain", "numbered":
        assert "from X_pca" in run(f"embed {name}.h5ad -o {name}-map.h5ad")
    plain, numbered = (anndata.read_h5ad(f"{name}-map.h5ad") for name in ("plain", "numbered"))
    assert same_bits(plain.obsm["X_umap"], numbered.obsm["X_umap"])
    assert (plain.obsp["distances"] != numbered.obsp["distances"]).nnz == 0
    assert set(numbered.uns) == set(plain.uns)
    assert list(numbered.obs["per/cell"]) == list(range(240))


def test_scanpy_and_ingest_go_on_from_the_output(run):
    raw_cells().write_h5ad("raw.h5ad")
    run("embed raw.h5ad -o out.h5ad")
    result, query = anndata.read_h5ad("out.h5ad"), raw_cells(1, 90)
    assert same_bits(result.obsm["X_pca"], CountsPCA().fit_transform(result.X))
    with warnings.catch_warnings(action="ignore"):
        sc.tl.leiden(result, 0.1, flavor="igraph", n_iterations=2)
    assert len(pd.crosstab(result.obs["leiden"], result.obs["kind"]).stack().unique()) == 2
    truth = query.obs.pop("kind")
    unbend.anndata.ingest(query, result, "kind")
    assert np.mean(query.obs["kind"] == truth) > 0.95
    run("embed out.h5ad -o again.h5ad --save-model m.unbend")
    assert "Kept the input's neighbour graph" in run.warnings
    raw_cells(1, 90).write_h5ad("query.h5ad")
    run("transform m.unbend query.h5ad --labels kind -o placed.h5ad")
    placed = anndata.read_h5ad("placed.h5ad").obs
    assert list(placed["input_kind"]) == list(truth)
    assert np.mean(placed["kind"] == truth) > 0.95


@pytest.mark.parametrize("scaled", [False, True])
def test_a_query_is_projected_from_its_genes_and_not_by_its_own_components(run, scaled):
    reference, query = analysed(raw_cells(), scaled), analysed(raw_cells(1))
    query.obsm["X_pca"] *= -1
    reference.write_h5ad("reference.h5ad")
    query[:, ::-1].copy().write_h5ad("query.h5ad")
    run("embed reference.h5ad -o m.csv --save-model m.unbend")
    assert "Projected the genes" in run("transform m.unbend query.h5ad -o t.csv")
    voters = KNeighborsClassifier(1).fit(points("m.csv"), reference.obs["kind"])
    assert voters.score(points("t.csv"), query.obs["kind"]) > 0.95
    run("transform m.unbend reference.h5ad -o t.csv")
    np.testing.assert_array_equal(points("t.csv"), points("m.csv"))
    raw_cells(1).write_h5ad("raw.h5ad")
    assert "raw counts" in run("transform m.unbend raw.h5ad -o t.csv", fails=True)

    del reference.varm["PCs"]
    reference.write_h5ad("reference.h5ad")
    run("embed reference.h5ad --save-model m.unbend")
    assert "will need --part" in run.warnings
    assert "name it with --part" in run("transform m.unbend query.h5ad -o t.csv", fails=True)
    run("transform m.unbend query.h5ad --part X_pca -o t.csv")


def test_only_the_parts_that_are_needed_are_read(run):
    adata = raw_cells()
    adata.raw, adata.layers["other"] = adata.copy(), adata.X.copy()
    analysed(adata).write_h5ad("a.h5ad")
    run("embed a.h5ad --part raw -o m.csv")
    expected = unbend.UMAP(preprocessor=CountsPCA()).fit_transform(adata.raw.X)
    assert same_bits(points("m.csv"), expected)
    shutil.copy("a.h5ad", "b.h5ad")
    with h5py.File("b.h5ad", "r+") as file:
        del file["layers/other/data"], file["X/data"], file["raw/X/data"]
    run("embed b.h5ad -o m.csv")
    assert vote(points("m.csv"), adata.obs["kind"].cat.codes.to_numpy()) > 0.95


def test_a_umap_is_drawn_rather_than_the_places_in_the_tissue(tmp_path):
    maps = {"spatial": np.zeros((5, 2)), "X_a": np.zeros((5, 2)), "X_umap_2": np.ones((5, 2))}
    anndata.AnnData(np.zeros((5, 1)), obsm=maps).write_h5ad(tmp_path / "a.h5ad")
    assert read_map(str(tmp_path / "a.h5ad"), Options(say=silence))[0].all()


def test_the_map_that_embed_added_is_scored_rather_than_an_older_one(run):
    X = curved(120, 5)
    old = np.random.default_rng(0).normal(size=(120, 2))
    anndata.AnnData(X, obsm={"X_umap": old}).write_h5ad("a.h5ad")
    run("embed a.h5ad --method tsne --max-iter 20 -o m.h5ad --save-model m.unbend")
    run("transform m.unbend a.h5ad -o m.csv")
    new = anndata.read_h5ad("m.h5ad").obsm["X_tsne"]
    assert "X_tsne" in run("score a.h5ad m.h5ad")
    for given in "m.h5ad", "m.csv --model m.unbend":
        run(f"score a.h5ad {given} -o s.h5ad")
        maps = anndata.read_h5ad("s.h5ad").obsm
        assert same_bits(maps["X_umap"], old)
        np.testing.assert_allclose(maps["X_tsne"], new, atol=1e-5)


def test_a_query_that_was_normalised_otherwise_is_noticed(run):
    reference, query = analysed(raw_cells()), raw_cells(1)
    query.write_h5ad("raw.h5ad")
    sc.pp.normalize_total(query, target_sum=2000)
    sc.pp.log1p(query)
    query.write_h5ad("query.h5ad")
    reference.write_h5ad("reference.h5ad")
    run("embed reference.h5ad --save-model m.unbend")
    run("transform m.unbend query.h5ad -o t.csv")
    assert "target_sum" in run.warnings
    run("embed reference.h5ad --part X --save-model m.unbend")
    assert "raw counts" in run("transform m.unbend raw.h5ad -o t.csv", fails=True)


def test_a_total_counts_only_the_references_genes_and_a_pca_may_be_of_a_layer(run):
    raw_cells()[:, ::5].copy().write_h5ad("few.h5ad")
    run("embed few.h5ad -o out.h5ad")
    same = unbend.anndata.ingest(raw_cells(), few := anndata.read_h5ad("out.h5ad"), copy=True)
    np.testing.assert_allclose(same.obsm["X_pca"], few.obsm["X_pca"], atol=0.01)
    (cells := raw_cells()).layers["log"] = analysed(raw_cells()).X
    cells.write_h5ad("query.h5ad")
    sc.pp.pca(cells, 10, use="layers.log")
    cells.write_h5ad("reference.h5ad")
    run("embed reference.h5ad -o m.csv --save-model m.unbend")
    run("transform m.unbend query.h5ad -o t.csv")
    np.testing.assert_allclose(points("t.csv"), points("m.csv"), atol=0.01)
