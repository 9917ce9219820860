import numpy as np
import pytest
from helpers import curved, same_bits, vote
from scipy.spatial.distance import cdist, pdist
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier

import unbend
from unbend.graph.fuzzy import Fuzzy
from unbend.graph.tiles import tile
from unbend.index.rows import NeighborLists
from unbend.layout.curve import ExactCurve
from unbend.layout.exact import ExactLoss, TiledRing, minimize
from unbend.runtime.progress import no_progress


def problem(workers, min_dist, balance, n_components=2, n=150):
    found = unbend.nearest_neighbors(curved(n, 4), 10)
    lists = NeighborLists(found.indices[:, 1:].copy(), found.distances[:, 1:].astype(np.float32))
    graph = Fuzzy().graph(lists, workers)
    ring = TiledRing(tile(graph, workers), n, n_components, workers)
    loss = ExactLoss.of(
        ring.edges_by_span, ring.total_weight, ExactCurve(min_dist), 5, 1.7, balance
    )
    return loss, ring, graph


def documented_loss(torch, points, objective, graph, sample):
    """The loss as the manual states it, with the pairs spelt out."""
    weights = graph.matrix(graph.weights).toarray().astype(float)
    ring = graph.forms["tiles"].rows.ravel()[: len(graph)].astype(int)

    def gaps(first, second):
        squared = ((points[first] - points[second]) ** 2).sum(1)
        return (squared + 1e-12).sqrt() - objective.curve.min_dist

    edges = np.nonzero(weights)
    attraction = (torch.tensor(weights[edges]) * gaps(*edges).clamp(min=0)).sum()
    first = np.tile(ring, len(sample.shifts))
    second = np.concatenate([np.roll(ring, -s) for s in sample.shifts])
    free = weights[first, second] == 0
    gap = gaps(first[free], second[free])
    repulsion = -torch.log(1 - torch.exp(-gap.clamp(min=0.01))).sum()
    repulsion = repulsion + ((0.01 - gap).clamp(min=0) / np.expm1(0.01)).sum()
    if objective.balance:
        return attraction / weights.sum() + 1.7 * repulsion / free.sum()
    return attraction + 1.7 * repulsion


@pytest.mark.parametrize("balance", [True, False])
@pytest.mark.parametrize("min_dist", [0.0, 0.4])
@pytest.mark.parametrize("n_components", [2, 3])
def test_the_gradient_is_autograds(workers, balance, min_dist, n_components):
    torch = pytest.importorskip("torch")
    objective, ring, graph = problem(workers, min_dist, balance, n_components)
    rng = np.random.default_rng(0)
    points, sample = rng.normal(size=(150, n_components)), objective.sample(rng)
    points[:20] *= 0.003  # inside the smallest gap
    loss, gradient = ring.differentiate(objective.curve, points, sample)
    tracked = torch.tensor(points, requires_grad=True)
    expected = documented_loss(torch, tracked, objective, graph, sample)
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=1e-9)
    size = tracked.grad.abs().max().item()
    np.testing.assert_allclose(gradient, tracked.grad, rtol=0, atol=1e-8 * min(size, 1))


@pytest.mark.parametrize("balance", [True, False])
def test_the_steps_are_pytorchs_adam_with_a_clipped_gradient(workers, balance):
    torch = pytest.importorskip("torch")
    objective, ring, graph = problem(workers, 0.0, balance)
    start = np.random.default_rng(0).normal(size=(150, 2))
    rng = np.random.default_rng(1)
    ours, _ = minimize(objective, ring, start, 5, 0.1, rng, no_progress)
    theirs, rng = torch.tensor(start, requires_grad=True), np.random.default_rng(1)
    adam = torch.optim.Adam([theirs], lr=0.1, betas=(0.9, 0.95))
    for _ in range(5):
        adam.zero_grad()
        documented_loss(torch, theirs, objective, graph, objective.sample(rng)).backward()
        torch.nn.utils.clip_grad_norm_(theirs, 1)
        adam.step()
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-6)


@pytest.mark.parametrize("min_dist", [0.0, 0.5])
def test_coincident_points_have_a_finite_loss_and_part(min_dist):
    X, start = curved(200, 5), np.zeros((200, 2))
    assert np.isfinite(unbend.ExactUMAP(init=start, n_epochs=0, min_dist=min_dist).fit(X).loss_)
    model = unbend.ExactUMAP(init=start, min_dist=min_dist).fit(X)
    assert pdist(model.embedding_).min() > 0
    assert model.embedding_.std() > 1


@pytest.mark.parametrize("init", ["landmark", "random"])
def test_the_digits_map_well_and_the_loss_falls(digits, init):
    X, labels = digits
    model = unbend.ExactUMAP(init=init).fit(X)
    assert trustworthiness(X, model.embedding_, n_neighbors=15) >= 0.97
    assert vote(model.embedding_, labels) > 0.96
    assert len(model.loss_history_) == 500
    assert model.loss_ < 0.9 * model.loss_history_[0]


@pytest.mark.parametrize("balance", [True, False])
def test_new_digits_land_in_their_class(digits, balance):
    X, labels = digits
    model = unbend.ExactUMAP(balance=balance).fit(X[::2])
    classifier = KNeighborsClassifier(15).fit(model.embedding_, labels[::2])
    assert classifier.score(model.transform(X[1::2]), labels[1::2]) > 0.94


def test_balance_frees_the_map_from_the_sample_rate_and_strength_always_counts():
    def size(**parameters):
        return unbend.ExactUMAP(**parameters).fit_transform(curved(400, 6)).std()

    assert size(negative_sample_rate=20) == pytest.approx(size(), rel=0.1)
    assert size(balance=False, negative_sample_rate=20) > 1.1 * size(balance=False)
    assert size(balance=False, repulsion_strength=4) > 1.1 * size(balance=False)


def test_the_batch_size_changes_nothing():
    X = curved(300, 20)
    maps = (
        unbend.ExactUMAP(knn_batch_size=size, n_epochs=5).fit_transform(X) for size in (None, 7)
    )
    assert same_bits(*maps)


def test_float64_ranks_neighbours_that_float32_blurs():
    X = np.random.default_rng(0).normal(size=(400, 5))
    X[250:] += 2e6
    nearest = np.argsort(cdist(X, X))[:, 1:10]
    listed = np.zeros((400, 400), bool)
    np.put_along_axis(listed, nearest, True, axis=1)

    def wrong_edges(precision):
        graph = unbend.ExactUMAP(precision=precision, n_epochs=0).fit(X).graph_
        return np.sum((graph.toarray() > 0) != (listed | listed.T))

    assert wrong_edges("float64") == 0 < wrong_edges("float32")
