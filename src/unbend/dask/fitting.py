"""Fits a map to the rows of a Dask array."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from distributed import get_client
from sklearn.utils import check_scalar

from unbend.dask.arrays import as_rows, gathered
from unbend.dask.search import search_cluster
from unbend.engines.choose import start_engine
from unbend.estimators.base import Job
from unbend.estimators.footprint import check_size, stored_bytes
from unbend.estimators.inputs import is_supplied, warn_if_few
from unbend.estimators.seen import Seen
from unbend.neighbors.copies import near_copies
from unbend.neighbors.distinct import drop_repeats, inverse
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.metrics import BINARY, Metric, check_finite
from unbend.neighbors.novelty import NoveltyScale
from unbend.neighbors.search import Distinct, search
from unbend.neighbors.space import DenseSpace
from unbend.runtime.jit import Array
from unbend.runtime.keys import generator
from unbend.runtime.progress import Progress
from unbend.runtime.threads import cores, thread_count

# One row in so many is gathered, to place the cells and later new rows; more of a small input.
_THINNING, _SMALL_THINNING, _AMPLE_SAMPLE = 16, 4, 20_000
_SMALL_INPUT = 1 << 22  # bytes; so little is simply fitted here
# A task holds several blocks, and a worker's own code takes some hundred megabytes.
_BLOCKS_PER_THREAD, _BLOCK_BYTES, _UNLIMITED = 40, (1 << 20, 1 << 29), 1 << 31
_OUTLINE_AXES = 8  # principal components of every row that are gathered
_SURVEY_BYTES = 100  # for each row: its hash, cell, outline and numbers, while they are sorted


def _block_bytes(client: Any) -> int:
    def room(dask_scheduler: Any) -> list[float]:
        return [
            (w.memory_limit or _UNLIMITED) / w.nthreads for w in dask_scheduler.workers.values()
        ]

    return int(
        np.clip(
            min(client.run_on_scheduler(room) or [_UNLIMITED]) / _BLOCKS_PER_THREAD, *_BLOCK_BYTES
        )
    )


def _check_partitionable(model: Any, array: Any) -> None:
    obstacles = {
        f"{type(model).__name__} needs every row at hand": not hasattr(model, "_narrow"),
        "Sparse chunks are not partitioned": sp.issparse(array._meta),
        f"metric={model.metric!r} is not partitioned": model.metric in BINARY,
        f"metric={model.metric!r} needs its metric_kwds, which a sample would misjudge": (
            model.metric in ("seuclidean", "mahalanobis") and not model.metric_kwds
        ),
        "Only the approximate search is partitioned": model.nn_method
        not in ("auto", "approximate"),
    }
    for obstacle in filter(obstacles.get, obstacles):
        raise ValueError(f"{obstacle}. Give sample=, to fit that many rows and transform the rest.")


def _drawn(n: int, size: int, rng: np.random.Generator) -> Array:
    return np.sort(rng.choice(n, min(n, size), replace=False))


def _fit_partitioned(model: Any, array: Any, y: Any) -> None:
    (n, columns), n_others = array.shape, model._others_wanted
    size = max(n // _THINNING, min(n // _SMALL_THINNING, _AMPLE_SAMPLE), 1)
    check_size(
        array.shape,
        2 * stored_bytes(array[:size], model.metric),
        model._bytes_per_row(n) + _SURVEY_BYTES,
    )
    model._check_against(array)
    client, rng, progress = get_client(), generator(model.random_state), Progress(model.verbose)
    # A local cluster leaves OMP_NUM_THREADS=1 in this process, but means it for its workers.
    n_jobs = thread_count(model.n_jobs, cores())
    with model._all_or_nothing(), start_engine(model.device, n_jobs) as engine:
        with progress.stage("input"):
            X = gathered(array, drawn := _drawn(n, size, rng))
            for row in np.flatnonzero(~np.isfinite(X).all(axis=1))[:1]:
                check_finite(X[row : row + 1], drawn[row])
            space, rows = DenseSpace.fit(
                X, Metric.of(model.metric, model.metric_kwds, X), engine.workers
            )
            rows, places = drop_repeats(rows, engine.workers)
            del X
        with progress.stage("neighbors"):
            block_rows = max(1, _block_bytes(client) // (columns * max(4, array.dtype.itemsize)))
            n_axes = max(_OUTLINE_AXES, int(model.n_components))
            found = search_cluster(
                client, array, space, rows, n_others + 1, n_axes, block_rows, rng, engine.workers
            )
            warn_if_few(found.data, n_others)
            held = Distinct(space, ExactIndex(rows, space.measure), places)
            held, lists = search(held, n_others, "auto", rng, engine.workers)
            copies = near_copies(found.data, found.lists, engine.workers)
        points = model._embed(Job(found.data, found.lists, copies, rng, engine, progress, y))
        kept, order = found.data.places[drawn[held.firsts]], np.argsort(found.hashes)
        seen = Seen(
            found.hashes[order], points[order], inverse(order)[found.data.places].astype(np.int32)
        )
        model._narrow(kept)
        scale = NoveltyScale.of(
            held, lists, None, near_copies(held, lists, engine.workers), engine.query
        )
        model._keep(held, points[kept], max(1, lists.indices.shape[1]), scale, seen)
        model.stage_seconds_ = progress.seconds


def fit(estimator: Any, array: Any, y: Any = None, *, sample: int | None = None) -> Any:
    """Fit an estimator to data that no one process can hold.

    The workers of the current `distributed.Client` find the neighbours. The graph and the layout
    then run in this process, which needs only the edges and a sixteenth of the rows. The result
    does not depend on the chunks, on the workers, or on one of them dying.

    Parameters
    ----------
    estimator : UMAP, LaplacianEigenmaps or Isomap
        With `sample`, any of the five.
    array : Dask array or frame, Zarr array, or the path of Parquet files or a `.zarr` store
        It is read at least three times, and must give the same rows each time.
    y : array-like of shape (n_rows,), optional
        Labels, as in `UMAP.fit`.
    sample : int, optional
        Fit only this many rows, drawn at random, in this process. `transform` places the rest.

    Returns
    -------
    estimator
        The same object, fitted. Without `sample`, `embedding_` has every row, and `transform`
        places new rows among the rows that were gathered.
    """
    estimator._validate_params()
    if sample is not None:
        check_scalar(sample, "sample", Integral, min_val=1)
    if estimator.metric == "precomputed" or is_supplied(estimator.precomputed_knn):
        raise ValueError("Precomputed distances leave no search to spread. Use its own fit.")
    if estimator.preprocessor is not None:
        raise ValueError("A preprocessor cannot be fitted on a cluster. Prepare the array first.")
    array, names = as_rows(array)
    if sample is None:
        _check_partitionable(estimator, array)
    array = array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array
    if not (n := array.shape[0]):
        raise ValueError("The data has no rows.")
    if (y := None if y is None else np.asarray(y)) is not None and len(y) != n:
        raise ValueError(f"y has {len(y)} rows, but the data has {n}.")
    if sample is None and array.nbytes > _SMALL_INPUT:
        _fit_partitioned(estimator, array, y)
    else:
        drawn = _drawn(n, sample, generator(estimator.random_state)) if sample else np.arange(n)
        if not sp.issparse(array._meta):
            some = array[: len(drawn)]
            check_size(
                some.shape,
                some.nbytes + stored_bytes(some, estimator.metric),
                estimator._bytes_per_row(len(drawn)),
            )
        estimator.fit(gathered(array, drawn), None if y is None else y[drawn])
    vars(estimator).pop("feature_names_in_", None)
    estimator._expect(None, names)
    return estimator
