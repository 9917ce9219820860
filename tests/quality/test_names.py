"""The markers and the words of many clusters at once."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

from unbend.quality import cluster_markers, cluster_words


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_markers_of_all_clusters_agree_with_scikit_learn(kind):
    rng = np.random.default_rng(0)
    labels = rng.choice([-1, 0, 3, 4, 9], 400)
    X = rng.integers(-2, 3, (400, 8)) * (rng.random((400, 8)) < 0.6) + np.outer(
        labels == 3, range(8)
    )
    found, known = cluster_markers(kind(X), labels, top=None), labels >= 0
    assert list(found) == [0, 3, 4, 9]
    for label, markers in found.items():
        inside, outside = labels == label, known & (labels != label)
        assert len(markers) == 8
        for marker in markers:
            x = X[:, marker.column]
            assert marker.auc == pytest.approx(roc_auc_score(inside[known], x[known]))
            means = (values[side].mean() for values in (x, x != 0) for side in (inside, outside))
            assert marker[4:] == pytest.approx(tuple(means))
    lowest = cluster_markers(kind(X), labels, top=1, direction="lower")
    assert lowest == {label: [min(own, key=lambda m: m.auc)] for label, own in found.items()}


def test_the_sample_of_a_large_cluster_counts_for_all_of_it():
    rng, labels = np.random.default_rng(0), np.repeat(list("abc"), [90_000, 3000, 30])
    x = rng.normal(size=len(labels)) + 2 * (labels == "a") + (labels == "c")
    for label, (marker, flat) in cluster_markers(np.c_[x, np.ones_like(x)], labels).items():
        assert marker.auc == pytest.approx(roc_auc_score(labels == label, x), abs=0.01)
        assert marker.mean_outside == pytest.approx(x[labels != label].mean(), abs=0.05)
        assert flat.direction == "same"


def test_words_are_those_of_the_subject_and_not_the_commonest():
    rng, labels = np.random.default_rng(0), np.repeat(["games", "fonts", "none"], [200, 30_000, 50])
    subjects = {"games": "ÉCHECS!", "fonts": "serif,", "none": "2024 x"}
    texts = [f"The {subjects[label]} tool{rng.integers(50)} for the rest" for label in labels]
    texts[:2] = None, np.nan
    found = cluster_words(pd.Series(texts), labels, top=1)
    assert (found["games"], found["fonts"]) == (["échecs"], ["serif"])
    assert not {"the", "for", "2024", "x"} & set(cluster_words(texts, labels)["none"])
    assert cluster_words(["", None], [0, 1]) == {0: [], 1: []}


@pytest.mark.parametrize("find", [cluster_markers, lambda X, y: cluster_words(list("abcd"), y)])
@pytest.mark.parametrize(("labels", "message"), [([0, 0, 0, -1], "two groups"), ([0, 1], "shape")])
def test_bad_labels_are_refused(find, labels, message):
    with pytest.raises(ValueError, match=message):
        find(np.eye(4), labels)
