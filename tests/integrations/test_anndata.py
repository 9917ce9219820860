"""Against the real scanpy."""

import numpy as np
import pytest
import scipy.sparse as sp
from anndata import AnnData
from anndata.acc import A
from helpers import same_bits, vote
from sklearn.metrics import adjusted_rand_score

import unbend

pytestmark = pytest.mark.filterwarnings("ignore")  # scanpy's own deprecations


@pytest.fixture(scope="module")
def sc(umap_learn):
    import matplotlib

    matplotlib.use("agg")
    return pytest.importorskip("scanpy")


@pytest.fixture
def cells(sc):
    rng = np.random.default_rng(0)
    kinds = rng.integers(4, size=600)
    counts = rng.poisson(rng.gamma(0.5, 2, (4, 120))[kinds])
    adata = sc.AnnData(sp.csr_matrix(np.log1p(counts), dtype=np.float32))
    adata.obs["kind"] = np.array(["B", "T", "NK", "DC"])[kinds]
    adata.var_names = [f"gene{i}" for i in range(120)]
    sc.pp.pca(adata, 20)
    return adata


def codes(adata):
    return np.unique(adata.obs["kind"], return_inverse=True)[1]


def test_the_keys_hold_what_scanpys_hold(sc, cells):
    theirs = sc.pp.neighbors(cells, n_pcs=10, copy=True)
    ours = unbend.anndata.neighbors(cells, n_pcs=10, copy=True)
    assert "neighbors" not in cells.uns
    assert ours.uns["neighbors"] == theirs.uns["neighbors"]
    for key in "distances", "connectivities":
        assert abs(ours.obsp[key] - theirs.obsp[key]).max() < 1e-3


def test_scanpy_works_on_the_result(sc, cells, tmp_path):
    unbend.anndata.neighbors(cells)
    unbend.anndata.umap(cells)
    unbend.anndata.eigenmaps(cells)
    assert cells.uns["umap"]["params"] == pytest.approx({"a": 0.583, "b": 1.334}, abs=1e-3)
    assert (
        vote(cells.obsm["X_umap"], codes(cells))
        == vote(cells.obsm["X_eigenmaps"], codes(cells))
        == 1
    )
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2, resolution=0.2)
    assert adjusted_rand_score(cells.obs["kind"], cells.obs["leiden"]) == 1
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2, resolution=2)  # so that clusters touch
    sc.tl.paga(cells)
    sc.pl.paga(cells, show=False)
    unbend.anndata.umap(cells, init_pos="paga", key_added="from_paga")
    assert vote(cells.obsm["from_paga"], codes(cells)) == 1
    assert sc.pl.umap(cells, color="leiden", show=False).collections
    cells.write_h5ad(tmp_path / "cells.h5ad")
    again = sc.read_h5ad(tmp_path / "cells.h5ad")
    unbend.anndata.umap(again)
    assert same_bits(again.obsm["X_umap"], cells.obsm["X_umap"])


def test_the_map_follows_the_stored_graph_and_needs_nothing_else(sc, cells):
    shuffled = np.random.default_rng(0).permutation(600)
    cells.obsm["other"] = cells.obsm["X_pca"][shuffled]
    sc.pp.neighbors(cells, use_rep="other", key_added="theirs")
    unbend.anndata.umap(cells, neighbors_key="theirs", init_pos="random")
    assert vote(cells.obsm["X_umap"], codes(cells)[shuffled]) > 0.99
    bare = sc.AnnData(obs=cells.obs, obsp={"connectivities": cells.obsp["theirs_connectivities"]})
    unbend.anndata.umap(bare)
    assert vote(bare.obsm["X_umap"], codes(cells)[shuffled]) > 0.99
    bare.obsm["start"] = cells.obsm["X_umap"]
    unbend.anndata.umap(bare, init_pos="start", maxiter=0)
    assert same_bits(bare.obsm["X_umap"], bare.obsm["start"])
    with pytest.raises(ValueError, match="neighbors first"):
        unbend.anndata.umap(cells)


def test_the_transformer_serves_scanpy_and_scikit_learn(sc, cells):
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline

    theirs = sc.pp.neighbors(cells, copy=True)
    sc.pp.neighbors(cells, transformer=unbend.NeighborsTransformer(15))
    assert abs(cells.obsp["connectivities"] - theirs.obsp["connectivities"]).max() < 1e-3
    X, labels = cells.obsm["X_pca"], codes(cells)
    steps = unbend.NeighborsTransformer(5), KNeighborsClassifier(5, metric="precomputed")
    assert make_pipeline(*steps).fit(X[:400], labels[:400]).score(X[400:], labels[400:]) == 1


@pytest.fixture
def reference(sc, cells):
    known = cells[(cells.obs["kind"] != "DC") & (np.arange(600) < 450)].copy()
    sc.pp.pca(known, 20, mask_var=np.arange(120) >= 10)
    unbend.anndata.neighbors(known, n_pcs=15)
    unbend.anndata.umap(known)
    return known


def test_ingest_matches_genes_by_name_and_centres_on_the_reference(reference):
    own = (reference.obs["kind"] == "T").to_numpy()
    query = reference[own].copy()[:, ::-1].copy()
    unbend.anndata.ingest(query, reference, "kind")
    np.testing.assert_allclose(query.obsm["X_pca"], reference.obsm["X_pca"][own], atol=1e-3)
    np.testing.assert_allclose(query.obsm["X_umap"], reference.obsm["X_umap"][own], atol=1e-3)
    assert (query.obs["kind"] == "T").all()
    assert (query.obs["kind_confidence"] == 1).all()


def test_ingest_uses_the_layer_of_the_pca_and_refuses_a_stale_one(sc, reference):
    reference.layers["squared"] = reference.X.power(2)
    sc.pp.pca(reference, 20, layer="squared")
    query = unbend.anndata.ingest(reference[:50].copy(), reference, copy=True)
    np.testing.assert_allclose(query.obsm["X_pca"], reference.obsm["X_pca"][:50], atol=1e-2)
    reference.layers["squared"] = reference.X
    with pytest.raises(ValueError, match="do not give its obsm"):
        unbend.anndata.ingest(query, reference)


def test_ingest_labels_new_cells_and_reports_missing_genes(cells, reference):
    query = cells[450:, 15:].copy()
    truth = query.obs.pop("kind").to_numpy()
    with pytest.warns(UserWarning, match="lacks 5 of the 110 genes"):
        unbend.anndata.ingest(query, reference, ["kind"])
    seen = truth != "DC"
    assert (query.obs["kind"][seen] == truth[seen]).all()
    assert query.obs["novelty"][~seen].median() > 1 > query.obs["novelty"][seen].median()
    query.var_names = query.var_names.str.upper()
    with pytest.raises(ValueError, match="named alike"):
        unbend.anndata.ingest(query, reference, "kind")


def test_scanpys_other_arguments_and_newer_keys_are_taken(sc, cells):
    unbend.anndata.neighbors(cells, random_state=3)
    unbend.anndata.umap(cells, random_state=3)
    newer = cells.copy()
    newer.obsm, newer.varm = {"pca": cells.obsm["X_pca"]}, {"pca": cells.varm["PCs"]}
    unbend.anndata.neighbors(newer, method="umap", knn=True, rng=np.random.default_rng(3))
    unbend.anndata.umap(newer, method="umap", init_pos=None, rng=3, key_added="umap")
    assert same_bits(newer.obsm["umap"], cells.obsm["X_umap"])
    query = unbend.anndata.ingest(sc.AnnData(cells.X[:40], var=cells.var), newer, copy=True)
    np.testing.assert_allclose(query.obsm["pca"], cells.obsm["X_pca"][:40], atol=1e-3)
    for refused in {"method": "gauss"}, {"knn": False}:
        with pytest.raises(ValueError, match="does not support"):
            unbend.anndata.neighbors(cells, **refused)


def test_a_graph_of_several_modalities_is_laid_out(cells):
    unbend.anndata.neighbors(cells)
    per_modality = {"use_rep": {"rna": "X_pca", "atac": -1}, "n_pcs": {"rna": 20, "atac": -1}}
    cells.uns["neighbors"]["params"] |= per_modality
    unbend.anndata.umap(cells)
    assert vote(cells.obsm["X_umap"], codes(cells)) == 1


@pytest.mark.parametrize("dense", [False, True])
def test_a_backed_file_gives_the_result_in_memory(sc, cells, dense, tmp_path):
    cells.X = cells.X.toarray() if dense else cells.X
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = sc.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for adata in cells, backed:
        unbend.anndata.neighbors(adata, use_rep="X")
        unbend.anndata.umap(adata)
    assert same_bits(backed.obsm["X_umap"], cells.obsm["X_umap"])


def test_replicates_and_remote_cells_are_placed_as_the_estimator_places_them(sc, digits):
    X, labels = (part[:600] for part in digits)
    rows = np.repeat(X, 8, axis=0) + np.random.default_rng(0).normal(0, 0.01, (4800, 64))
    adata = sc.AnnData(np.vstack([rows, np.full((30, 64), 99.0)]))
    unbend.anndata.neighbors(adata, use_rep="X")
    unbend.anndata.umap(adata)
    points = adata.obsm["X_umap"]
    assert vote(points[:4800:8], labels) > 0.95
    assert np.linalg.norm(points[:4800] - points[-1], axis=1).min() > 0.5
    assert unbend.quality.sprawl(points) < 2


def sequenced(sc, kinds, seed):
    """Counts of five types. Type 4 differs from type 3 in only a twentieth of the genes."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.6, 1, 600) * np.exp(
        rng.normal(size=(5, 600)) * (rng.random((5, 600)) < 0.3)
    )
    rates[4] = rates[3] + 2 * (np.arange(600) < 30)
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rates[kinds] * rng.lognormal(0, 0.3, (len(kinds), 1)))
    adata = sc.AnnData(sp.csr_matrix(counts, dtype=np.float32))
    adata.obs["kind"], adata.layers["counts"] = kinds.astype(str), adata.X.copy()
    sc.pp.normalize_total(adata, target_sum=1e3)
    sc.pp.log1p(adata)
    return adata


def atlas(sc, kinds, **scaling):
    reference = sequenced(sc, np.resize(kinds, 1200), 1)
    if scaling:
        sc.pp.scale(reference, **scaling)
    sc.pp.pca(reference, 30)
    unbend.anndata.neighbors(reference)
    unbend.anndata.umap(reference)
    return reference


@pytest.mark.parametrize("scaling", [{}, {"max_value": 10}])
@pytest.mark.parametrize("missing", [0, 4])
def test_a_type_that_the_reference_lacks_is_unmatched(sc, missing, scaling):
    reference = atlas(sc, np.delete(np.arange(5), missing), **scaling)
    for kinds in np.arange(400) % 5, np.arange(4000) % 5, np.full(80, missing), np.full(900, 2):
        result = unbend.anndata.ingest(sequenced(sc, kinds, 2), reference, "kind", copy=True).obs
        assert np.mean(result["unmatched"] == (kinds == missing)) > 0.95
        assert (result["kind_confidence"][result["unmatched"]] < 0.5).all()


@pytest.mark.parametrize("size", [1, 5, 30])
def test_a_few_ordinary_cells_are_matched(sc, size):
    query = sequenced(sc, np.arange(size) % 5, 2)
    assert (
        not unbend.anndata.ingest(query, atlas(sc, np.arange(5)), copy=True).obs["unmatched"].any()
    )


@pytest.mark.parametrize("scaling", [{}, {"max_value": 10}])
def test_one_cell_in_a_hundred_is_novel_although_the_pca_was_learnt_on_the_reference(sc, scaling):
    query = sequenced(sc, np.arange(3000) % 5, 2)
    unbend.anndata.ingest(query, atlas(sc, np.arange(5), **scaling))
    assert 0.003 < np.mean(query.obs["novelty"] > 1) < 0.03


@pytest.mark.parametrize("centred", [True, False])
def test_a_query_gets_the_references_scaling_however_it_comes(sc, centred):
    reference = atlas(sc, np.arange(5), zero_center=centred, max_value=10)
    reference.varm["PCs"][~reference.varm["PCs"].any(axis=1)] = np.nan
    plain = sequenced(sc, np.arange(1200) % 5, 1)[::5].copy()  # the reference's own cells of a type
    by_itself = sc.pp.scale(plain, zero_center=centred, copy=True)
    for query in plain, by_itself, reference[::5].copy():
        scores = unbend.anndata.ingest(query, reference, copy=True).obsm["X_pca"]
        assert np.abs(scores - reference.obsm["X_pca"][::5]).mean() < 0.02


def test_a_query_on_another_scale_is_refused(sc):
    plain, scaled = atlas(sc, np.arange(5)), atlas(sc, np.arange(5), max_value=10)
    query = sequenced(sc, np.arange(200) % 5, 2)
    raw, unlogged = (sc.AnnData(X) for X in (query.layers["counts"], query.X.expm1() * 10))
    for reference in plain, scaled:
        with pytest.raises(ValueError, match="raw counts"):
            unbend.anndata.ingest(raw, reference)
        with pytest.raises(ValueError, match="times as wide"):
            unbend.anndata.ingest(unlogged, reference)
    with pytest.raises(ValueError, match="query is scaled"):
        unbend.anndata.ingest(sc.AnnData(sc.pp.scale(query.X.toarray())), plain)
    del scaled.var["std"]
    with pytest.raises(ValueError, match="do not say how"):
        unbend.anndata.ingest(query, scaled)


def test_scanpys_reduced_blood_cells_serve_as_a_reference(sc):
    reference = sc.datasets.pbmc68k_reduced()  # it ships with scanpy; its unused genes have NaN
    query = unbend.anndata.ingest(reference[:200].copy(), reference, "bulk_labels", copy=True)
    assert np.mean(query.obs["bulk_labels"] == reference.obs["bulk_labels"][:200]) > 0.75
    assert query.obs["unmatched"].mean() < 0.05


def test_a_reference_that_was_scaled_again_takes_its_sibling_as_it_is(sc):
    cells = sequenced(sc, np.arange(1500) % 5, 1)
    sc.pp.filter_genes(cells, min_cells=30)
    sc.pp.scale(cells)
    reference, query = cells[:1200].copy(), cells[1200:].copy()
    sc.pp.scale(reference)
    sc.pp.pca(reference, 20)
    unbend.anndata.neighbors(reference)
    unbend.anndata.umap(reference)
    assert unbend.anndata.ingest(query, reference, copy=True).obs["unmatched"].mean() < 0.05


def test_repeated_cells_are_neither_unmatched_nor_novel(sc):
    reference = sequenced(sc, np.arange(300) % 5, 1)[np.arange(1500) % 300].copy()
    sc.pp.pca(reference, 20)
    unbend.anndata.neighbors(reference)
    unbend.anndata.umap(reference)
    query = sequenced(sc, np.arange(200) % 5, 2)[np.arange(2000) % 200].copy()
    result = unbend.anndata.ingest(query, reference, copy=True).obs
    assert max(result["unmatched"].mean(), np.mean(result["novelty"] > 1)) < 0.08


def test_scanpys_accessors_choose_the_features(sc):

    X = np.random.default_rng(0).normal(size=(80, 6))
    cells = AnnData(X, obsm={"half": X[:, :3]}, layers={"twice": 2 * X})
    for use, key in (A.obsm["half"], "half"), ("obsm.half", "half"), (A.X, "X"):
        ours, plain = (
            unbend.anndata.neighbors(cells, copy=True, **given)
            for given in ({"use": use}, {"use_rep": key})
        )
        assert ours.uns["neighbors"] == plain.uns["neighbors"]
        assert (ours.obsp["distances"] != plain.obsp["distances"]).nnz == 0
    with pytest.raises(ValueError, match="Copy a layer into obsm"):
        unbend.anndata.tsne(cells, use=A.layers["twice"])
    sc.pp.neighbors(cells, use=A.layers["twice"])
    unbend.anndata.umap(cells)
    with pytest.raises(ValueError, match="found in the layer 'twice'"):
        unbend.anndata.ingest(cells.copy(), cells)
