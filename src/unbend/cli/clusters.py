"""`unbend embed --cluster`: each row's cluster, with its name and its stability."""

import functools
from typing import Any

import numpy as np
import pyarrow.compute as pc

from unbend.cli.files import Say
from unbend.cli.plot import CLUSTER, CLUSTER_NAME, STABILITY
from unbend.cli.prepare import Prepared, spread_out
from unbend.clustering.stability import DRAWS
from unbend.io.columns import column_named
from unbend.io.numbers import as_numpy, is_text
from unbend.methods.clusters import clusters_of, neighbors_of
from unbend.methods.settings import MethodSettings
from unbend.model.fitted import FittedMap
from unbend.quality.features import Marker, cluster_markers
from unbend.quality.words import cluster_words
from unbend.runtime.arrays import Array
from unbend.stages.run import start_run

_PARTS = 3  # of a name
_MOST_LEVELS, _DIVISIBLE = 3, 60  # of names; the mean rows of clusters that get a finer level
_UNSTABLE = 0.6  # below this, a cluster's borders are arbitrary
_MARK = "(unstable)"  # stands before a description, since legends and labels cut long ones
_TELLING = 0.15  # the least distance of a marker's AUC from 0.5
_MOST_READABLE = 20  # features; more are usually an embedding's, which say less than its texts
_PROSE, _SAMPLE = 2, 1000  # spaces in a usual cell; cells that are looked at


def naming_column(data: Prepared, request: str | None) -> tuple[str, Any] | None:
    """Return the column of text whose words are to name the clusters, if any."""
    rows = data.rows
    if request is not None:
        if not is_text((found := column_named(request, rows))[1]):
            raise ValueError(f"--name-by needs a column of text, which {found[0]!r} is not.")
        return found
    if data.are_genes or (rows.names and len(rows.names) <= _MOST_READABLE):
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


def _telling(markers: list[Marker], plain: set[str]) -> list[Marker]:
    """Only a `plain` feature also counts if it is lower. A category is named by the one it has."""
    return [
        marker
        for marker in markers
        if marker.auc - 0.5 >= _TELLING or (0.5 - marker.auc >= _TELLING and marker.name in plain)
    ]


def _unlike(words: list[str]) -> list[str]:
    """Drop forms of an earlier word, such as "fonts" after "font"."""
    stems = [word.rstrip("s0123456789") for word in words]
    return [word for at, word in enumerate(words) if stems[at] not in stems[:at]]


class NamedClusters:
    def __init__(
        self,
        fitted: FittedMap,
        data: Prepared,
        used: Any,
        naming: tuple[str, Any] | None,
        resolution: float,
        settings: MethodSettings,
    ) -> None:
        self._data, self._used, self._naming, self._n_jobs = data, used, naming, settings.n_jobs
        with start_run(settings.random_state, settings.n_jobs) as run:
            self._clusters = clusters_of(neighbors_of(fitted, run), resolution, run)
        self._labels = self._clusters.of_rows()
        self._parts, self._markers = self._described(self._labels)
        self._stability = self._clusters.stability(DRAWS, self._n_jobs)

    @functools.cached_property
    def comparable(self) -> tuple[Any, list[str]]:
        return self._data.comparable(self._used, self._n_jobs)

    def _described(self, labels: Array) -> tuple[list[str], list[list[Marker]]]:
        """Return each cluster's description, which may be empty, and its markers if it has any."""
        data, are_genes = self._data, self._data.are_genes
        if not labels.any() or not (self._naming or data.rows.names or are_genes):
            return [""] * (labels.max() + 1), []
        if self._naming:
            words = cluster_words(as_numpy(self._naming[1])[self._used], labels)
            return [", ".join(_unlike(own)[:_PARTS]) for own in words.values()], []
        matrix, names = self.comparable
        found = cluster_markers(
            matrix,
            labels,
            feature_names=names,
            direction="higher" if are_genes else None,
            n_jobs=self._n_jobs,
        )
        plain = set() if are_genes else set(data.rows.names or ())
        telling = [_telling(markers, plain)[:_PARTS] for markers in found.values()]
        return [", ".join(_phrase(one, are_genes) for one in own) for own in telling], telling

    @property
    def _unstable(self) -> Array:
        return self._stability < _UNSTABLE

    def _spread(self, values: Array) -> Array:
        return spread_out(values, self._used, len(self._data.rows))

    def columns(self, say: Say) -> dict[str, Array]:
        stability, labels = self._stability, self._labels
        marks = np.where(self._unstable, f" {_MARK}", "")
        names = [f"{i}{marks[i]}: {parts or 'unnamed'}" for i, parts in enumerate(self._parts)]
        say(
            f"Found {len(names):,} cluster(s), of which {self._unstable.sum():,} are unstable."
            + (f" Their names are words from {self._naming[0]!r}." if self._naming else "")
        )
        return {
            CLUSTER: self._spread(labels.astype(object)),
            CLUSTER_NAME: self._spread(np.array(names, object)[labels]),
            STABILITY: self._spread(stability.round(3)[labels]),
        }

    def levels(self) -> list[Array]:
        """Return each row's description, and those at finer levels.

        A coarser level joins clusters that lie apart on the map, so one name would not fit them.
        """
        marked = [
            f"{_MARK} {parts}" if parts and unstable else parts
            for parts, unstable in zip(self._parts, self._unstable, strict=True)
        ]
        clusters, labels, levels = self._clusters, self._labels, [(marked, self._labels)]
        while len(levels) < _MOST_LEVELS and len(labels) > _DIVISIBLE * (labels.max() + 1):
            labels = (clusters := clusters.level(True, self._n_jobs)).of_rows()
            levels.append((self._described(labels)[0], labels))
        return [self._spread(np.array(parts, object)[labels]) for parts, labels in levels]

    def telling_features(self) -> list[str]:
        """Return the features behind the names: each cluster's first, then its second."""
        ranked = (own[at].name for at in range(_PARTS) for own in self._markers if at < len(own))
        return list(dict.fromkeys(ranked))
