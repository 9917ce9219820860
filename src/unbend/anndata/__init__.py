"""unbend for single-cell work. These functions read and write scanpy's keys."""

from unbend.runtime.extras import require

require("anndata", "anndata", "unbend.anndata")

from unbend.anndata.clusters import leiden  # noqa: E402
from unbend.anndata.mapping import ingest  # noqa: E402
from unbend.anndata.tools import eigenmaps, neighbors, tsne, umap  # noqa: E402

__all__ = ["eigenmaps", "ingest", "leiden", "neighbors", "tsne", "umap"]
