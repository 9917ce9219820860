"""The steps that unbend's methods are made of, for composing a method of your own."""

from unbend.layout.curve import StudentCurve, umap_curve
from unbend.layout.density import Density, data_radii
from unbend.layout.repulsion.term import NormalizedPush
from unbend.layout.terms import Anchor, Force, Pull, Push
from unbend.stages.affinities import fuzzy_affinities, gaussian_affinities, perplexity_affinities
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
    "NormalizedPush",
    "Pull",
    "Push",
    "Run",
    "StudentCurve",
    "data_radii",
    "find_neighbors",
    "fuzzy_affinities",
    "gaussian_affinities",
    "perplexity_affinities",
    "start_positions",
    "start_run",
    "umap_curve",
]
