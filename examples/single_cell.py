"""From 10x counts to a UMAP of all cells, then an eigenmap of one lineage beside it.

    pip install ".[anndata]" igraph
    python examples/single_cell.py FOLDER_WITH_MATRIX_MTX --marker CD3D

The lineage is the set of Leiden clusters in which most cells express the marker.
"""

import argparse

import scanpy as sc
from matplotlib.figure import Figure

import unbend

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", help="a 10x folder of counts")
parser.add_argument("--marker", default="CD3D", help="a gene that marks the lineage")
parser.add_argument("-o", "--output", default="single-cell.png")
arguments = parser.parse_args()

cells = sc.io.read_10x_mtx(arguments.folder)
sc.pp.normalize_total(cells, target_sum=1e4)
sc.pp.log1p(cells)
cells.obs["marked"] = cells[:, arguments.marker].X.toarray().ravel() > 0
sc.pp.highly_variable_genes(cells, n_top_genes=2000, subset=True)
sc.pp.scale(cells, max_value=10)
sc.pp.pca(cells, 20)

unbend.anndata.neighbors(cells)
sc.tl.leiden(cells, flavor="igraph", n_iterations=2)
unbend.anndata.umap(cells)

share = cells.obs.groupby("leiden", observed=True)["marked"].transform("mean")
lineage = cells[share > 0.5].copy()
unbend.anndata.eigenmaps(lineage)
print(
    f"{lineage.n_obs} of {cells.n_obs} cells; eigenvalues {lineage.uns['eigenmaps']['eigenvalues']}"
)

figure = Figure(figsize=(13, 4.3), layout="constrained")
panels = (
    (cells, "umap", "UMAP of all cells"),
    (lineage, "umap", f"The {arguments.marker} lineage in that UMAP"),
    (lineage, "eigenmaps", "Its Laplacian eigenmap"),
)
colours = dict(
    zip(cells.obs["leiden"].cat.categories, sc.pl.palettes.default_102[1:], strict=False)
)
for axes, (adata, basis, title) in zip(figure.subplots(1, 3), panels, strict=True):
    style = {"palette": colours, "size": 25, "legend_loc": "on data", "legend_fontoutline": 2}
    sc.pl.embedding(adata, basis, color="leiden", title=title, ax=axes, show=False, **style)
figure.savefig(arguments.output, dpi=100)
print(f"Wrote {arguments.output}")
