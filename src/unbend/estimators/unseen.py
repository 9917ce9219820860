"""Corrects the novelty of a model whose rows are principal components that were learnt on them.

Such rows keep some of their own noise, so they lie further apart than new rows will lie from them.
"""

from typing import Any

import numpy as np

from unbend.engines.cpu import Engine
from unbend.linalg.pca import principal_axes
from unbend.neighbors.copies import near_copies
from unbend.neighbors.distinct import row_hashes
from unbend.neighbors.door import distinct_rows
from unbend.neighbors.novelty import ORDINARY, NoveltyScale
from unbend.preprocessing.sample import dense, sampled
from unbend.runtime.jit import Array
from unbend.runtime.threads import start_workers

_FOLDS, _ENOUGH_SCORES = 6, 2000  # a quantile of 99% needs about as many
_ITERATIONS = 5  # the trailing axes, which hold the noise, converge last
_NEIGHBORS = 14
_MOST_VALUES, _ROWS = 40_000_000, (2000, 20_000)


def dense_sample(values: Any, share: float = 1.0) -> Array:
    """Return as many random rows as a PCA can afford, or this share of that many, as float32."""
    size = int(share * np.clip(_MOST_VALUES // values.shape[1], *_ROWS))
    return np.asarray(dense(sampled(values, size)), np.float32)


def allow_for_pca(model: Any, values: Any, n_rows: int) -> None:
    """Repeat the PCA without some rows, and scale the model's novelty so that 1% of those pass 1.

    `values` are what the PCA was given for the model's `n_rows` rows, or for a sample of them.
    """
    n_components = model._data.space.n_features
    rng, scores = np.random.default_rng(0), []
    sample = dense_sample(values)
    with start_workers(model.n_jobs) as workers:
        # Folds go by hash, so that a row is left out together with its repeats.
        engine, folds = (
            Engine(workers),
            row_hashes(np.ascontiguousarray(sample), workers) % np.uint64(_FOLDS),
        )
        if np.bincount(folds.astype(int), minlength=_FOLDS).min() == 0:
            return
        for fold in range(min(_FOLDS, -(-_ENOUGH_SCORES * _FOLDS // len(sample)))):
            axes, _ = principal_axes(sample[folds != fold], n_components, _ITERATIONS, rng)
            components = np.zeros((len(sample), n_components), np.float32)
            components[:, : axes.shape[1]] = (sample - sample.mean(axis=0)) @ axes
            known = components[folds != fold]
            data = distinct_rows(known, model.metric, model.metric_kwds, _NEIGHBORS, workers)
            data, lists = engine.search(data, _NEIGHBORS, "auto", rng)
            scale = NoveltyScale.of(
                data, lists, None, near_copies(data, lists, workers), engine.query
            )
            unseen = data.space.rows(components[folds == fold], workers)
            scores.append(scale.scores(data, unseen, engine.query))
    factor = float(np.quantile(np.concatenate(scores), ORDINARY, method="higher"))
    if 0 < factor < np.inf:  # the effect shrinks with the rows, and the model has more than a fold
        model._novelty = model._novelty.times(factor ** (len(known) / n_rows))
