"""Labels, densMAP, the inverse, and umap-learn's own arguments."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import curved, same_bits, vote
from scipy.spatial import KDTree
from sklearn.base import clone
from sklearn.metrics import silhouette_score

import unbend

X = curved(1500, 10)
LABELS = (X[:, 0] + np.random.default_rng(0).normal(0, 0.2, 1500) > 0) + 2 * (X[:, 1] > 0)


def test_labels_reweigh_the_graph_as_in_umap_learn():
    labels = np.where(np.arange(1500) % 5, LABELS, -1)
    plain = unbend.UMAP(n_epochs=0).fit(X).graph_.toarray()
    unknown = (labels[:, None] < 0) | (labels < 0)
    weights = plain * np.exp(-np.where(unknown, 1, (labels[:, None] != labels) * 2.5 / 0.7))
    weights /= weights.max(axis=1, keepdims=True)
    graph = unbend.UMAP(n_epochs=0, target_weight=0.3).fit(X, labels).graph_
    np.testing.assert_allclose(
        graph.toarray(), weights + weights.T - weights * weights.T, atol=1e-5
    )


def test_labels_part_classes_that_the_data_mixes():
    assert vote(unbend.UMAP().fit_transform(X), LABELS) < 0.9
    embedding = unbend.UMAP().fit_transform(X, LABELS)
    assert vote(embedding, LABELS) > 0.97
    assert silhouette_score(embedding, LABELS) > 0.5


def test_every_way_to_write_classes_and_gaps_gives_one_graph():
    numbers = np.where(np.arange(1500) % 3, LABELS, -1)
    words = np.array(["a", "b", "c", "d", None])[numbers]
    expected = unbend.UMAP(n_epochs=0).fit(X, numbers).graph_
    floats, strings = np.where(numbers < 0, np.nan, numbers), pd.Series(words, dtype="string")
    for y in (
        numbers.astype(str),
        words,
        list(words),
        floats,
        strings,
        pd.Categorical(words),
        np.ma.array(LABELS, mask=numbers < 0),
    ):
        assert (unbend.UMAP(n_epochs=0).fit(X, y).graph_ != expected).nnz == 0
    assert same_bits(unbend.UMAP().fit_transform(X, [-1] * 1500), unbend.UMAP().fit_transform(X))


def test_numbers_as_targets_sort_the_map():
    values = X[:, 0] + np.random.default_rng(1).normal(0, 0.4, 1500)

    def roughness(embedding):
        return np.abs(values[KDTree(embedding).query(embedding, 6)[1]] - values[:, None]).mean()

    guided = unbend.UMAP(target_metric="l2").fit_transform(X, values)
    assert roughness(guided) < 0.7 * roughness(unbend.UMAP().fit_transform(X))
    with pytest.raises(ValueError, match="target_metric='l2'"):
        unbend.UMAP().fit(X, values)
    with pytest.raises(ValueError, match="X has 1500 rows"):
        unbend.UMAP().fit(X, LABELS[:9])


def test_densmap_shows_which_cluster_is_diffuse_also_for_new_rows():
    rng = np.random.default_rng(0)
    diffuse = np.arange(3000) % 2 == 1
    rows = rng.normal(size=(3000, 5)) * np.where(diffuse, 8, 1)[:, None] + 80 * diffuse[:, None]

    def ratio(points):
        return points[1::2].std(axis=0).mean() / points[::2].std(axis=0).mean()

    assert ratio(unbend.UMAP().fit_transform(rows)) < 1.2
    model = unbend.UMAP(densmap=True).fit(rows[:2000])
    assert ratio(model.embedding_) > 2
    assert ratio(model.transform(rows[2000:])) > 2
    assert same_bits(clone(model).set_params(n_jobs=1).fit_transform(rows[:2000]), model.embedding_)


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_the_inverse_reconstructs_held_out_digits(digits, container):
    old, new = digits[0][::2], digits[0][1::2]
    model = unbend.UMAP().fit(container(old))
    np.testing.assert_allclose(model.inverse_transform(model.embedding_), old, atol=1e-3)
    error = np.mean((model.inverse_transform(model.transform(new)) - new) ** 2)
    assert error < 0.35 * new.var(axis=0).mean()
    with pytest.raises(ValueError, match="the map has 2"):
        model.inverse_transform(new)


def test_tuning_arguments_are_accepted_and_missing_features_are_named():
    model = unbend.UMAP(low_memory=False, transform_seed=1, output_metric="euclidean", init="auto")
    assert same_bits(clone(model).fit_transform(X), unbend.UMAP().fit_transform(X))
    with pytest.raises(ValueError, match="output_metric='haversine'"):
        unbend.UMAP(output_metric="haversine")
    with pytest.raises(TypeError, match="n_neighbours"):
        unbend.UMAP(n_neighbours=5)


def test_umap_learns_own_parameters_and_habits_are_taken(umap_learn):
    X, theirs = curved(200, 5), umap_learn.UMAP(random_state=0).get_params()
    expected = unbend.UMAP(n_neighbors=9, metric="chebyshev").fit_transform(X)
    model = unbend.UMAP(**theirs).set_params(low_memory=False, n_neighbors=9, metric="linf")
    assert same_bits(model.fit_transform(X, ensure_all_finite=False), expected)
    assert same_bits(model.fit(X, ensure_all_finite=True).embedding_, expected)
    assert same_bits(model.transform(X, force_all_finite="allow-nan"), expected)
    with pytest.raises(ValueError, match="NaN at row 0"):
        model.transform(X * np.nan, ensure_all_finite=False)
    with pytest.raises(ValueError, match="output_metric"):
        model.set_params(output_metric="haversine")


def test_each_density_parameter_sets_how_far_the_radii_follow():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(0, 1, (500, 5)), rng.normal(40, 4, (500, 5))])

    def contrast(**parameters):
        points = unbend.UMAP(densmap=True, n_epochs=300, **parameters).fit_transform(X)
        return points[500:].std(axis=0).mean() / points[:500].std(axis=0).mean()

    usual, none = contrast(), contrast(dens_lambda=0)
    assert contrast(dens_frac=0) == pytest.approx(none, rel=1e-3)
    assert 0.8 < none < 1.25 < contrast(dens_lambda=0.5) < usual
    assert max(contrast(dens_frac=0.02), contrast(dens_var_shift=1e3)) < 0.8 * usual


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_callback_sees_the_callers_rows_and_changes_nothing(optimizer, tmp_path):
    X, seen = curved(300, 4)[np.r_[:300, 0]], {}
    plain = unbend.UMAP(n_epochs=30, optimizer=optimizer, init=X[:, :2])
    model = clone(plain).set_params(callback=seen.__setitem__, callback_epochs=[3, 30]).fit(X)
    assert same_bits(model.embedding_, plain.fit_transform(X))
    assert list(seen) == [3, 30]
    np.testing.assert_allclose(seen[30] - seen[30].mean(axis=0), model.embedding_, atol=1e-4)
    assert np.abs(seen[3] - seen[30]).max() > 0.5
    model.save(tmp_path / "m")
    assert unbend.load(tmp_path / "m").callback is None
