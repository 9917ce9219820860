"""Against the real scanpy."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import same_bits, vote
from sklearn.metrics import adjusted_rand_score

import unbend

pytestmark = pytest.mark.filterwarnings("ignore")  # scanpy's own deprecations


@pytest.fixture(scope="module")
def sc():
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
