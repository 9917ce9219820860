"""`unbend embed --cluster`: each row's cluster, with its name and its stability."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from unbend.cli.files import Say
from unbend.cli.prepare import Prepared, spread_out
from unbend.clustering.stability import DRAWS
from unbend.io.columns import column_named
from unbend.io.numbers import as_numpy, is_text
from unbend.methods.clusters import clusters_of, neighbors_of
from unbend.methods.settings import MethodSettings
from unbend.model.fitted import FittedMap
from unbend.preprocessing.counts import Counts
from unbend.quality.features import Marker, cluster_markers
from unbend.quality.words import cluster_words
from unbend.runtime.arrays import Array
from unbend.stages.run import start_run

NAME = "cluster_name"
_PARTS = 3  # of a name
_UNSTABLE = 0.6  # below this, a cluster's borders are arbitrary
_TELLING = 0.15  # the least distance of a marker's AUC from 0.5
_MOST_READABLE = 20  # features; more are usually an embedding's, which say less than its texts
_PROSE, _SAMPLE = 2, 1000  # spaces in a usual cell; cells that are looked at


def _are_genes(data: Prepared) -> bool:
    return isinstance(data.preparation, Counts) or data.rows.genes is not None


def naming_column(data: Prepared, request: str | None) -> tuple[str, Any] | None:
    """Return the column of text whose words are to name the clusters, if any."""
    rows = data.rows
    if request is not None:
        if not is_text((found := column_named(request, rows))[1]):
            raise ValueError(f"--name-by needs a column of text, which {found[0]!r} is not.")
        return found
    if _are_genes(data) or (rows.names and len(rows.names) <= _MOST_READABLE):
        return None
    spaces = {
        name: pc.mean(pc.count_substring(column[:: len(rows) // _SAMPLE + 1], " ")).as_py() or 0
        for name, column in rows.columns.items()
        if is_text(column)
    }
    longest = max(spaces, key=spaces.__getitem__, default=None)
    return None if longest is None or spaces[longest] < _PROSE else (longest, rows.columns[longest])


def _phrase(marker: Marker, are_genes: bool) -> str:
    is_higher = marker.direction == "higher"
    means = marker.mean_inside, marker.mean_outside
    if are_genes or means == (marker.nonzero_inside, marker.nonzero_outside):  # as for yes or no
        return marker.name if is_higher else f"not {marker.name}"
    return f"{'high' if is_higher else 'low'} {marker.name}"


def _phrases(markers: list[Marker], plain: set[str], are_genes: bool) -> list[str]:
    """Only a `plain` feature also counts if it is lower. A category is named by the one it has."""
    return [
        _phrase(marker, are_genes)
        for marker in markers
        if marker.auc - 0.5 >= _TELLING or (0.5 - marker.auc >= _TELLING and marker.name in plain)
    ]


def _unlike(words: list[str]) -> list[str]:
    """Drop forms of an earlier word, such as "fonts" after "font"."""
    stems = [word.rstrip("s0123456789") for word in words]
    return [word for at, word in enumerate(words) if stems[at] not in stems[:at]]


def _descriptions(
    data: Prepared, used: Any, labels: Array, texts: Any, n_jobs: int | None
) -> dict[int, list[str]]:
    if not labels.any() or (texts is None and not data.rows.names and not _are_genes(data)):
        return {}
    if texts is not None:
        words = cluster_words(as_numpy(texts)[used], labels)
        return {label: _unlike(own) for label, own in words.items()}
    (matrix, names), are_genes = data.comparable(used, n_jobs), _are_genes(data)
    found = cluster_markers(
        matrix, labels, feature_names=names, direction="higher" if are_genes else None
    )
    plain = set() if are_genes else set(data.rows.names or ())
    return {label: _phrases(markers, plain, are_genes) for label, markers in found.items()}


def cluster_columns(
    fitted: FittedMap,
    data: Prepared,
    used: Any,
    naming: tuple[str, Any] | None,
    resolution: float,
    settings: MethodSettings,
    say: Say,
) -> dict[str, Array]:
    with start_run(settings.random_state, settings.n_jobs) as run:
        clusters = clusters_of(neighbors_of(fitted, run), resolution, run)
    labels, stability = clusters.labels[clusters.places], clusters.stability(DRAWS, settings.n_jobs)
    parts = _descriptions(data, used, labels, naming and naming[1], settings.n_jobs)
    marks = np.where(stability < _UNSTABLE, " (unstable)", "")  # early, since legends cut names
    names = [
        f"{label}{mark}: {', '.join(parts.get(label, [])[:_PARTS]) or 'unnamed'}"
        for label, mark in enumerate(marks)
    ]
    say(
        f"Found {len(names):,} cluster(s), of which {np.sum(stability < _UNSTABLE):,} are unstable."
        + (f" Their names are words from {naming[0]!r}." if naming else "")
    )
    columns = {
        "cluster": labels.astype(object),
        NAME: np.array(names, object)[labels],
        "cluster_stability": stability.round(3)[labels],
    }
    return {name: spread_out(values, used, len(data.rows)) for name, values in columns.items()}
