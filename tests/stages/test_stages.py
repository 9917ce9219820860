"""The public stages: terms, and a layout that can be paused."""

import pickle

import numpy as np
import pytest
from helpers import same_bits, vote

import unbend
from unbend import stages
from unbend.graph import gaussian


@pytest.fixture
def parts(digits):
    with stages.start_run() as run:
        neighbors = stages.find_neighbors(digits[0][:600], 14, run)
        graph = stages.fuzzy_affinities(neighbors, run)
        return neighbors, graph, stages.start_positions(neighbors, graph, run)


CURVE = stages.umap_curve()
USUAL = [stages.Pull(CURVE), stages.Push(CURVE)]
STUDENT = stages.StudentCurve()


def laid_out(parts, terms, device="cpu", n_epochs=60, **options):
    with stages.start_run(device=device) as run:
        return stages.Layout(*parts[1:], terms, run, n_epochs, **options).advance(run)


def test_the_stages_give_the_estimators_graph_and_a_good_map(parts, digits):
    neighbors, graph, _ = parts
    order = neighbors.in_input_order(np.arange(len(graph)))
    ours = graph.matrix(graph.weights).toarray()[order][:, order]
    np.testing.assert_array_equal(ours, unbend.UMAP().fit(digits[0][:600]).graph_.toarray())
    assert vote(neighbors.in_input_order(laid_out(parts, USUAL)), digits[1][:600]) > 0.95


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_a_paused_and_pickled_layout_goes_on_with_the_same_bits(parts, optimizer):
    with stages.start_run() as run:
        layout = stages.Layout(*parts[1:], USUAL, run, 60, optimizer=optimizer)
        layout.advance(run, until=25)[:] = 0
    layout, seen = pickle.loads(pickle.dumps(layout)), {}
    with stages.start_run(random_state=9, n_jobs=1) as run:
        points = layout.advance(run, callback=seen.__setitem__, callback_epochs=20)
    assert (layout.epoch, list(seen)) == (60, [40, 60])
    assert same_bits(points, laid_out(parts, USUAL, optimizer=optimizer))


def test_a_force_that_spells_out_the_anchor_takes_the_same_steps(parts):
    _, graph, start = parts
    degrees, homes = graph.matrix(graph.weights).sum(axis=1)[:, None], start[::-1].copy()
    half = stages.Force(lambda points: 0.25 * degrees * (homes - points))
    anchored, forced, free = (
        laid_out(parts, USUAL + more, n_epochs=3)
        for more in ([stages.Anchor(homes, 0.5)], [half, half], [])
    )
    assert np.median(np.abs(anchored - forced)) < 1e-3 < 0.5 < np.median(np.abs(anchored - free))


@pytest.mark.parametrize("device", ["cpu", "torch"])
def test_each_term_moves_the_map_its_own_way(parts, device):
    if device == "torch":
        pytest.importorskip("torch")
    start = parts[2]
    usual, alone = (laid_out(parts, terms, device).std() for terms in (USUAL, USUAL[:1]))
    assert alone < laid_out(parts, [stages.Pull(CURVE, 4), USUAL[1]], device).std() * 2
    assert max(alone, laid_out(parts, [stages.Pull(CURVE, 4), USUAL[1]], device).std()) < usual
    assert (
        np.abs(laid_out(parts, [*USUAL, stages.Anchor(start, 100)], device) - start).mean() < 0.05
    )


def test_a_rescaled_anchor_reads_its_homes_anew_for_each_layout(parts):
    terms = [*USUAL, stages.Anchor(homes := parts[2].copy(), 1, rescaled=True)]
    first = laid_out(parts, terms, n_epochs=5)
    homes *= 4
    assert same_bits(laid_out(parts, terms, n_epochs=5), first)


def test_an_anchor_takes_its_homes_as_a_list(parts):
    given, listed = ([*USUAL, stages.Anchor(homes, 1)] for homes in (parts[2], parts[2].tolist()))
    assert same_bits(laid_out(parts, listed, n_epochs=5), laid_out(parts, given, n_epochs=5))


def perplexity_weights(X):
    with stages.start_run() as run:
        return stages.perplexity_affinities(stages.find_neighbors(X, 15, run), run, 5).weights


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_the_perplexitys_weights_do_not_depend_on_the_unit(digits, unit):
    X = digits[0][:100].astype(float)
    assert same_bits(perplexity_weights(X * unit), perplexity_weights(X))


def test_a_row_without_neighbours_reads_no_length(monkeypatch):
    monkeypatch.setattr(gaussian, "_square_gaps", gaussian._square_gaps.py_func)  # checks bounds
    with pytest.warns(UserWarning, match="only 1 distinct"):
        assert not len(perplexity_weights(np.ones((1, 3))))


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        (USUAL[1:], {}, "one Pull"),
        ([*USUAL, stages.Anchor(np.zeros((3, 2)), 1)], {}, "homes"),
        ([*USUAL, stages.Force(lambda points: points * np.nan)], {}, "NaN"),
        ([*USUAL, stages.Density(np.zeros(3))], {}, "3 radii"),
        ([*USUAL, stages.Force(abs)], {"optimizer": "sgd"}, "plain Pull"),
        ([stages.Pull(STUDENT)], {"optimizer": "sgd"}, "one umap_curve"),
        ([stages.Pull(stages.umap_curve(0.5)), USUAL[1]], {"optimizer": "sgd"}, "one umap_curve"),
        ([stages.Pull(STUDENT), stages.NormalizedPush([4, 2, 1])], {}, "each of 60 epochs"),
        ([*USUAL, stages.Anchor(np.full((600, 2), np.nan), 0)], {}, "homes"),
    ],
)
def test_unfit_terms_are_named(parts, terms, options, message):
    with pytest.raises(ValueError, match=message):
        laid_out(parts, terms, **options)


@pytest.mark.parametrize(("min_dist", "spread", "named"), [(5, 1, "min_dist"), (0, 0, "spread")])
def test_a_curve_that_cannot_be_fitted_is_refused(min_dist, spread, named):
    with pytest.raises(ValueError, match=named):
        stages.umap_curve(min_dist, spread)


def test_a_map_does_not_hold_on_to_its_callback():
    model = unbend.UMAP(n_epochs=5, callback=lambda *_: None).fit(unbend.datasets.s_curve(200)[0])
    copy = pickle.loads(pickle.dumps(model.set_params(callback=None)))
    assert same_bits(copy.embedding_, model.embedding_)


def test_an_interrupted_layout_refuses_to_go_on(digits):
    def interrupt(_):
        raise KeyboardInterrupt

    with stages.start_run() as run:
        neighbors = stages.find_neighbors(digits[0][:200], 9, run)
        graph, terms = stages.fuzzy_affinities(neighbors, run), [stages.Pull(stages.umap_curve())]
        layout = stages.Layout(graph, stages.start_positions(neighbors, graph, run), terms, run)
        with pytest.raises(KeyboardInterrupt):
            layout.advance(run, report=interrupt)
        with pytest.raises(RuntimeError, match="interrupted"):
            layout.advance(run)
