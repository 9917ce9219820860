"""Leiden clustering beside igraph's, on the same graph."""

import igraph
import numpy as np
import scipy.sparse as sp

from benchmarks.data import Setup, shifted_fashion
from benchmarks.harness import heading, isolated, row, timed
from unbend import stages
from unbend.clustering.leiden import leiden

_WARM_UP_ROWS = 70_000


def _compare(setup: Setup, name: str) -> list[str]:
    data = (
        shifted_fashion(setup.fashion_folder, 1_000_000) if name == "million" else setup.load(name)
    )
    with stages.start_run() as run:
        for X in data.X[:_WARM_UP_ROWS], data.X:
            graph = stages.fuzzy_affinities(
                stages.find_neighbors(X, 14, run, metric=data.metric), run
            )
            leiden(graph, 1.0, run.rng, run.workers)
        edges = sp.triu(graph.matrix(graph.weights)).tocoo()
        theirs, weights = igraph.Graph(len(graph), np.c_[edges.row, edges.col]), edges.data.tolist()
        ways = (
            lambda: leiden(graph, 1.0, run.rng, run.workers),
            lambda: theirs.community_leiden("modularity", weights, n_iterations=2).membership,
        )
        runs = [[timed(way) for _ in range(1 if name == "million" else 3)] for way in ways]
    seconds = [np.median([one[0] for one in some]) for some in runs]
    scores = [np.mean([theirs.modularity(list(one[1]), weights) for one in some]) for some in runs]
    return [
        *(f"{x:.3f}" for x in seconds),
        f"{seconds[1] / seconds[0]:.1f}",
        f"{scores[0] / scores[1]:.4f}",
    ]


def run(setup: Setup) -> None:
    heading(
        "Leiden on the same graph",
        "data",
        "unbend, s",
        "igraph, s",
        "ratio",
        "modularity, of igraph's",
    )
    for name in "sentences", "fashion-50", "million":
        row([name, *isolated(_compare, setup, name)])
