"""Adding rows to a map, pinning rows, and the rest of umap-learn's interface."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import curved, points, same_bits, vote
from scipy.spatial.distance import cdist
from test_true_maps import tangled

import unbend
from unbend.data.metrics import METRICS
from unbend.graph.fuzzy import Fuzzy
from unbend.index.rows import NeighborLists
from unbend.layout.newcomers import with_newcomers_clear
from unbend.preprocessing import TableEncoder
from unbend.quality import scores, torn

FIXTURES = Path(__file__).parents[1] / "fixtures"


def movement(before, after):
    return (
        np.median(np.linalg.norm(after[: len(before)] - before, axis=1))
        / after.var(axis=0).sum() ** 0.5
    )


def overlap(first, second):
    return first.minimum(second).sum() / first.maximum(second).sum()


@pytest.mark.parametrize("pin", [False, True])
def test_new_clusters_get_a_place_of_their_own_and_old_rows_stay(pin):
    X, labels = tangled(8000, 0)
    order = np.argsort(labels < 2, kind="stable")
    X, labels, n = X[order], labels[order], np.sum(labels >= 2)
    model = unbend.UMAP().fit(X[:n])
    before, placed = model.embedding_, model.transform(X)
    after = model.update(X[n:], pin=pin).embedding_
    assert same_bits(after[:n], before) if pin else 0 < movement(before, after) < 0.05
    assert torn(after, labels) < 0.1 < torn(placed, labels)
    assert vote(after, labels) > vote(unbend.UMAP().fit_transform(X), labels) - 0.02
    assert same_bits(model.transform(X), after)
    assert np.mean(model.novelty(X[n:] + 1e-3) > 1) < 0.02


def test_a_new_cluster_that_lies_across_an_old_one_is_moved_clear(workers):
    rng = np.random.default_rng(0)
    old, new = (rng.uniform(-1, 1, (500, 2)).astype("f4") * size for size in ([3, 0.5], [0.5, 3]))
    lists = [unbend.nearest_neighbors(part) for part in (old, new)]
    indices = np.r_[lists[0].indices, 500 + lists[1].indices][:, 1:].copy()
    lengths = np.float32(np.r_[lists[0].distances, lists[1].distances][:, 1:])
    graph, held = Fuzzy().graph(NeighborLists(indices, lengths), workers), np.arange(1000) < 500
    points = with_newcomers_clear(np.float32(np.r_[old, new]), graph, held, 1.0)
    assert np.array_equal(points[:500], np.float32(old))
    assert np.ptp(points[500:] - new, axis=0).max() < 1e-5
    assert 0.3 < cdist(points[:500], points[500:]).min() < 4
    assert np.array_equal(with_newcomers_clear(points, graph, held, 1.0), points)


def test_twenty_updates_are_about_as_good_as_a_refit(nn_method):
    X, cuts = curved(4000, 40), np.geomspace(1000, 4000, 21).astype(int)
    model, refit = unbend.UMAP(nn_method=nn_method).fit(X[:1000]), unbend.UMAP().fit(X)
    for part in np.split(X, cuts)[1:-1]:
        model.update(part)
    assert overlap(model.graph_, refit.graph_) > 0.9
    assert scores(X, model.embedding_)["recall"] > 0.93 * scores(X, refit.embedding_)["recall"]


def test_a_few_rows_disturb_only_their_neighbours():
    X = curved(3003, 5)
    model = unbend.UMAP().fit(X[:3000])
    before = model.embedding_
    assert 0 < (model.update(X[3000:]).embedding_[:3000] != before).any(axis=1).sum() < 100


def rows_for(metric, n=330):
    X = curved(n, 2 if metric == "haversine" else 40)
    return (
        X > 0
        if metric in ("jaccard", "dice", "hamming")
        else np.maximum(X, 0)
        if X.shape[1] > 2
        else X
    )


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", [name for name in METRICS if name != "precomputed"])
def test_every_metric_finds_a_refits_graph_and_saves(metric, container, tmp_path):
    X = container(rows_for(metric))
    unbend.UMAP(metric=metric, n_epochs=20).fit(X[:300]).save(tmp_path / "model")
    model = unbend.load(tmp_path / "model").update(X[300:])
    assert overlap(model.graph_, unbend.UMAP(metric=metric, n_epochs=0).fit(X).graph_) > 0.8
    model.save(tmp_path / "model")
    assert same_bits(unbend.load(tmp_path / "model").transform(X), model.embedding_)


def test_precomputed_distances_grow_by_rows_and_columns(tmp_path):
    distances = cdist(*[curved(250, 5)] * 2)
    model = unbend.UMAP(metric="precomputed").fit(distances[:200, :200])
    with pytest.raises(ValueError, match="200 old rows and then to the 50"):
        model.update(distances[200:, :200])
    model.update(distances[200:]).save(tmp_path / "model")
    assert overlap(model.graph_, unbend.UMAP(metric="precomputed").fit(distances).graph_) > 0.999
    assert same_bits(unbend.load(tmp_path / "model").transform(distances), model.embedding_)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.unbend")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_a_umap_of_every_format_can_be_updated(path):
    model, X = unbend.load(path), np.load(path.with_suffix(".npz"))["X"]
    if not isinstance(model, unbend.UMAP):
        return
    before, new = model.embedding_, X[-20:]
    if model.map_.by_hash is not None:
        with pytest.raises(ValueError, match="only a sample"):
            model.update(new)
        return
    new = np.c_[new, 1 - np.eye(20)] if model.metric == "precomputed" else new
    assert same_bits(model.update(new, pin=True).embedding_[:-20], before)
    assert same_bits(model.transform(new), model.embedding_[-20:])


@pytest.mark.parametrize("target_metric", ["categorical", "l2"])
def test_labels_are_remembered(target_metric, tmp_path):
    X, y = curved(700, 6), np.arange(700) % 2
    y = y if target_metric == "l2" else np.array(["a", "b"])[y]
    unbend.UMAP(target_metric=target_metric).fit(X[:600], y[:600]).save(tmp_path / "model")
    labelled, unlabelled = (
        unbend.load(tmp_path / "model").update(X[600:], new) for new in (y[600:], None)
    )
    assert (
        overlap(labelled.graph_, unbend.UMAP(target_metric=target_metric).fit(X, y).graph_) > 0.95
    )
    assert vote(unlabelled.embedding_[:600], np.arange(600) % 2) > 0.95
    assert same_bits(
        unbend.load(tmp_path / "model").update(X[600:], y).embedding_, labelled.embedding_
    )


def test_the_bits_depend_on_neither_threads_nor_saving(nn_method, tmp_path):
    X = curved(2400, 40)
    X[2300], X[2302] = X[3], X[2301]
    model = unbend.UMAP(nn_method=nn_method, n_jobs=1).fit(X[:2000])
    model.save(tmp_path / "model")
    twin, before = copy.copy(model), pickle.dumps(model.map_.data.index.rows)
    expected = model.update(X[2000:]).embedding_
    assert same_bits(
        unbend.load(tmp_path / "model").set_params(n_jobs=3).update(X[2000:]).embedding_, expected
    )
    assert same_bits(expected[[2300, 2302]], expected[[3, 2301]])
    assert pickle.dumps(twin.map_.data.index.rows) == before


@pytest.mark.parametrize("bad", [np.full((5, 4), np.nan), np.ones((5, 3)), np.empty((0, 4))])
def test_a_failed_update_changes_nothing(bad):
    model = unbend.UMAP().fit(X := curved(200, 4))
    state = dict(vars(model))
    for arguments in (bad,), (X[:5] + 1, [1, 2]):
        with pytest.raises(ValueError, match=r"NaN|features|sample|y has shape"):
            model.update(*arguments)
    assert all(vars(model)[name] is value for name, value in state.items())


@pytest.mark.filterwarnings("ignore:X has only")
@pytest.mark.parametrize("n", [1, 5, 100])
@pytest.mark.parametrize(
    "new", [curved(1, 4, seed=1), curved(400, 4, seed=1) + 1e4, np.zeros((30, 4))]
)
def test_hard_additions_give_a_finite_map(n, new):
    model = unbend.UMAP().fit(old := curved(n, 4)).update(new).update(old)
    assert same_bits(model.transform(np.r_[old, new, old].astype("f4")), model.embedding_)
    assert np.abs(model.embedding_).max() < 100


@pytest.mark.parametrize(
    "options", [{"densmap": True}, {"optimizer": "sgd"}, {"n_components": 5}, {"n_epochs": 0}]
)
def test_other_settings_can_be_updated(options, digits):
    X, labels = (part[:700] for part in digits)
    assert vote(unbend.UMAP(**options).fit(X[:600]).update(X[600:]).embedding_, labels) > 0.75


def test_a_map_made_elsewhere_keeps_its_scale(digits):
    X, labels = digits
    published = unbend.UMAP().fit_transform(X[:1500]) * 40 + 1000
    model = unbend.UMAP.from_embedding(X[:1500], published)
    assert movement(published, copy.copy(model).update(X[1500:]).embedding_) < 0.05
    assert same_bits(model.update(X[1500:], pin=True).embedding_[:1500], published)
    assert vote(model.embedding_, labels) > 0.97


def test_a_table_is_prepared_as_in_the_fit():
    table = pd.DataFrame({"x": np.arange(90.0), "kind": ["a", "b", "c"] * 30})
    model = unbend.UMAP(preprocessor=TableEncoder()).fit(table[:60]).update(table[60:])
    assert same_bits(model.transform(table), model.embedding_)


def test_the_command_adds_rows_and_their_labels(run, digits):
    table = (
        pd.DataFrame(digits[0][:500])
        .add_prefix("p")
        .assign(kind=[f"d{y}" for y in digits[1][:500]])
    )
    old, new = table[table.kind != "d3"], table[table.kind == "d3"]
    old.to_csv("old.csv", index=False)
    new.to_csv("new.csv", index=False)
    run("embed old.csv -o before.csv --save-model model")
    assert "also an input" in run("update model new.csv --save-model new.csv", fails=True)
    assert "now has 500" in run("update model new.csv --pin -o added.csv")
    assert same_bits(
        unbend.load("model").embedding_, np.r_[points("before.csv"), points("added.csv")]
    )
    run("transform model new.csv --labels kind -o again.csv")
    assert np.mean(pd.read_csv("again.csv").kind == "d3") > 0.9
    run("embed old.csv --method isomap --save-model model")
    assert "Only a UMAP" in run("update model new.csv", fails=True)


@pytest.mark.parametrize("step", [1, 18])
def test_pinned_rows_keep_their_places_and_their_clusters_follow(digits, step, tmp_path):
    (X, labels), pins = digits, np.full((1797, 2), np.nan)
    ring = 12 * np.c_[np.cos(labels * np.pi / 5), np.sin(labels * np.pi / 5)]
    pins[:: 2 * step] = (ring + curved(1797, 2) / 2)[:: 2 * step]
    model = unbend.UMAP(pins=pins).fit(X)
    assert same_bits(model.embedding_[:: 2 * step], np.float32(pins[:: 2 * step]))
    assert np.mean(np.linalg.norm(model.embedding_ - ring, axis=1) < 4) > 0.85
    model.save(tmp_path / "model")
    grown = unbend.load(tmp_path / "model").update(X[:300] + 0.5).embedding_
    assert same_bits(grown[: 1797 : 2 * step], np.float32(pins[:: 2 * step]))


def test_a_stronger_pin_draws_a_row_closer(digits):
    X, pins = digits[0][:500], curved(500, 2) * 9
    maps = (unbend.UMAP(pins=pins, pin_strength=s).fit_transform(X) for s in (0.01, 0.3, 30))
    weak, middling, strong = (np.linalg.norm(one - pins, axis=1).mean() for one in maps)
    assert weak > middling > 10 * strong > 0
    with pytest.raises(ValueError, match="pins has shape"):
        unbend.UMAP(pins=pins[1:]).fit(X)


def test_transform_returns_the_novelty_of_its_own_search(nn_method):
    X = curved(900, 40)
    model = unbend.UMAP(nn_method=nn_method).fit(X[:800])
    positions, novelty = model.transform(X, return_novelty=True)
    assert same_bits(positions, model.transform(X))
    assert same_bits(novelty, model.novelty(X))


def test_output_dens_gives_the_radii_of_the_definition(tmp_path):
    X = curved(400, 5) * np.where(np.arange(400) < 200, 100, 1000)[:, None]
    model = unbend.UMAP(output_dens=True, densmap=True)
    embedding, in_data, in_map = model.fit_transform(X)
    weights = model.graph_.toarray()
    expected = np.log((weights * cdist(X, X, "sqeuclidean")).sum(axis=1) / weights.sum(axis=1))
    np.testing.assert_allclose(in_data, expected, atol=1e-3)
    weights = unbend.UMAP(n_epochs=0).fit(embedding).graph_.toarray()
    expected = np.log(
        (weights * cdist(embedding, embedding, "sqeuclidean")).sum(axis=1) / weights.sum(axis=1)
    )
    np.testing.assert_allclose(in_map, expected, atol=1e-3)
    model.save(tmp_path / "model")
    assert same_bits(unbend.load(tmp_path / "model").rad_emb_, in_map)
    assert not hasattr(model.set_params(output_dens=False).fit(X), "rad_emb_")


def test_models_of_the_same_rows_combine(tmp_path):
    rng, (first, second) = np.random.default_rng(0), np.divmod(np.arange(900) % 9, 3)
    one = unbend.UMAP().fit(9 * np.eye(3)[first] + rng.normal(size=(900, 3)))
    other = unbend.UMAP(n_neighbors=2).fit(np.eye(3)[second])  # only three distinct rows
    assert vote(one.embedding_, 3 * first + second) < 0.5
    assert vote((one * other).embedding_, 3 * first + second) > 0.9
    assert ((one + other).graph_ > 0).multiply(one.graph_ > 0.02).nnz == (one.graph_ > 0.02).nnz
    rows, columns = ((one - other).graph_ > 0.5).nonzero()
    assert np.mean(second[rows] == second[columns]) < 0.02
    (one * other).save(tmp_path / "model")
    with pytest.raises(ValueError, match="no rows of its own"):
        unbend.load(tmp_path / "model").transform(np.ones((2, 3)))
    with pytest.raises(ValueError, match="no rows of its own"):
        (one * other).inverse_transform([[0, 0]])
    with pytest.raises(ValueError, match="same rows"):
        one * unbend.UMAP().fit(curved(50, 3))


def test_the_product_of_two_unrelated_views_shows_the_clusters_of_both():
    rng, groups = np.random.default_rng(0), np.divmod(np.arange(900) % 9, 3)
    one, other = (unbend.UMAP().fit(9 * np.eye(10)[g] + rng.normal(size=(900, 10))) for g in groups)
    assert vote((one * other).embedding_, np.arange(900) % 9) > 0.98


def test_absent_names_say_what_to_use():
    with pytest.raises(AttributeError, match=r"unbend\.plot\.scatter"):
        unbend.plot.points(None)
    with pytest.raises(AttributeError, match=r"compact\(\)"):
        unbend.ParametricUMAP()
    with pytest.raises(ValueError, match="n_components=3"):
        unbend.UMAP(output_metric="haversine")


@pytest.mark.parametrize("radius", [0.5, 10, 1000])
def test_one_pin_takes_its_cluster_along_at_any_scale(digits, radius):
    (X, labels), pins = digits, np.full((1797, 2), np.nan)
    rows = [
        np.flatnonzero(labels == y)[cdist(X[labels == y], X[labels == y]).sum(1).argmin()]
        for y in range(10)
    ]
    pins[rows] = (
        radius * np.c_[np.cos(np.arange(10) * np.pi / 5), np.sin(np.arange(10) * np.pi / 5)]
    )
    model = unbend.UMAP(pins=pins).fit(X)
    centres = [np.median(model.embedding_[labels == y], axis=0) for y in range(10)]
    assert np.linalg.norm(centres - pins[rows], axis=1).max() < 0.3 * radius
    assert vote(model.transform(X + 0.3), labels) > 0.97
    expected, pins[:] = np.float32(pins[rows]), np.nan
    assert same_bits(model.update(X[:400] + 0.5).embedding_[rows], expected)


def test_a_generator_as_the_seed_updates_alike_after_saving(tmp_path):
    X = curved(300, 4)
    (model := unbend.UMAP(random_state=np.random.RandomState(0)).fit(X[:250])).save(tmp_path / "m")
    assert same_bits(
        *(one.update(X[250:]).embedding_ for one in (model, unbend.load(tmp_path / "m")))
    )


def test_rows_that_are_equal_in_both_models_share_their_place(digits):
    X = np.r_[digits[0][:400], np.repeat(digits[0][:1], 100, axis=0)]
    both = unbend.UMAP().fit(X[:, :32]) * unbend.UMAP().fit(X[:, 32:])
    assert (both.embedding_[400:] == both.embedding_[0]).all()
    assert both.graph_.shape == (500, 500)
