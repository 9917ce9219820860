"""What only large inputs reach, brought within reach by lowering the thresholds."""

import subprocess
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import ESTIMATORS, curved, run_python, same_bits, vote
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

import unbend
from unbend.data.footprint import stored_bytes
from unbend.graph.coarse import coarsened
from unbend.graph.fuzzy import Fuzzy
from unbend.index.cells import partition
from unbend.index.cells.index import CellIndex
from unbend.index.rows import NeighborLists
from unbend.runtime import memory
from unbend.stages import levels


@pytest.fixture
def nested_cells(monkeypatch):
    monkeypatch.setattr(partition, "MOST_FLAT", 20)
    monkeypatch.setattr(partition, "_LARGEST_CELL", 12)


@pytest.mark.parametrize(
    ("columns", "metric"), [(20, "euclidean"), (140, "cosine"), (20, "manhattan")]
)
def test_nested_cells_keep_the_recall(nested_cells, columns, metric):
    X, new = np.split(curved(9000, columns), [6000])
    found = unbend.nearest_neighbors(X, metric=metric, nn_method="approximate")
    assert isinstance(found._data.index.router.router, CellIndex)
    truth = NearestNeighbors(n_neighbors=15, metric=metric).fit(X)
    for rows, ours in (X, found), (new, found.query(new)):
        assert np.mean(ours.distances[:, 1:] <= truth.kneighbors(rows)[0][:, -1:] * 1.0001) > 0.945
    assert same_bits(found.query(new[7:8]).indices, found.query(new).indices[7:8])


def test_nested_cells_are_saved_and_ignore_the_threads(nested_cells, tmp_path):
    X = curved(3000, 140)
    model, alone = (unbend.UMAP(nn_method="approximate", n_jobs=n).fit(X[:2500]) for n in (2, 1))
    model.save(tmp_path / "model.unbend")
    assert same_bits(unbend.load(tmp_path / "model.unbend").transform(X), alone.transform(X))


@pytest.fixture
def graph(workers):
    found = unbend.nearest_neighbors(curved(3000, 4) + np.arange(3000)[:, None] % 3 * 50, 6)
    lists = NeighborLists(found.indices[:, 1:].copy(), found.distances[:, 1:].astype(np.float32))
    return Fuzzy().graph(lists, workers)


@pytest.mark.parametrize("least", [0, 0.5, 0.9])
def test_pieces_are_scipys_components(graph, least):
    count, truth = connected_components(
        graph.matrix(graph.weights.copy()).toarray() > max(least - 1e-7, 0)
    )
    pieces = graph.pieces(least)
    assert len(set(zip(truth, pieces, strict=True))) == count == pieces.max() + 1


def test_a_coarse_graph_sums_the_weights_between_groups(graph, workers):
    groups, coarse = coarsened(graph, workers)
    members = sp.csr_array((np.ones(len(graph)), (groups, np.arange(len(graph)))))
    expected = (members @ graph.matrix(graph.weights) @ members.T).toarray()
    np.fill_diagonal(expected, 0)
    assert len(coarse) < len(graph) / 3
    np.testing.assert_allclose(coarse.matrix(coarse.weights).toarray(), expected, rtol=1e-5)


@pytest.mark.parametrize("n_components", [1, 2, 5])
def test_levels_keep_a_roll_unrolled(monkeypatch, n_components):
    monkeypatch.setattr(levels, "_FURTHER_LEVELS", (500, 2000))
    monkeypatch.setattr(levels, "Layout", spy := mock.Mock(wraps=levels.Layout))
    X, sheet = unbend.datasets.swiss_roll(20_000)
    first, second = (unbend.UMAP(15, n_components, n_jobs=n).fit_transform(X) for n in (1, 2))
    assert same_bits(first, second)
    assert unbend.quality.unrolled(sheet, first) > 0.9
    assert len({len(call.args[0]) for call in spy.call_args_list}) >= 2


def test_coarse_levels_alone_gather_the_clusters_of_a_random_start():
    X, labels = make_blobs(6000, 5, centers=6, center_box=(-30, 30), random_state=0)
    bare, gathered = (unbend.UMAP(init="random", n_epochs=n).fit_transform(X) for n in (0, 1))
    assert vote(bare, labels) < 0.3 < 0.9 < vote(gathered, labels)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_estimate_is_near_the_traced_peak(estimator):
    X, model = curved(30_000, 12, latent=3), estimator()
    model.set_params(**{name: 2 for name in ("n_epochs", "max_iter") if hasattr(model, name)}).fit(
        X
    )
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        0.6
        < (stored_bytes(X, "euclidean") + len(X) * model.get_settings().bytes_per_row(len(X)))
        / peak
        < 1.6
    )


def test_an_oversized_job_is_refused_before_its_data_is_read(monkeypatch):
    monkeypatch.setenv(memory.LIMIT_VARIABLE, "8")
    unreadable = np.broadcast_to(np.float32(np.nan), (50_000_000, 50))
    for job in unbend.UMAP().fit, unbend.Isomap().fit, unbend.nearest_neighbors:
        with pytest.raises(MemoryError, match=r"needs about \d\d\.\d\d GB.*n_neighbors"):
            job(unreadable)
    with pytest.raises(MemoryError, match="fewer columns"):
        unbend.UMAP().fit(np.broadcast_to(np.float32(np.nan), (100_000, 100_000)))
    with pytest.raises(ValueError, match="the limit is 2,000,000,000"):
        unbend.UMAP().fit(np.broadcast_to(np.float32(0), (3_000_000_000, 1)))


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("control groups are Linux's")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    (tmp_path / "memory.max").write_text("500000000\n")
    (tmp_path / "memory.stat").write_text("anon 100000000\nfile 390000000\n")
    assert memory.available_bytes() == 400_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_the_command_refuses_under_an_address_limit(tmp_path):
    np.lib.format.open_memmap(path := tmp_path / "X.npy", "w+", np.float16, (20_000_000, 8))
    command = f"ulimit -v 6000000; exec {sys.executable} -m unbend embed {path} -o {tmp_path}/m.npy"
    result = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert result.stderr.startswith("unbend: Fitting 20,000,000 x 8 needs about")


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of resident memory")
def test_transform_streams_a_file_without_holding_it(tmp_path):
    X = curved(2000, 500, latent=3)
    unbend.UMAP().fit(X).save(tmp_path / "model.unbend")
    np.save(tmp_path / "small.npy", np.tile(X, (15, 1)))
    np.save(tmp_path / "large.npy", np.tile(X, (150, 1)))
    code = """
import os, sys, unbend.cli
os.chdir(sys.argv[1])
for name in "small", "large":
    unbend.cli.main(f"transform -q model.unbend {name}.npy -o m.npy".split())
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    small, large = map(int, run_python(code, tmp_path).split())
    assert 1024 * (large - small) < 0.2 * (tmp_path / "large.npy").stat().st_size
    assert np.load(tmp_path / "m.npy").shape == (300_000, 2)
