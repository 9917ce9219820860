import pickle
from itertools import pairwise

import numpy as np
import pytest
from helpers import curved, same_bits, vote
from matplotlib import pyplot
from scipy.spatial.distance import pdist
from sklearn.base import clone

import unbend
from unbend.quality import scores

IDS = [np.arange(first, first + 600) for first in range(0, 1200, 300)]
RELATIONS = [{row + 300: row for row in range(300)}] * 3


def shifts(maps):
    """The median move of the shared rows from each slice to the next, in radii."""
    return [
        np.median(np.linalg.norm(a[300:] - b[:300], axis=1)) / a.var(axis=0).sum() ** 0.5
        for a, b in pairwise(maps)
    ]


@pytest.fixture(scope="module")
def slices(digits):
    return [digits[0][ids] for ids in IDS]


@pytest.fixture(scope="module")
def model(slices):
    return unbend.AlignedUMAP().fit(slices, relations=RELATIONS)


def test_shared_rows_stay_put_at_little_cost(model, slices):
    free = unbend.AlignedUMAP(alignment_regularisation=0).fit_transform(slices, relations=RELATIONS)
    assert max(shifts(model.embeddings_)) < 0.05 < min(shifts(free))
    for X, aligned, alone in zip(slices, model.embeddings_, free, strict=True):
        assert scores(X, aligned)["recall"] > 0.95 * scores(X, alone)["recall"]


def test_ids_give_the_map_of_their_relations_at_any_n_jobs(model, slices):
    other = (
        clone(model).set_params(n_jobs=1).fit(slices, ids=[[f"r{i}" for i in ids] for ids in IDS])
    )
    assert all(map(same_bits, other.embeddings_, model.embeddings_))


def test_an_id_ties_slices_across_one_that_lacks_it(slices):
    first, _, last = unbend.AlignedUMAP().fit_transform(
        [slices[0], slices[3], slices[1]], ids=[IDS[0], IDS[3], IDS[1]]
    )
    assert shifts([first, last])[0] < 0.05


def test_slices_may_differ_in_columns_parameters_and_labels(digits):
    X, labels = (part[:500] for part in digits)
    model = unbend.AlignedUMAP(n_neighbors=[8, 30], min_dist=[0.0, 0.4], low_memory=True)
    model.fit([X, X[:, 8:56]], [None, labels], ids=[range(500)] * 2)
    assert [mapper.n_neighbors for mapper in model.mappers_] == [8, 30]
    assert min(vote(points, labels) for points in model.embeddings_) > 0.95
    assert np.median(np.linalg.norm(np.subtract(*model.embeddings_), axis=1)) < 1


def test_it_saves_places_rows_and_takes_further_slices(model, slices, digits, tmp_path):
    model.save(tmp_path / "model")
    new = digits[0][1200:1797]
    results = []
    for twin in unbend.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert twin.get_params() == model.get_params()
        assert same_bits(twin.transform(slices[1], slice=1), model.embeddings_[1])
        twin.update(new, relations=RELATIONS[0], n_neighbors=10)
        assert all(map(same_bits, twin.embeddings_, model.embeddings_))
        assert shifts(twin.embeddings_)[-1] < 0.05
        results.append(twin.embeddings_[-1])
    assert same_bits(*results)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give ids, or relations"),
        ({"relations": [{0: 50}]}, "row numbers below 50"),
        ({"relations": {0: 0}}, "must be a list of 1"),
        ({"ids": [range(50), range(49)]}, "ids have shape"),
        ({"ids": [range(50), [None] * 50]}, "missing id"),
        ({"ids": [range(50)] * 2, "relations": [{}]}, "not both"),
    ],
)
def test_bad_relations_are_named_and_change_nothing(arguments, message):
    model = unbend.AlignedUMAP()
    with pytest.raises(ValueError, match=message):
        model.fit([curved(50, 3)] * 2, **arguments)
    assert not hasattr(model, "embeddings_")


@pytest.mark.filterwarnings("ignore:X has only", "ignore:All 9 rows")
@pytest.mark.parametrize("relation", [{}, {0: 0}, {0: 0, 1: 0}])
@pytest.mark.parametrize("second", [curved(1, 3), np.ones((9, 2)), curved(200, 3) * 1e9])
def test_hard_slices_give_finite_maps(relation, second):
    maps = unbend.AlignedUMAP().fit_transform([curved(100, 3), second], relations=[relation])
    assert max(np.abs(points).max() for points in maps) < 100


def test_the_figure_shares_axes_and_colours():
    maps = [np.array([[0, 0], [1, 1]]), np.array([[5, 5], [9, 9]])]
    figure = unbend.plot.slices(maps, [["a", "b"], ["b", "c"]], titles=["May", "June"])
    try:
        colours = [
            {
                tuple(xy): tuple(c)
                for xy, c in zip(dots.get_offsets(), dots.get_facecolors(), strict=True)
            }
            for (dots,) in (ax.collections for ax in figure.axes)
        ]
        assert colours[0][0, 0] != colours[0][1, 1] == colours[1][5, 5] != colours[1][9, 9]
        assert figure.axes[0].get_xlim() == figure.axes[1].get_xlim()
        assert figure.axes[0].get_xlim()[1] > 9
    finally:
        pyplot.close(figure)


def test_change_is_shown_and_no_cluster_is_carried_over(digits):
    (X, labels), rng = (part[:1500] for part in digits), np.random.default_rng(0)
    changed, later = np.flatnonzero(labels == 0)[:60], X.copy()
    later[changed] = digits[0][digits[1] == 7][:60] + rng.normal(size=(60, 64))
    first, second = unbend.AlignedUMAP().fit_transform([X, later], ids=[range(1500)] * 2)
    kept = np.setdiff1d(range(1500), changed)
    gaps = np.linalg.norm(second[changed, None] - second[kept], axis=2)
    assert np.mean(labels[kept[gaps.argmin(axis=1)]] == 7) > 0.9
    assert np.median(np.linalg.norm(second - first, axis=1)) < 0.5
    first, noise = unbend.AlignedUMAP().fit_transform(
        [X, rng.normal(size=X.shape)], ids=[range(1500)] * 2
    )
    assert vote(noise, labels) < 0.3 < 0.97 < vote(first, labels)


@pytest.mark.parametrize("seed", range(3))
def test_items_that_join_a_far_cluster_arrive_there(seed):
    rng = np.random.default_rng(seed)
    before, centres = np.arange(1000) % 5, 8 * rng.normal(size=(5, 10))
    scattered = np.where(rng.random(1000) < 0.2, rng.integers(5, size=1000), before)
    noise = rng.normal(size=(1000, 10))
    for after in scattered, before.clip(1):  # in the second, two clusters merge
        slices = [centres[groups] + noise for groups in (before, after)]
        model = unbend.AlignedUMAP(random_state=seed)
        points = model.fit_transform(slices, ids=[range(1000)] * 2)[1]
        assert max(pdist(points[after == group]).max() for group in set(after)) < 10


def test_a_mapper_that_was_changed_is_refused(model, slices, tmp_path):
    twin = pickle.loads(pickle.dumps(model))
    twin.mappers_[0].update(slices[3])
    with pytest.raises(ValueError, match="a copy of it"):
        twin.save(tmp_path / "model")
