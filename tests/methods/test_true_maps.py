"""The default map draws what is in the data: whole clusters, and odd groups where they belong."""

from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import same_bits, vote
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.neighbors import KNeighborsClassifier

import unbend
from unbend.methods import umap
from unbend.quality import sprawl, torn
from unbend.stages import levels


def clusters(n, count=6, columns=30, seed=0):
    """Return rows, labels and centres of round clusters that lie well apart."""
    rng, labels = np.random.default_rng(seed), np.arange(n) % count
    centres = 3 * rng.normal(size=(count, columns))
    return centres[labels] + rng.normal(size=(n, columns)), labels, centres


def tangled(n, seed):
    """Ten long clusters that touch. Their long axes cross in any flat projection."""
    rng, labels = np.random.default_rng(seed), np.arange(n) % 10
    X = 0.75 * rng.normal(size=(10, 24))[labels] + 0.45 * rng.normal(size=(n, 24))
    axes = np.linalg.qr(rng.normal(size=(10, 24, 3)))[0][labels]
    return X + np.einsum("ijk,ik->ij", axes, rng.uniform(-1, 1, (n, 3)) * [6, 2, 2]), labels


def water_between(first, second):
    return KDTree(first).query(second)[0].min()


@pytest.mark.parametrize("n", [4000, 20_000, 65_000])
def test_no_cluster_is_torn(n):
    for seed in range(4):
        X, labels = tangled(n, seed)
        assert torn(unbend.UMAP(random_state=seed).fit_transform(X), labels) < 0.1


def test_those_clusters_are_torn_without_the_coarser_graph(monkeypatch):
    monkeypatch.setattr(levels, "_FIRST_LEVEL", (10**8, 10**9))
    cases = [tangled(20_000, seed) for seed in range(4)]
    assert max(torn(unbend.UMAP().fit_transform(X), labels) for X, labels in cases) > 0.1


@pytest.mark.parametrize(
    "model", [unbend.UMAP(), unbend.UMAP(densmap=True), unbend.ExactUMAP(min_dist=0.1, n_epochs=30)]
)
def test_every_layout_gathers_the_clusters_that_a_projection_crossed(model):
    for seed in range(3):
        X, labels = tangled(12_000, seed)
        assert torn(model.set_params(init="pca").fit_transform(X), labels) < 0.1


@pytest.mark.parametrize(("length", "least", "most"), [(0, 0.95, 1.2), (500, 0.5, 1.05)])
def test_a_large_map_is_enlarged_after_gathering_but_a_long_curve_is_not(
    monkeypatch, length, least, most
):
    monkeypatch.setattr(levels, "_FURTHER_LEVELS", (500, 1000))
    monkeypatch.setattr(umap, "Layout", spy := mock.Mock(wraps=umap.Layout))
    X = np.random.default_rng(0).normal(size=(20_000, 6))
    X[:, 0] += np.linspace(0, length, len(X))
    for n_epochs in (0, 1):
        unbend.UMAP(n_epochs=n_epochs).fit(X)
    start, gathered = (call.args[1] for call in spy.call_args_list)
    assert least < gathered.std() / start.std() < most


def test_a_cluster_that_starts_in_the_middle_of_a_wide_one_moves_out_of_it():
    n = 50_000
    small = np.arange(n) < n // 10
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n, 16))
        X[:, :2] += rng.uniform(-1, 1, (n, 2)) * np.where(small[:, None], 3, [12, 7])
        X[small, 2] += 5
        points = unbend.UMAP().fit_transform(X)
        offset = points[small].mean(axis=0) - points[~small].mean(axis=0)
        assert np.linalg.norm(offset) > 1.5 * points[~small].std()


def test_a_fit_that_shares_its_repelling_rows_keeps_clusters_whole_and_islands_near():
    X, labels = tangled(160_000, 0)
    island = X[0] + 20 + np.random.default_rng(0).normal(0, 0.4, (40, 24))
    points = unbend.UMAP().fit_transform(np.vstack([X, island]))
    assert torn(points[:-40], labels) < 0.1
    assert vote(points[:-40:10], labels[::10]) > 0.97
    assert water_between(points[:-40], points[-40:]) > 0.5
    assert sprawl(points) < 1.6


def test_the_small_digits_five_is_whole(digits):
    X, labels = digits
    for seed in range(5):
        points = unbend.UMAP(random_state=seed).fit_transform(X)
        assert torn(points, np.where(labels == 5, 5, -1)) < 0.1


@pytest.mark.parametrize(
    ("copies", "noise", "parameters"),
    [
        (3, 0.2, {}),
        (8, 1e-4, {"optimizer": "sgd"}),
        (8, 0.6, {"n_components": 3}),
        (25, 1e-3, {"metric": "cosine"}),
        (25, 0.1, {"metric": "manhattan", "densmap": True}),
    ],
)
def test_replicates_map_as_repeats_do(digits, copies, noise, parameters):
    X, labels = (part[:900] for part in digits)
    rows = np.repeat(X, copies, axis=0)
    rows += np.random.default_rng(0).normal(0, noise, rows.shape)
    model = unbend.UMAP(**parameters).fit(rows)
    plain = unbend.UMAP(**parameters).fit_transform(X)
    assert vote(model.embedding_[::copies], labels) > vote(plain, labels) - 0.02
    spans = np.ptp(model.embedding_.reshape(900, copies, -1), axis=1)
    assert np.median(spans) < 0.1
    assert same_bits(model.transform(rows), model.embedding_)
    assert model.graph_[0].indices.tolist()[: min(copies, 15) - 1][-1] < copies


def test_sparse_boilerplate_stays_with_its_topic():
    rng, topics = np.random.default_rng(0), np.arange(1800) % 6
    X = np.zeros((1800, 1200))
    for row, topic in enumerate(topics):
        X[row, 100 * topic + rng.choice(100, 20, replace=False)] = 1
    variants = np.repeat(X[:24], 25, axis=0)
    variants[np.arange(600), 600 + np.arange(600)] = 0.5
    points = unbend.UMAP(metric="cosine").fit_transform(sp.csr_array(np.vstack([X, variants])))
    voters = KNeighborsClassifier(10).fit(points[24:1800], topics[24:])
    assert voters.score(points[1800:], np.repeat(topics[:24], 25)) == 1
    assert KDTree(points[24:1800]).query(points[1800:])[0].max() < 0.5


@pytest.mark.parametrize(("count", "size"), [(3, 40), (4, 300), (25, 120)])
def test_tight_clusters_are_not_taken_for_copies(count, size):
    X, _ = make_blobs(count * size, 2, centers=count, center_box=(-3000, 3000), random_state=0)
    assert unbend.quality.scores(X, points := unbend.UMAP().fit_transform(X))["recall"] > 0.6
    assert np.median(KDTree(points).query(points, 15)[0][:, -1]) > 0.05


def test_a_dense_cluster_among_scattered_rows_keeps_its_shape():
    rng = np.random.default_rng(0)
    X = np.vstack([0.1 * rng.normal(size=(400, 10)), rng.uniform(-10, 10, (2000, 10))])
    points = unbend.UMAP().fit_transform(X)
    assert points[:400].std(axis=0).min() > 0.05 * points[400:].std()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("parameters", [{}, {"n_components": 4}, {"init": "spectral"}])
def test_rare_groups_lie_beside_their_nearest_cluster(seed, parameters):
    X, labels, centres = clusters(4800, seed=seed)
    rng, sizes = np.random.default_rng(seed), [16, 25, 40, 60, 90]
    hosts = np.repeat(np.arange(5), sizes)
    rare = (centres + 1.6 * rng.normal(size=centres.shape))[hosts]
    rare += rng.normal(0, 0.8, rare.shape)
    points = unbend.UMAP(random_state=seed, **parameters).fit_transform(np.vstack([X, rare]))
    distances, nearest = KDTree(points[:4800]).query(points[4800:])
    assert (labels[nearest] == hosts).all()
    assert distances.min() > 0.15  # a group with a few edges is held close
    assert sprawl(points) < 1.5


@pytest.mark.parametrize("n_components", [1, 2, 3])
@pytest.mark.parametrize("noise", [0, 1e-3, 1])
def test_remote_groups_stand_apart_from_the_rest_and_from_each_other(noise, n_components):
    rng, sizes = np.random.default_rng(0), [1, 2, 5, 20, 40]
    kinds = np.repeat(np.arange(5), sizes)
    remote = 40 * rng.normal(size=(5, 20))[kinds] + rng.normal(0, noise, (len(kinds), 20))
    X = np.vstack([rng.normal(size=(8000, 20)), remote])
    points = unbend.UMAP(n_components=n_components).fit_transform(X)
    groups = [points[:8000], *(points[8000:][kinds == kind] for kind in range(5))]
    least = 0.3 if n_components == 1 else 0.5  # on a line, the noise's own islands share the sea
    assert min(water_between(a, b) for i, a in enumerate(groups) for b in groups[:i]) > least
    assert sprawl(points) < 2.2


def test_tsne_sets_remote_groups_apart_and_keeps_replicates_in_their_cluster():
    X, labels, _ = clusters(3000)
    rng, kinds = np.random.default_rng(1), np.repeat(np.arange(4), [1, 3, 20, 120])
    remote = 40 * rng.normal(size=(4, 30))[kinds] + rng.normal(size=(len(kinds), 30))
    copies = np.repeat(X[:6], 120, axis=0) + rng.normal(0, 1e-3, (720, 30))
    points = unbend.TSNE(max_iter=300).fit_transform(np.vstack([X, remote, copies]))
    assert water_between(points[:3000], points[3000:-720]) > 3
    assert (labels[KDTree(points[:3000]).query(points[-720:])[1]] == np.arange(720) // 120).all()
    assert sprawl(points) < 1.6


def test_thousands_of_isolated_rows_surround_the_map_without_dwarfing_it():
    rng = np.random.default_rng(0)
    common = sp.csr_array(rng.random((4000, 60)) < 0.2).astype(float)
    X = sp.block_diag([common, sp.eye_array(2000)], format="csr")
    points = unbend.UMAP(metric="jaccard").fit_transform(X)
    assert len(np.unique(points[4000:], axis=0)) == 2000
    assert np.ptp(points) < 3 * np.ptp(points[:4000])


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "dice", "hellinger"])
def test_new_rows_ignore_rows_with_nothing_in_common(metric, container, tmp_path):
    rng, topics = np.random.default_rng(0), np.repeat(np.arange(4), 300)
    X = np.zeros((1200, 300))
    for row, topic in enumerate(topics):
        X[row, 60 * topic + rng.choice(60, 8, replace=False)] = 1
    for word in range(40):  # a rare word, which one row of a topic has
        X[300 * (word % 4) + word, 240 + word] = 1
    unbend.UMAP(metric=metric).fit(container(X)).save(tmp_path / "model")
    model = unbend.load(tmp_path / "model")
    placed = model.transform(container(np.eye(300)[240:281]))
    voters = KNeighborsClassifier(10).fit(model.embedding_, topics)
    assert voters.score(placed[:40], np.arange(40) % 4) == 1
    assert water_between(model.embedding_, placed[40:]) > 1  # a word that no row has


def test_new_rows_obey_the_disconnection_distance():
    X, _, centres = clusters(900, count=3)
    model = unbend.UMAP(disconnection_distance=12).fit(X)
    new = centres[:1] + np.array([[0], [15]]) * np.eye(30)[0]
    near, far = cdist(model.transform(new), model.embedding_).min(axis=1)
    assert near < 0.3 < 1 < far


def test_a_target_weight_of_0_turns_the_labels_off(digits):
    X, labels = (part[:400] for part in digits)
    for metric in "categorical", "l2":
        model = unbend.UMAP(target_weight=0, target_metric=metric)
        assert same_bits(model.fit_transform(X, labels), model.fit_transform(X))


@pytest.mark.parametrize(("count", "size"), [(15, 100), (30, 50)])
def test_many_small_clusters_do_not_collapse_to_points(count, size):
    X, labels, _ = clusters(count * size, count, 20)
    points = unbend.UMAP().fit_transform(X)
    assert np.median([points[labels == label].std(axis=0) for label in range(count)]) > 0.05
    assert unbend.quality.scores(X, points)["recall"] > 1.5 * 15 / size


def test_labels_that_differ_among_near_copies_still_count():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(100, 10)), 20, axis=0) + rng.normal(0, 1e-3, (2000, 10))
    treated = rng.integers(2, size=2000)
    assert vote(unbend.UMAP(target_weight=0.99).fit_transform(X, treated), treated) > 0.9


def test_an_island_keeps_its_place_in_a_start_that_the_caller_gives():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(2000, 5)), 50 + rng.normal(size=(30, 5))])
    start = X[:, :2] * np.where(np.arange(2030) < 2000, 1, -1)[:, None]
    points = unbend.UMAP(init=start).fit_transform(X)
    assert (points[2000:].max(axis=0) < points[:2000].min(axis=0)).all()
