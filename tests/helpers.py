import subprocess
import sys

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.spatial import KDTree
from scipy.stats import mode

import unbend

ESTIMATORS = [
    unbend.UMAP,
    unbend.ExactUMAP,
    unbend.TSNE,
    unbend.LaplacianEigenmaps,
    unbend.ManifoldSculpting,
    unbend.Isomap,
]


def searching(estimator, nn_method, **parameters):
    """Make an estimator with this neighbour search, unless it has only one."""
    model = estimator(**parameters)
    return model.set_params(nn_method=nn_method) if "nn_method" in model.get_params() else model


def curved(n, columns, latent=6, noise=0.02, seed=0):
    """Rows of a low intrinsic dimension, bent into many columns."""
    rng = np.random.default_rng(seed)
    X = np.tanh(rng.normal(size=(n, latent)) @ rng.normal(size=(latent, columns)) / latent**0.5)
    return (X + rng.normal(0, noise, X.shape)).astype(np.float32)


def vote(embedding, labels, k=10):
    """The accuracy of a vote of each point's neighbours in the map."""
    near = KDTree(embedding).query(embedding, k + 1)[1][:, 1:]
    return np.mean(mode(labels[near], axis=1).mode == labels)


def points(path):
    return pd.read_csv(path)[["map_1", "map_2"]].to_numpy(np.float32)


def same_bits(first, second):
    return (
        first.dtype == second.dtype
        and first.shape == second.shape
        and first.tobytes() == second.tobytes()
    )


def run_python(code, *arguments, env=None):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240, env=env)
    assert result.returncode == 0, result.stderr
    return result.stdout


def with_a_rare_group(n, columns, size, shift):
    """The first rows are like the others, but shifted along a column that is otherwise flat."""
    rng = np.random.default_rng(0)
    X = rng.normal(0, 0.02, (n, columns)).astype(np.float32)
    X[:, :7] += rng.normal(size=(n, 7)) + 4 * rng.normal(size=(15, 7))[rng.integers(15, size=n)]
    X[:size, -1] += shift
    return X


def cell_counts(n=240, seed=0):
    """Counts of three kinds of cell at many depths, and the kinds. Gene 7 marks the first."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.3, 1, 2500) * rng.lognormal(0, 0.7, (3, 2500))
    rates[:, 7] = 40, 0, 0
    rng, kinds = np.random.default_rng(seed), np.arange(n) % 3
    return sp.csr_matrix(rng.poisson(rates[kinds] * rng.lognormal(0, 0.8, (n, 1)))), kinds
