"""The device back end: on CPU tensors always, and on a GPU where there is one.

`test_triton.py` runs the tests that are marked `kernels` again, under Triton's interpreter.
"""

import importlib.util
import os
import pickle
import sys
from unittest import mock

import numpy as np
import pytest
from helpers import curved, run_python, same_bits, vote, with_a_rare_group
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import unbend
from unbend import stages
from unbend.backends.choose import start_backend
from unbend.data.device_rows import DeviceRows
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.landmarks import find_landmarks
from unbend.index.rows import NeighborLists
from unbend.layout.curve import quickened
from unbend.quality import scores, torn, unrolled

UMAPS = [unbend.UMAP, unbend.ExactUMAP]


@pytest.fixture(params=["torch", "cuda"])
def device(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    # A tensor that is made without naming its device then fails. The interpreter makes such.
    with torch.device("cpu" if "TRITON_INTERPRET" in os.environ else "meta"):
        yield request.param


def hubs(n):
    """Rows that nearly all list the first, so that sums over edges take several levels."""
    X = np.random.default_rng(0).normal(size=(n, 60))
    X[0] = 0
    return X


@pytest.mark.parametrize(
    "X",
    [
        curved(1000, 37),
        curved(20, 3),
        np.random.default_rng(0).integers(3, size=(700, 6)),
        curved(600, 8) + np.arange(600)[:, None] // 100 * 1e4,
    ],
    ids=["plain", "tiny", "ties", "far clusters"],
)
def test_neighbours_are_those_of_the_kernels(device, X):
    theirs = unbend.nearest_neighbors(X, nn_method="brute_force")
    ours = unbend.nearest_neighbors(X, device=device)
    np.testing.assert_allclose(ours.distances, theirs.distances, rtol=1e-5)
    assert np.mean(ours.indices == theirs.indices) > 0.999
    np.testing.assert_allclose(*(f.query(X[:9] + 0.5).distances for f in (ours, theirs)), rtol=1e-5)


@pytest.mark.kernels
@pytest.mark.parametrize("estimator", UMAPS)
@pytest.mark.parametrize("n_components", [1, 2, 5])
def test_one_epoch_agrees_to_rounding(device, estimator, n_components):
    X, start = hubs(300), curved(300, n_components, seed=1) * 5
    options = {"n_components": n_components, "init": start, "n_epochs": 1}
    theirs, ours = (estimator(device=name, **options).fit(X) for name in ("cpu", device))
    assert abs(ours.graph_ - theirs.graph_).max() < 1e-4
    assert np.abs(theirs.embedding_ - start).mean() > 0.05
    assert np.quantile(np.abs(ours.embedding_ - theirs.embedding_), 0.99) < 1e-4


@pytest.fixture
def backends(device):
    with start_backend("cpu", 2) as cpu, start_backend(device, 2) as other:
        yield cpu, other


@pytest.fixture
def graph(workers):
    """Several pieces, a hub, and a row without edges."""
    found = unbend.nearest_neighbors(np.r_[curved(500, 4), hubs(200)[:, :4] / 9 + 9], 8)
    indices, lengths = found.indices[:, 1:].copy(), np.float32(found.distances[:, 1:])
    cut = (indices == 7) | (np.arange(700) == 7)[:, None]
    return Fuzzy().graph(NeighborLists(np.where(cut, -1, indices), lengths), workers)


@pytest.mark.kernels
def test_triton_runs_where_it_can(device, backends):
    fuses = device == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
    assert type(backends[1].kernels).__name__ == ("FusedKernels" if fuses else "TensorKernels")


def test_a_large_array_travels_there_and_back_unchanged(backends):
    X = np.random.default_rng(0).random((3_000_000, 4), np.float32)
    X.flags.writeable = False
    assert same_bits(backends[1].get(backends[1].put(X[::-1])), X[::-1])


def weights_of(graph):
    return graph.matrix(graph.weights).toarray()


@pytest.mark.kernels
def test_the_exact_gradient_agrees_to_rounding(backends, workers):
    from test_exact_umap import problem

    (loss, ring, graph), rng = problem(workers, 0.25, True, 3), np.random.default_rng(0)
    points, sample, ours = rng.normal(size=(150, 3)), loss.sample(rng), backends[1].ring(graph, 3)
    assert np.array_equal(ours.edges_by_span, ring.edges_by_span)
    value, gradient = ours.differentiate(loss.curve, backends[1].put(points), sample)
    expected = ring.differentiate(loss.curve, points, sample)
    slack = 1e4 if type(backends[1].kernels).__name__ == "FusedKernels" else 1
    assert float(value) == pytest.approx(expected[0], rel=1e-12 * slack)
    np.testing.assert_allclose(gradient.cpu(), expected[1], rtol=0, atol=1e-13 * slack)


@pytest.mark.kernels
@pytest.mark.parametrize(("curve", "n_components"), [(lambda curve: curve, 2), (quickened, 40)])
def test_epochs_with_anchors_and_pins_agree(device, graph, curve, n_components):
    start, holds = curved(700, n_components) * 5, np.arange(700) % 3 * 0.5
    holds[:50], curve = np.inf, curve(stages.umap_curve())
    terms = [stages.Pull(curve, 2.0), stages.Push(curve, 1, 1), stages.Anchor(start + 1, holds)]
    maps = []
    for name in "cpu", device:
        with stages.start_run(0, device=name) as run:
            maps.append(stages.Layout(graph, start, terms, run, 2).advance(run))
    assert same_bits(maps[1][:50], start[:50] + 1)
    assert np.quantile(np.abs(maps[0] - maps[1]), 0.99) < 2e-3


@pytest.mark.kernels
def test_the_steps_on_a_graph_agree(backends, graph):
    points, radii, factors = (
        curved(700, 3),
        np.full(700, 0.1, "f4"),
        np.linspace(1, 3, 700, dtype="f4"),
    )
    theirs, ours = (one.near_edges(graph, radii, factors) for one in backends)
    assert len(ours.targets) < 0.9 * len(graph.targets)
    assert np.array_equal(weights_of(theirs), weights_of(ours))
    assert np.array_equal(theirs.components, ours.components)
    assert np.array_equal(*(one.held_pieces(graph, points, 0.7, 0.3) for one in backends))
    np.testing.assert_allclose(*(one.smooth(graph, points, 3) for one in backends), atol=1e-5)
    theirs, ours = (find_landmarks(graph, 30, np.random.default_rng(0), one) for one in backends)
    assert np.array_equal(theirs.cells, ours.cells)
    np.testing.assert_allclose(theirs.geodesics, ours.geodesics, rtol=1e-5)


def test_a_coarser_graph_sums_the_weights_between_connected_groups(backends, graph):
    (groups, coarse), members = backends[1].coarsened(graph), np.eye(700)
    members = members[groups][:, : len(coarse)]
    sums = members.T @ weights_of(graph) @ members
    np.testing.assert_allclose(weights_of(coarse), sums - np.diag(sums.diagonal()), rtol=1e-5)
    assert connected_components(weights_of(graph) * (groups == groups[:, None]))[0] == len(coarse)
    assert len(coarse) == pytest.approx(len(backends[0].coarsened(graph)[1]), rel=0.3)


def recall(X, found, rows):
    true = cdist(X[rows], X)
    radii = np.sort(true)[:, [found.indices.shape[1] - 1]] * 1.0001
    return np.mean(np.take_along_axis(true, found.indices[rows], 1)[:, 1:] <= radii)


@pytest.fixture
def exact_queries(monkeypatch, device):
    """Count the queries that the approximate search hands to the exact one."""
    from unbend.backends.device import cells

    unbend.nearest_neighbors([[0], [1]], 2, device=device)  # the trial searches too
    monkeypatch.setattr(cells, "nearest", spy := mock.Mock(wraps=cells.nearest))
    return lambda: sum(len(call.args[2]) for call in spy.call_args_list[1:])


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("X", "k"),
    [(curved(600, 100), 15), (curved(500, 2) + np.arange(500)[:, None] % 2 * 300, 40)],
    ids=["wide", "too fine for half precision"],
)
def test_the_scan_finds_neighbours_by_itself(device, X, k, exact_queries):
    found = unbend.nearest_neighbors(X, k, nn_method="approximate", device=device)
    assert recall(X, found, slice(None)) > 0.97
    assert exact_queries() < 0.3 * len(X)


@pytest.mark.parametrize(("size", "shift", "columns"), [(40, 8, 48), (300, 5, 16), (60, 1e4, 40)])
def test_the_recall_holds_in_a_rare_group(device, size, shift, columns, exact_queries):
    X = with_a_rare_group(20_000, columns, size, shift)
    found = unbend.nearest_neighbors(X, device=device)
    assert min(recall(X, found, slice(size)), recall(X, found, slice(None, None, 40))) > 0.95
    assert exact_queries() < 0.02 * len(X)


def test_rows_that_the_device_cannot_hold_are_searched_in_parts(device, nn_method, monkeypatch):
    from unbend.backends.device.memory import Device

    X, put, largest = curved(3000, 50), Device.put, [0]

    def noting(self, array):
        largest[0] = max(largest[0], len(array) * (array.shape[1:] == (50,)))
        return put(self, array)

    monkeypatch.setattr(Device, "_room_for_rows", lambda _: X.nbytes / 3.5)
    monkeypatch.setattr(Device, "put", noting)
    monkeypatch.setattr("unbend.backends.device.scans._BATCH_VALUES", 40_000)
    found = unbend.nearest_neighbors(X, nn_method=nn_method, device=device)
    assert recall(X, found, slice(None, None, 5)) > (0.999 if nn_method == "exact" else 0.95)
    assert np.array_equal(found.query(X[-9:]).indices[:, 0], np.arange(2991, 3000))
    assert largest[0] < len(X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_tensor_and_its_graph_stay_on_the_device(
    device, metric, nn_method, monkeypatch, tmp_path
):
    import torch

    from unbend.backends.device.edges import DeviceGraph

    X = np.r_[curved(2000, 20), curved(30, 20) + 3]  # with an island
    X[5], copied, to_host = X[4], [], DeviceRows.__array__
    tensor = torch.tensor(X, device="cpu" if device == "torch" else device, requires_grad=True)
    options = {"metric": metric, "nn_method": nn_method, "n_epochs": 20, "device": device}
    expected = unbend.UMAP(**options).fit(X)
    with monkeypatch.context() as patch:
        patch.setattr(DeviceGraph, "__getattr__", lambda _, name: pytest.fail(f"read {name}"))
        patch.setattr(
            DeviceRows,
            "__array__",
            lambda x, *a, **k: copied.append(x.shape) or to_host(x, *a, **k),
        )
        model = unbend.UMAP(**options).fit(tensor)
        placed, new = model.transform(tensor), model.transform(tensor[:1000] * 0.9 + 0.01)
    assert max(shape[0] for shape in copied if len(shape) == 2) <= 512
    assert same_bits(placed, expected.embedding_)
    assert same_bits(model.embedding_, placed)
    assert np.isfinite(new).all()
    model.save(tmp_path / "model")
    for other in unbend.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert same_bits(other.transform(X), placed)
        assert (other.graph_ != expected.graph_).nnz == 0
    tensor = tensor.detach()
    tensor[7, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 3"):
        model.fit(tensor)


def test_no_cluster_is_torn_and_a_roll_unrolls(device):
    from test_true_maps import tangled

    X, labels = tangled(6000, 0)
    assert torn(unbend.UMAP(device=device).fit_transform(X), labels) < 0.1
    X, sheet = unbend.datasets.swiss_roll(3000)
    assert unrolled(sheet, unbend.UMAP(device=device).fit_transform(X)) > 0.95


@pytest.mark.parametrize("options", [{"init": "spectral"}, {"set_op_mix_ratio": 0.3}, {}])
def test_labels_near_copies_and_other_starts_work(device, digits, options):
    X, labels = (np.repeat(part[:300], 4, axis=0) for part in digits)
    X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)
    assert (
        vote(unbend.UMAP(device=device, n_epochs=60, **options).fit_transform(X, labels), labels)
        > 0.97
    )


def test_a_model_whose_rows_lie_on_the_device_can_do_all_that_others_can(device):
    X, options = curved(420, 8), {"n_epochs": 15, "device": device}
    X[:40] = X[40]
    model = unbend.UMAP(output_dens=True, init="pca", **options).fit(X[:400])
    assert isinstance(model.map_.data.index.rows, DeviceRows)
    assert np.abs(model.inverse_transform(model.embedding_) - X[:400]).mean() < 0.1
    assert np.array_equal((found := unbend.Leiden().fit(model)).predict(X[:400]), found.labels_)
    assert len(found.stability()) == found.labels_.max() + 1
    exact = unbend.ExactUMAP(**options).fit(X[:400])  # which keeps no lists
    assert np.array_equal((found := unbend.Leiden().fit(exact)).predict(X[:400]), found.labels_)
    assert np.isfinite(model.compact().transform(X)).all()
    assert np.isfinite((model * unbend.UMAP(8, **options).fit(X[:400])).embedding_).all()
    assert same_bits(model.set_params(device="cpu").transform(X[:400]), model.embedding_)
    grown = unbend.UMAP(**options).fit(X[:400]).update(X[400:])
    assert same_bits(grown.transform(X), grown.embedding_)
    by_values = unbend.UMAP(target_metric="l2", **options).fit_transform(X, X[:, 0])
    assert np.isfinite(by_values).all()


def test_a_device_that_miscalculates_is_refused(device, monkeypatch):
    from unbend.backends.device import trial

    trial.tried_kernels.cache_clear()
    monkeypatch.setattr(trial.DeviceBackend, "smooth", lambda _, graph, points, passes: points)
    with pytest.raises(RuntimeError, match="smoothing of a small trial differed"):
        unbend.UMAP(device=device).fit(curved(50, 3))


def test_anndata_takes_a_device(device, digits):
    cells = pytest.importorskip("anndata").AnnData(obsm={"rows": digits[0][:600]})
    unbend.anndata.neighbors(cells, use_rep="rows", device=device)
    unbend.anndata.umap(cells, maxiter=60, device=device)
    assert vote(cells.obsm["X_umap"], digits[1][:600]) > 0.95
    with pytest.raises(ValueError, match="not available"):
        unbend.anndata.umap(cells, device="cuda:99")


@pytest.mark.parametrize("estimator", UMAPS)
def test_finished_maps_score_alike(device, estimator, digits):
    X, labels = digits
    theirs, ours = (
        scores(X, estimator(device=name).fit_transform(X), labels) for name in ("cpu", device)
    )
    assert ours["recall"] >= 0.97 * theirs["recall"]
    assert ours["trust"] >= theirs["trust"] - 0.003
    assert ours["accuracy"] >= theirs["accuracy"] - 0.01


@pytest.mark.parametrize("estimator", UMAPS)
def test_bits_depend_on_neither_the_memory_nor_the_batch(device, estimator, monkeypatch):
    from unbend.backends.device.memory import Device

    X = curved(400, 12)
    model = estimator(device=device, n_epochs=15).fit(X[:300])
    positions, novelty = model.transform(X), model.novelty(X)
    assert same_bits(positions[:300], model.embedding_)
    for rows in [399], [350, 301, 7], slice(None, 290, -1):
        assert same_bits(model.transform(X[rows]), positions[rows])
        assert same_bits(model.novelty(X[rows]), novelty[rows])
    monkeypatch.setattr(Device, "_free_bytes", lambda _: 300_000)
    monkeypatch.setattr("unbend.backends.device.memory._SURELY_FREE", 0)
    monkeypatch.setattr("unbend.backends.device.edges._VALUES", 3000)
    assert same_bits(estimator(device=device, n_epochs=15).fit(X[:300]).transform(X), positions)


@pytest.mark.kernels
def test_new_rows_settle_as_on_the_cpu_in_any_batch(device):
    X = curved(340, 12)
    model = unbend.UMAP(n_epochs=12).fit(X[:300])
    expected, found = model.transform(X[300:]), model.set_params(device=device).transform(X[300:])
    assert np.quantile(np.abs(found - expected), 0.9) < 1e-3
    assert same_bits(model.transform(X[[333]]), found[[33]])


@pytest.mark.filterwarnings("ignore:X has only")
@pytest.mark.parametrize("estimator", UMAPS)
@pytest.mark.parametrize("n", [1, 2, 17])
def test_tiny_inputs(device, estimator, n):
    X = curved(20, 3)
    assert np.isfinite(estimator(device=device, n_epochs=6).fit(X[:n]).transform(X)).all()


@pytest.mark.parametrize("estimator", UMAPS)
def test_a_model_from_a_device_works_without_pytorch(device, estimator, tmp_path):
    X = curved(400, 12)
    model = estimator(device=device, n_epochs=30).fit(X[:300])
    model.save(tmp_path / "model")
    assert same_bits(unbend.load(tmp_path / "model", device).transform(X), model.transform(X))
    np.save(tmp_path / "X.npy", X)
    code = """
import sys, numpy, unbend
numpy.save(sys.argv[2], unbend.load(sys.argv[1]).transform(numpy.load(sys.argv[2])))
assert "torch" not in sys.modules
"""
    run_python(code, tmp_path / "model", tmp_path / "X.npy")
    assert np.quantile(np.abs(np.load(tmp_path / "X.npy") - model.transform(X)), 0.95) < 1e-3


def test_shorter_floats_in_products_change_no_neighbour(device):
    import torch

    expected = unbend.nearest_neighbors(X := curved(500, 30), device=device)
    torch.set_float32_matmul_precision("medium")
    try:
        assert same_bits(unbend.nearest_neighbors(X, device=device).distances, expected.distances)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_missing_device_is_an_error(device):
    with pytest.raises(ValueError, match="'cuda:99' is not available"):
        unbend.UMAP(device="cuda:99").fit(curved(50, 3))


def test_impossible_requests_say_what_to_do(monkeypatch):
    X = curved(50, 3)
    with pytest.raises(ValueError, match="device must be"):
        unbend.UMAP(device="gpu").fit(X)
    with pytest.raises(ValueError, match="float64"):
        unbend.ExactUMAP(device="mps").fit(X)
    with pytest.raises(ValueError, match="needs device='cpu'"):
        unbend.UMAP(device="cuda", optimizer="sgd").fit(X)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert importlib.util.find_spec("torch") is None
    with pytest.raises(ImportError, match=r"\[gpu\]"):
        unbend.nearest_neighbors(X, device="cuda")
