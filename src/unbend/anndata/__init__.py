"""unbend for single-cell work. These functions read and write scanpy's keys."""

import importlib.util

if importlib.util.find_spec("anndata") is None:
    raise ImportError('unbend.anndata needs an extra: run `pip install ".[anndata]"` in its clone.')

from unbend.anndata.mapping import ingest
from unbend.anndata.tools import eigenmaps, neighbors, umap

__all__ = ["eigenmaps", "ingest", "neighbors", "umap"]
