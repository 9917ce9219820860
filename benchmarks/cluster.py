"""`unbend.dask` on two local workers, each with less memory than the data needs."""

import logging
import tempfile

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import unbend
from benchmarks.data import Setup, shifted_fashion
from benchmarks.harness import heading, row, timed
from benchmarks.scale import checked_rows, true_radii

_ROWS, _LIMIT, _CHUNK = 4_000_000, 700_000_000, 50_000


def run(setup: Setup) -> None:
    heading(
        "On a cluster",
        "data",
        "data, GB",
        "a worker's limit, GB",
        "fit, s",
        "of which search",
        "search recall",
    )
    X = shifted_fashion(setup.fashion_folder, _ROWS).X
    options = {"threads_per_worker": 1, "memory_limit": _LIMIT, "silence_logs": logging.ERROR}
    with tempfile.TemporaryDirectory() as folder:
        da.from_array(X, (_CHUNK, -1), name=False).to_zarr(store := f"{folder}/X.zarr")
        with (
            LocalCluster(n_workers=2, dashboard_address=None, **options) as cluster,
            Client(cluster),
        ):
            seconds, model = timed(unbend.dask.fit, unbend.UMAP(), store)
    rows = checked_rows(_ROWS)
    linked = (np.linalg.norm(X[model.graph_[one].indices] - X[one], axis=1) for one in rows)
    hits = [
        min((near <= radius).sum(), 14)
        for near, radius in zip(linked, true_radii(X, rows, 15), strict=True)
    ]
    sizes = f"{X.nbytes / 1e9:.1f}", f"{_LIMIT / 1e9:.1f}"
    row(
        [
            f"{_ROWS:,} x 50, Zarr",
            *sizes,
            f"{seconds:.0f}",
            f"{model.stage_seconds_['neighbors']:.0f}",
            f"{np.mean(hits) / 14:.3f}",
        ]
    )
