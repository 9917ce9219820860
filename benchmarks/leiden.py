"""Leiden clustering beside igraph's, and from counts to named clusters beside scanpy."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import igraph
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from benchmarks.data import Setup
from benchmarks.harness import heading, isolated, row, timed
from unbend import stages
from unbend.clustering.leiden import leiden

_WARM_UP_ROWS = 70_000
_SCANPY = """
import sys, scanpy as sc
cells = sc.read_10x_mtx(sys.argv[1])
sc.pp.filter_genes(cells, min_cells=3)
sc.pp.normalize_total(cells, target_sum=1e4)
sc.pp.log1p(cells)
sc.pp.highly_variable_genes(cells, n_top_genes=2000)
cells.raw = cells
cells = cells[:, cells.var.highly_variable].copy()
sc.pp.scale(cells, max_value=10)
sc.pp.pca(cells, 50)
sc.pp.neighbors(cells)
sc.tl.umap(cells)
seed = int(sys.argv[3])
sc.tl.leiden(cells, flavor="igraph", n_iterations=2, key_added="cluster", random_state=seed)
sc.tl.rank_genes_groups(cells, "cluster", method="wilcoxon", n_genes=10)
cells.obs.rename_axis("barcode").to_csv(sys.argv[2])
"""


def _compare(setup: Setup, name: str) -> list[str]:
    data = setup.load(name)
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


def _named(tool: str, data: Path) -> list[str]:
    truth, runs = pd.read_csv(data / "pbmc3k_labels.csv"), []
    with tempfile.TemporaryDirectory() as folder:
        table, page = Path(folder, "cells.csv"), Path(folder, "cells.html")
        ours = "-m", "unbend", "embed", data / "pbmc3k", "--cluster", "--plot", page, "-o", table
        words = (*ours, "--seed") if tool == "unbend" else ("-c", _SCANPY, data / "pbmc3k", table)
        for seed in "012":
            command = [sys.executable, *words, seed]
            seconds, _ = timed(
                functools.partial(subprocess.run, command, capture_output=True, check=True)
            )
            cells = truth.merge(pd.read_csv(table))
            scores = adjusted_rand_score, adjusted_mutual_info_score
            runs.append([seconds, *(score(cells.cell_type, cells.cluster) for score in scores)])
    return [f"{np.median(runs, axis=0)[0]:.2f}", *(f"{x:.3f}" for x in np.mean(runs, axis=0)[1:])]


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
    scores = "adjusted Rand index", "adjusted mutual information"
    heading("From pbmc3k's counts to named clusters", "tool", "seconds", *scores)
    for tool in "unbend", "scanpy":
        row([tool, *_named(tool, setup.folder)])
