"""Corrects the novelty of a model whose rows are principal components that were learnt on them.

Such rows keep some of their own noise, so they lie further apart than new rows will lie from them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from unbend.data.repeats import row_hashes
from unbend.data.sample import dense, sampled
from unbend.graph.near_copies import near_copies
from unbend.index.storing import store_rows
from unbend.linalg.pca import principal_axes
from unbend.model.fitted import FittedMap
from unbend.model.novelty import ORDINARY, NoveltyScale
from unbend.runtime.arrays import Array
from unbend.stages.run import start_run

_FOLDS, _ENOUGH_SCORES = 6, 2000  # a quantile of 99% needs about as many
_ITERATIONS = 5  # the trailing axes, which hold the noise, converge last
_NEIGHBORS = 14
_MOST_VALUES, _ROWS = 40_000_000, (2000, 20_000)


def dense_sample(values: Any, share: float = 1.0) -> Array:
    """Return as many random rows as a PCA can afford, or this share of that many, as float32."""
    size = int(share * np.clip(_MOST_VALUES // values.shape[1], *_ROWS))
    return np.asarray(dense(sampled(values, size)), np.float32)


def allowing_for_pca(fitted: FittedMap, values: Any) -> FittedMap:
    """Repeat the PCA without some rows, and scale the map's novelty so that 1% of those pass 1.

    `values` are what the PCA was given for the map's rows, or for a sample of them.
    """
    n_components, parameters = fitted.data.space.n_features, fitted.parameters
    sample, scores = np.ascontiguousarray(dense_sample(values)), []
    with start_run(0, parameters["n_jobs"]) as run:
        # Folds go by hash, so that a row is left out together with its repeats.
        rng = run.rng
        workers = run.workers
        folds = row_hashes(sample, run.workers) % np.uint64(_FOLDS)
        if np.bincount(folds.astype(int), minlength=_FOLDS).min() == 0:
            return fitted
        for fold in range(min(_FOLDS, -(-_ENOUGH_SCORES * _FOLDS // len(sample)))):
            axes, _ = principal_axes(sample[folds != fold], n_components, _ITERATIONS, rng)
            components = np.zeros((len(sample), n_components), np.float32)
            components[:, : axes.shape[1]] = (sample - sample.mean(axis=0)) @ axes
            known = components[folds != fold]
            data = store_rows(
                known, parameters["metric"], parameters["metric_kwds"], _NEIGHBORS, workers
            )
            data, lists = run.backend.search(data, _NEIGHBORS, "auto", rng)
            scale = NoveltyScale.of(
                data, lists, None, near_copies(data, lists, workers), run.backend
            )
            scores.append(
                scale.scores(data, data.space.rows(components[folds == fold], workers), run.backend)
            )
    factor = float(np.quantile(np.concatenate(scores), ORDINARY, method="higher"))
    if not 0 < factor < np.inf or fitted.novelty_scale is None:
        return fitted
    share = len(known) / len(fitted.data.places)  # the effect shrinks as the rows grow
    return replace(fitted, novelty_scale=fitted.novelty_scale.times(factor**share))
