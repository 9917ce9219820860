"""Fits a map to the rows of a Dask array."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.array.utils import meta_from_array
from distributed import get_client

from unbend.dask.arrays import as_rows, gathered
from unbend.dask.placing import check_not_overridden
from unbend.dask.search import search_cluster
from unbend.data.footprint import check_size, stored_bytes
from unbend.data.metrics import BINARY, Metric, check_finite
from unbend.data.repeats import drop_repeats, inverse
from unbend.data.space import DenseSpace
from unbend.graph.near_copies import near_copies
from unbend.index.exact import ExactIndex
from unbend.index.precomputed.neighbors import has_neighbors
from unbend.index.rows import NEEDS_EUCLIDEAN, IndexedRows
from unbend.index.search import search
from unbend.index.storing import warn_if_few
from unbend.methods.pipeline import fit_map, method_named
from unbend.methods.settings import MethodSettings
from unbend.model.by_hash import PositionsByHash
from unbend.model.fitted import FittedMap
from unbend.runtime.arrays import Array
from unbend.runtime.rules import NONE, whole
from unbend.runtime.seeds import generator
from unbend.runtime.threads import cores, thread_count
from unbend.stages.neighbors import NeighborGraph, neighbor_graph
from unbend.stages.run import Run, start_run

# One row in so many is gathered, to place the cells and later new rows; more of a small input.
_THINNING, _SMALL_THINNING, _AMPLE_SAMPLE = 16, 4, 20_000
_SMALL_INPUT = 1 << 22  # bytes; so little is simply fitted here
# A task holds several blocks, and a worker's own code takes some hundred megabytes.
_BLOCKS_PER_THREAD, _BLOCK_BYTES, _UNLIMITED = 40, (1 << 20, 1 << 29), 1 << 31
_PROJECTED_AXES = 8  # principal components of every row that are gathered
_FIRST_PASS_BYTES = (
    100  # for each row: its hash, cell, projection and numbers, while they are sorted
)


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


def _check_partitionable(settings: MethodSettings, array: Any) -> None:
    metric, is_exact = settings.metric, settings.nn_method not in ("auto", "approximate")
    keywords = settings.search_options()["metric_kwds"]
    obstacles = {
        f"{settings.estimator} needs every row at hand": settings.needs_all_rows,
        "Sparse chunks are not partitioned": sp.issparse(meta_from_array(array)),
        f"metric={metric!r} is not partitioned": metric in BINARY,
        f"metric={metric!r} needs its metric_kwds, which a sample would misjudge": (
            metric in ("seuclidean", "mahalanobis") and not keywords
        ),
        "output_dens needs every row at hand": getattr(settings, "output_dens", False),
        "Only the approximate search is partitioned": is_exact,
    }
    for obstacle in filter(obstacles.get, obstacles):
        raise ValueError(f"{obstacle}. Give sample=, to fit that many rows and transform the rest.")


def _drawn(n: int, size: int, rng: np.random.Generator) -> Array:
    return np.sort(rng.choice(n, min(n, size), replace=False))


def _stored_sample(array: Any, drawn: Array, settings: MethodSettings, run: Run) -> IndexedRows:
    X = gathered(array, drawn)
    for row in np.flatnonzero(~np.isfinite(X).all(axis=1))[:1]:
        check_finite(X[row : row + 1], drawn[row])
    metric = Metric.of(settings.metric, settings.search_options()["metric_kwds"], X)
    space, rows = DenseSpace.fit(X, metric, run.workers)
    rows, places = drop_repeats(rows, run.workers)
    return IndexedRows(space, ExactIndex(rows, space.measure), places)


def _fit_partitioned(settings: MethodSettings, array: Any, y: Any) -> FittedMap:
    (n, columns), n_others, client = array.shape, settings.n_others(array.shape[0]), get_client()
    size = max(n // _THINNING, min(n // _SMALL_THINNING, _AMPLE_SAMPLE), 1)
    per_row = settings.bytes_per_row(n) + _FIRST_PASS_BYTES
    check_size(array.shape, 2 * stored_bytes(array[:size], settings.metric), per_row)
    settings.check_against(array)
    # A local cluster leaves OMP_NUM_THREADS=1 in this process, but means it for its workers.
    n_jobs = thread_count(settings.n_jobs, cores())
    with start_run(settings.random_state, n_jobs, settings.device, settings.verbose) as run:
        with run.progress.stage("input"):
            sample = _stored_sample(array, drawn := _drawn(n, size, run.rng), settings, run)
        with run.progress.stage("neighbors"):
            if settings.device != "cpu" and not sample.euclidean:
                raise ValueError(f"A device {NEEDS_EUCLIDEAN} Choose device='cpu'.")
            block_rows = max(1, _block_bytes(client) // (columns * max(4, array.dtype.itemsize)))
            n_axes = max(_PROJECTED_AXES, int(settings.n_components))
            data, lists, hashes = search_cluster(
                client, array, sample, n_others + 1, n_axes, block_rows, run
            )
            warn_if_few(data, n_others)
            held = neighbor_graph(*search(sample, n_others, "auto", run.rng, run.workers), run)
            neighbors = NeighborGraph(data, lists, near_copies(data, lists, run.workers))
        fitted = method_named(settings.estimator).fit(neighbors, settings, run, y)
    # New rows are placed among those of the sample. The others are known by their hashes.
    kept, order = data.places[drawn[held.data.firsts]], np.argsort(hashes)
    places = inverse(order)[data.places].astype(np.int32)
    return replace(
        fitted,
        data=held.data,
        points=fitted.points[kept],
        placer=fitted.placer.among(kept),
        n_others=max(1, held.lists.indices.shape[1]),
        novelty_scale=held.novelty_scale,
        growth=None,
        by_hash=PositionsByHash(hashes[order], fitted.points[order], places),
    )


def fit(estimator: Any, array: Any, y: Any = None, *, sample: int | None = None) -> Any:
    """Fit an estimator to data that no one process can hold.

    The workers of the current `distributed.Client` find the neighbours. The graph and the layout
    then run in this process, which needs only the edges and a sixteenth of the rows. The result
    does not depend on the chunks, on the workers, or on one of them dying.

    Parameters
    ----------
    estimator : UMAP, TSNE, LaplacianEigenmaps or Isomap
        With `sample`, any other too.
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
    check_not_overridden(estimator, "fit")
    (settings := estimator.get_settings()).check()
    (whole(1) | NONE).check("sample", sample)
    if settings.metric == "precomputed" or has_neighbors(
        settings.parameters().get("precomputed_knn")
    ):
        raise ValueError("Precomputed distances leave no search to spread. Use its own fit.")
    if settings.preprocessor is not None:
        raise ValueError("A preprocessor cannot be fitted on a cluster. Prepare the array first.")
    array, names = as_rows(array)
    if sample is None:
        _check_partitionable(settings, array)
    array = array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array
    if not (n := array.shape[0]):
        raise ValueError("The data has no rows.")
    if (y := None if y is None else np.asarray(y)) is not None and len(y) != n:
        raise ValueError(f"y has {len(y)} rows, but the data has {n}.")
    if sample is None and array.nbytes > _SMALL_INPUT:
        fitted = _fit_partitioned(settings, array, y)
    else:
        drawn = _drawn(n, sample, generator(settings.random_state)) if sample else np.arange(n)
        if not sp.issparse(meta_from_array(some := array[: len(drawn)])):
            held = some.nbytes + stored_bytes(some, settings.metric)
            check_size(some.shape, held, settings.bytes_per_row(len(drawn)))
        fitted = fit_map(gathered(array, drawn), settings, None if y is None else y[drawn])
    return estimator.set_map(replace(fitted, feature_names=names))
