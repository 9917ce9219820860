"""What `unbend embed` puts into a page, beside the columns of its output."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

import unbend
from unbend.cli.prepare import Prepared, spread_out
from unbend.io.columns import column_named
from unbend.io.rows import Columns, unnamed
from unbend.methods.clusters import neighbors_of
from unbend.methods.settings import MethodSettings
from unbend.model.fitted import FittedMap
from unbend.runtime.arrays import Array
from unbend.stages.run import start_run

if TYPE_CHECKING:
    from unbend.cli.clusters import NamedClusters

# A page has room for this many features, and beyond the first 20 for this many of their values.
_MOST_FEATURES, _FEWEST_FEATURES, _MOST_VALUES = 100, 20, 3_000_000
_DIGITS = 2  # of a reliability; it is no more exact than that


def reliability(X: Any, points: Array, used: Any, settings: MethodSettings) -> Array:
    search: dict[str, Any] = {"metric": settings.metric, "n_jobs": settings.n_jobs}
    found = unbend.quality.reliability(X, points[used], **search)
    return spread_out(found.round(_DIGITS), used, len(points))


def features(data: Prepared, clusters: "NamedClusters | None") -> tuple[Columns, list[str]]:
    """Return the features that fit in, or else those that name clusters, and all their names."""
    rows = data.rows
    room = int(np.clip(_MOST_VALUES // len(rows), _FEWEST_FEATURES, _MOST_FEATURES))
    if rows.names and len(rows.names) <= room:
        return dict(column_named(name, rows) for name in rows.names), rows.names
    names = rows.names or [unnamed(i) for i in range(rows.matrix.shape[1])]
    if clusters is None or not (telling := clusters.telling_features(room)):
        return {}, names
    columns = {name: pa.array(values, from_pandas=True) for name, values in telling.items()}
    return columns, clusters.comparable[1] if rows.genes else names


def neighbors(fitted: FittedMap, used: Any, n: int, settings: MethodSettings) -> Array:
    """Return each row's nearest others among all `n` rows of the file, or -1."""
    with start_run(settings.random_state, settings.n_jobs) as run:
        found = neighbors_of(fitted, run)
    in_file = np.append(np.arange(n, dtype=np.int32)[used][found.data.firsts], np.int32(-1))
    listed = np.full((n, found.lists.indices.shape[1]), -1, np.int32)
    listed[used] = in_file[found.lists.indices[found.data.places]]
    return listed
