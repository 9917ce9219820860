"""The steps that unbend's methods are made of, for composing a method of your own."""

from unbend.layout.curve import umap_curve
from unbend.layout.density import Density, data_radii
from unbend.layout.terms import Anchor, Force, Pull, Push
from unbend.stages.affinities import fuzzy_affinities, gaussian_affinities
from unbend.stages.layout import Layout
from unbend.stages.neighbors import NeighborGraph, find_neighbors
from unbend.stages.run import Run, start_run
from unbend.stages.starts import start_positions

__all__ = [
    "Anchor",
    "Density",
    "Force",
    "Layout",
    "NeighborGraph",
    "Pull",
    "Push",
    "Run",
    "data_radii",
    "find_neighbors",
    "fuzzy_affinities",
    "gaussian_affinities",
    "start_positions",
    "start_run",
    "umap_curve",
]
