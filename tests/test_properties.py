"""Seeded searches over shapes, dtypes, scales and parameters. CI runs them with bounds checks."""

import contextlib
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import ESTIMATORS, same_bits
from hypothesis import given, settings
from hypothesis import strategies as st

import unbend
from unbend.index.cells import partition
from unbend.runtime import archive
from unbend.stages import levels

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.unbend"))
EXTREMES = {
    "n_neighbors": [2, 3, 17, 1000],
    "n_components": [1, 2, 17],
    "nn_method": ["kd_tree", "brute_force", "approximate"],
    "metric": ["euclidean", "cosine"],
    "min_dist": [0.0, 1.0],
    "n_epochs": [0, 1, 30],
    "learning_rate": [1e-6, 1.0, 1e3],
    "repulsion_strength": [0.0, 1.0, 1e6],
    "negative_sample_rate": [0, 1, 50],
    "local_connectivity": [0.0, 1.5, 1e3],
    "bandwidth": [1e-9, 1.0, 1e9],
    "set_op_mix_ratio": [0.0, 1.0],
    "bandwidth_neighbor": [1, 1000],
    "skip_harmonics": [False, True],
    "degree_scaling": [False, True],
    "n_landmarks": [18, 1000],
    "squishing_rate": [1e-6, 0.999999],
    "max_iter": [1, 30],
    "anchor_strength": [0.0, 1e3],
    "exaggeration": [0.1, 100],
    "angle": [0.0, 0.5, 1.0],
    "init": ["landmark", "spectral", "pca", "random"],
}
OWN_EXTREMES = {
    unbend.TSNE: {"n_components": [1, 2, 3], "perplexity": [0.5, 1.5, 2]},
    unbend.ManifoldSculpting: {"init": ["geodesic", "pca"]},
}


@st.composite
def tables(draw):
    n = draw(st.sampled_from([1, 2, 3, 15, 16, 17, 33, 150, 420]))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    shape = n + 5, draw(st.sampled_from([1, 2, 15, 17, 97, 130]))
    X = {
        "noise": lambda: rng.normal(size=shape),
        "ties": lambda: rng.integers(0, 3, shape) * 1.0,
        "line": lambda: np.outer(rng.random(shape[0]), rng.random(shape[1])),
        "heavy tails": lambda: rng.standard_cauchy(shape).clip(-100, 100),
        "clumps": lambda: rng.normal(0, 0.01, shape) + 50 * rng.integers(0, 3, (shape[0], 1)),
    }[draw(st.sampled_from(["noise", "ties", "line", "heavy tails", "clumps"]))]()
    kinds = [
        ("f8", 1e-200),
        ("f8", 1e200),
        ("f4", 1e-30),
        ("f4", 1e30),
        ("f2", 1),
        ("i1", 1),
        ("?", 1),
    ]
    dtype, scale = draw(st.sampled_from(kinds))
    return (X * scale).astype(dtype), n


@contextlib.contextmanager
def as_if_large():
    with (
        mock.patch.multiple(partition, MOST_FLAT=6, _LARGEST_CELL=3),
        mock.patch.multiple(levels, _FIRST_LEVEL=(10, 100), _FURTHER_LEVELS=(5, 20)),
    ):
        yield


@pytest.mark.parametrize("estimator", ESTIMATORS)
@settings(max_examples=120)
@given(table=tables(), data=st.data())
def test_any_table_and_parameters_give_a_finite_and_consistent_map(estimator, table, data):
    (X, n), model = table, estimator()
    choices = EXTREMES | OWN_EXTREMES.get(estimator, {})
    model.set_params(
        **{
            p: data.draw(st.sampled_from(choices[p]), label=p)
            for p in model.get_params()
            if p in choices
        }
    )
    may_be_sparse = estimator is not unbend.ManifoldSculpting and model.nn_method != "kd_tree"
    if may_be_sparse and data.draw(st.booleans(), label="sparse"):
        X = sp.csr_array(X.astype(float))
    with as_if_large() if data.draw(st.booleans(), label="large") else contextlib.nullcontext():
        embedding = model.fit_transform(X[:n])
    placed = model.transform(X)
    assert embedding.shape == (n, model.n_components)
    assert np.isfinite(placed).all()
    assert same_bits(placed[:n], embedding)
    assert same_bits(model.transform(X[-1:]), placed[-1:])
    assert not np.isnan(model.novelty(X)).any()


def damaged(value, rng):
    if not isinstance(value, np.ndarray) or not value.size:
        options = [None, "x", -1, 0, 1, 2**31, 10**30, 1e-300, 1e300, np.nan, [], {}, True]
        return options[rng.integers(len(options))]
    if rng.random() < 0.3:
        return [value[1:], value[..., 1:], value.T, value[::-1], np.vstack([value, value])][
            rng.integers(5)
        ]
    value, limits = value.copy(), (np.finfo if value.dtype.kind == "f" else np.iinfo)(value.dtype)
    options = np.array([0, 1, limits.min, limits.max, value.max()], value.dtype)
    value.flat[rng.integers(value.size, size=3)] = rng.choice(options) + rng.integers(2, dtype=bool)
    return value


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_a_fuzzed_model_is_refused_or_runs_within_bounds(fixture, tmp_path):
    entries, rng = archive.Archive(fixture)._entries, np.random.default_rng(0)
    X, refused = np.load(fixture.with_suffix(".npz"))["X"][-20:], 0
    for name in [*entries] * 2:
        archive.write_archive(
            path := tmp_path / "model", entries | {name: damaged(entries[name], rng)}
        )
        try:
            model = unbend.load(path)
        except unbend.ModelFileError:
            refused += 1
            continue
        try:
            assert len(model.transform(X)) == len(X)
        except ValueError as error:  # the model is well formed, but these rows do not suit it
            if not re.match("X (has|spans|holds) |A row of X|The model takes raw", str(error)):
                raise
    assert refused > len(entries) / 2
