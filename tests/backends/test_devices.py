"""The PyTorch back end: on CPU tensors always, and on a GPU where there is one."""

import importlib.util
import sys

import numpy as np
import pytest
from helpers import curved, run_python, same_bits

import unbend
from unbend.quality import scores

UMAPS = [unbend.UMAP, unbend.ExactUMAP]


@pytest.fixture(params=["torch", "cuda"])
def device(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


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


@pytest.mark.parametrize("estimator", UMAPS)
@pytest.mark.parametrize("n_components", [2, 5])
def test_one_epoch_agrees_to_rounding(device, estimator, n_components):
    X, start = hubs(700), curved(700, n_components, seed=1) * 5
    options = {"n_components": n_components, "init": start, "n_epochs": 1}
    theirs, ours = (estimator(device=name, **options).fit(X) for name in ("cpu", device))
    assert abs(ours.graph_ - theirs.graph_).max() < 1e-4
    assert np.abs(theirs.embedding_ - start).mean() > 0.05
    assert np.quantile(np.abs(ours.embedding_ - theirs.embedding_), 0.99) < 1e-4


def test_the_exact_gradient_agrees_to_rounding(device, workers):
    from test_exact_umap import problem

    from unbend.backends.tensors import TensorBackend
    from unbend.layout.exact import gradient_of

    objective, _ = problem(workers, 0.2, balance=True)
    rng, backend = np.random.default_rng(0), TensorBackend(workers, device)
    points, sample = rng.normal(size=(150, 3)), objective.sample(rng)
    loss, gradient = backend.exact_gradient(objective, 3)(backend.put(points), sample)
    expected = gradient_of(objective, 3, workers)(points, sample)
    assert float(loss) == pytest.approx(expected[0], rel=1e-12)
    np.testing.assert_allclose(gradient.cpu(), expected[1], rtol=0, atol=1e-13)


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
    from unbend.backends.device import Device

    X = curved(400, 12)
    model = estimator(device=device, n_epochs=15).fit(X[:300])
    positions, novelty = model.transform(X), model.novelty(X)
    assert same_bits(positions[:300], model.embedding_)
    for rows in [399], [350, 301, 7], slice(None, 290, -1):
        assert same_bits(model.transform(X[rows]), positions[rows])
        assert same_bits(model.novelty(X[rows]), novelty[rows])
    monkeypatch.setattr(Device, "_free_bytes", lambda _: 300_000)
    assert same_bits(estimator(device=device, n_epochs=15).fit(X[:300]).transform(X), positions)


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
