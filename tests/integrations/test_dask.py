"""A real cluster of worker processes, on loopback."""

import functools
import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster, WorkerPlugin, get_task_stream
from distributed.core import Status
from helpers import curved, same_bits, with_a_rare_group
from sklearn.neighbors import NearestNeighbors

import unbend
from unbend.dask import fitting, search

pytestmark = [
    pytest.mark.filterwarnings("ignore:Sending large graph"),
    pytest.mark.filterwarnings("ignore::ResourceWarning"),  # the sockets of a killed worker
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]
LIMIT = 700_000_000  # bytes for each worker


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"threads_per_worker": 1, "memory_limit": LIMIT, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # 8787 may be taken
    folder = str(tmp_path_factory.mktemp("spill"))
    cluster = LocalCluster(n_workers=2, host="127.0.0.1", local_directory=folder, **options)
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(fitting, "_SMALL_INPUT", 0)
    monkeypatch.setattr(fitting, "_BLOCK_BYTES", (100_000, 100_000))


@pytest.fixture(scope="module")
def X():
    X = curved(8000, 20)
    X[100:400] = X[7]
    return X


@pytest.fixture(scope="module")
def model(X):
    return unbend.UMAP().fit(X[:2000])


def recall(graph, rows, X):
    """The share of true neighbours that have an edge."""
    true = NearestNeighbors().fit(X).kneighbors(X[rows], 15, return_distance=False)[:, 1:]
    return np.mean(
        [np.isin(near, graph[row].indices).mean() for row, near in zip(rows, true, strict=True)]
    )


@pytest.mark.parametrize("chunks", [(8000, 20), (999, 7), ((1, 0, 7000, 999), 20)])
def test_transform_gives_the_local_bits_in_any_chunks(client, X, model, chunks):
    placed = unbend.dask.transform(model, da.from_array(X, chunks))
    assert same_bits(placed.compute(), model.transform(X))


def test_transform_is_lazy_and_ships_the_model_once_to_a_worker(client, X, model):
    def refuse(block):
        raise RuntimeError("computed")

    unbend.dask.transform(model, da.from_array(X).map_blocks(refuse, meta=X[:0]))
    placed = unbend.dask.transform(model, da.from_array(X, (200, 20)))
    (key,) = (key for key in placed.dask if str(key).startswith("loads"))
    with get_task_stream() as stream:
        placed.compute()
    assert [task["key"] for task in stream.data].count(key) == 1

    def receipts(dask_worker):
        return sum(key in transfer["keys"] for transfer in dask_worker.transfer_incoming_log)

    assert sorted(client.run(receipts).values()) in ([0, 0], [0, 1])


def test_a_combined_map_places_no_rows(X):
    one = unbend.UMAP(n_epochs=5).fit(X[400:500, :4])
    with pytest.raises(ValueError, match="no rows of its own"):
        unbend.dask.transform(one * one, da.from_array(X[:, :4]))


def test_frames_parquet_zarr_and_sparse_chunks_work(client, X, tmp_path, small_blocks):
    frame = pd.DataFrame(X[:3000]).add_prefix("c")
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path / "parquet")
    da.from_array(X[:3000], (700, 20)).to_zarr(str(tmp_path / "X.zarr"))
    named, plain = (
        unbend.dask.fit(unbend.UMAP(), tmp_path / name) for name in ("parquet", "X.zarr")
    )
    assert same_bits(named.embedding_, plain.embedding_)
    named.save(tmp_path / "model.unbend")
    shuffled = dd.from_pandas(frame.iloc[:, ::-1].assign(note="x"), npartitions=4)
    sparse = da.from_array(X[:3000], (500, 20)).map_blocks(sp.csr_matrix)
    for data in shuffled, tmp_path / "parquet", tmp_path / "X.zarr", sparse:
        placed = unbend.dask.transform(tmp_path / "model.unbend", data)
        assert same_bits(placed.compute(), named.embedding_)
    with pytest.raises(ValueError, match="note"):
        unbend.dask.fit(unbend.UMAP(), shuffled)


# The rows have six like dimensions, so it would be luck which two of them an Isomap shows.
@pytest.mark.parametrize(
    "estimator",
    [unbend.UMAP, unbend.LaplacianEigenmaps, functools.partial(unbend.Isomap, n_components=6)],
)
def test_a_partitioned_fit_is_as_good_and_knows_its_rows(
    client, X, estimator, small_blocks, tmp_path
):
    model = unbend.dask.fit(estimator(), da.from_array(X[:7500], (1100, 20)))
    model.save(tmp_path / "model.unbend")
    placed = unbend.load(tmp_path / "model.unbend").transform(X)
    assert same_bits(placed[:7500], model.embedding_)
    assert same_bits(placed, model.transform(X))
    assert (placed[100:400] == placed[7]).all()
    local = estimator().fit(X[:7500]).transform(X)
    for rows in slice(400, 7500), slice(7500, None):
        ours, theirs = (unbend.quality.scores(X[rows], Y[rows])["trust"] for Y in (placed, local))
        assert ours > theirs - 0.02


def test_a_partitioned_tsne_heeds_metric_params(client, small_blocks):
    X, keywords = curved(2000, 8), {"p": 1, "w": np.r_[np.ones(3), np.full(5, 1e-3)]}
    array = da.from_array(X, (700, 8))
    model, same = (
        unbend.dask.fit(unbend.TSNE(metric="minkowski", max_iter=50, **{name: keywords}), array)
        for name in ("metric_params", "metric_kwds")
    )
    assert same_bits(model.embedding_, same.embedding_)


def test_scattered_neighbours_are_found_whatever_the_shards(client, small_blocks, monkeypatch):
    X = np.random.default_rng(0).normal(size=(5000, 24)).astype(np.float32)
    model = unbend.dask.fit(unbend.UMAP(n_epochs=10), da.from_array(X, (800, 24)))
    assert recall(model.graph_, np.arange(500), X) > 0.95
    monkeypatch.setattr(fitting, "_BLOCK_BYTES", (250_000, 250_000))
    other = unbend.dask.fit(unbend.UMAP(n_epochs=10), da.from_array(X, (3000, 5)))
    assert same_bits(other.embedding_, model.embedding_)


def test_rows_of_tiny_cells_get_all_their_neighbours(client, small_blocks, monkeypatch):
    monkeypatch.setattr(search, "cell_count", lambda n: n)
    monkeypatch.setattr(search, "probe_count", lambda *_: 1)
    monkeypatch.setattr(search, "shortfall", lambda hits: 0)
    X = curved(2000, 20)
    model = unbend.dask.fit(unbend.UMAP(n_epochs=0), da.from_array(X, (700, 20)))
    assert np.diff(model.graph_.indptr).min() >= 14


def test_a_sample_is_fitted_here(client, X):
    array = da.from_array(X, (900, 20))
    model = unbend.dask.fit(unbend.ExactUMAP(n_epochs=50), array, sample=1500)
    assert len(model.embedding_) == 1500
    assert unbend.quality.scores(X, unbend.dask.transform(model, array).compute())["trust"] > 0.75
    with pytest.raises(ValueError, match="sample="):
        unbend.dask.fit(unbend.ExactUMAP(), array)


def test_a_missing_value_is_named_by_its_row(client, X, small_blocks):
    X = X.copy()
    X[6543, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 6543, column 2"):
        unbend.dask.fit(unbend.UMAP(), da.from_array(X, (1000, 20)))


class DyingOnce(WorkerPlugin):
    """Kills the first worker that finishes a task of this name."""

    def __init__(self, task, marker):
        self.task, self.marker = task, marker

    def transition(self, key, start, finish, **_):
        if finish == "memory" and self.task in str(key) and not os.path.exists(self.marker):
            open(self.marker, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("task", ["answer", "place"])
def test_a_killed_worker_changes_nothing(client, X, small_blocks, tmp_path, task):
    def job():
        model = unbend.dask.fit(unbend.UMAP(n_epochs=20), da.from_array(X[:5000], (1000, 20)))
        return unbend.dask.transform(model, da.from_array(X, (500, 20))).compute()

    expected = job()
    client.register_plugin(DyingOnce(task, str(tmp_path / "died")), name="dying")
    assert same_bits(job(), expected)
    assert (tmp_path / "died").exists()
    client.wait_for_workers(2)


def test_paused_workers_give_an_error_not_a_hang(client, monkeypatch):
    def set_status(dask_worker, status):
        dask_worker.memory_manager.memory_pause_fraction = status == "running" and 0.8
        dask_worker.status = Status[status]

    monkeypatch.setattr(search, "_PATIENCE", 0.05)
    client.run(set_status, status="paused")
    try:
        with pytest.raises(MemoryError, match="paused"):
            list(search._results(client, [dask.delayed(abs)(-1)]))
    finally:
        client.run(set_status, status="running")


def test_data_larger_than_a_workers_limit_is_fitted(client):
    mixing = np.random.default_rng(0).normal(size=(2, 1500))
    latent = np.random.default_rng(1).normal(size=(60_000, 2))
    array = da.from_array(latent, (1500, 2)).map_blocks(np.dot, mixing, chunks=(1500, 1500))
    assert array.nbytes > LIMIT
    before = set(client.nthreads())
    model = unbend.dask.fit(unbend.UMAP(n_epochs=10), array)
    assert set(client.nthreads()) == before  # no worker ran out of memory and was replaced
    same_distances = latent @ np.linalg.cholesky(mixing @ mixing.T)
    assert recall(model.graph_, np.arange(1000), same_distances) > 0.95


def test_a_rare_group_that_spans_many_cells_keeps_its_recall(client, small_blocks):
    X = with_a_rare_group(30_000, 20, 40, 12)
    model = unbend.dask.fit(unbend.UMAP(n_epochs=0), da.from_array(X, (7000, 20)))
    assert recall(model.graph_, np.arange(40), X) > 0.95


def test_a_subclass_whose_methods_would_be_skipped_is_refused():
    class Logged(unbend.UMAP):
        def fit(self, X, y=None):
            return super().fit(np.log1p(X), y)

        def transform(self, X):
            return super().transform(np.log1p(X))

    X = np.random.default_rng(0).random((100, 3))
    with pytest.raises(TypeError, match="fit of its own"):
        unbend.dask.fit(Logged(), da.from_array(X), sample=50)
    with pytest.raises(TypeError, match="transform of its own"):
        unbend.dask.transform(Logged().fit(X), da.from_array(X))


def test_workers_search_their_shards_on_a_device(client, X, small_blocks, monkeypatch):
    pytest.importorskip("torch")
    # In this process, since PyTorch would not fit a worker's limit.
    monkeypatch.setattr(
        search, "_results", lambda _, tasks: enumerate(dask.compute(*tasks, scheduler="sync"))
    )
    monkeypatch.setattr("unbend.backends.cpu.CpuBackend.scan_cells", None)
    model = unbend.dask.fit(unbend.UMAP(n_epochs=5, device="torch"), da.from_array(X[400:4400]))
    assert recall(model.graph_, np.arange(0, 4000, 10), X[400:4400]) > 0.95
