"""What `unbend embed` puts into a page or a figure, beside the columns of its output."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

import unbend
from unbend.cli.prepare import Prepared, spread_out
from unbend.data.sample import dense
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
_DIGITS = 2  # of a reliability, or the logarithm of a count; neither is more exact


def reliability(X: Any, points: Array, used: Any, settings: MethodSettings) -> Array:
    search: dict[str, Any] = {"metric": settings.metric, "n_jobs": settings.n_jobs}
    found = unbend.quality.reliability(X, points[used], **search)
    return spread_out(found.round(_DIGITS), used, len(points))


def expression(comparable: tuple[Any, list[str]], genes: list[str], used: Any, n: int) -> Columns:
    """Return some genes as they are compared. Raw counts would mostly show each cell's depth."""
    places = {name: at for at, name in enumerate(comparable[1])}
    values = dense(comparable[0][:, [places[gene] for gene in genes]]).astype(np.float32)
    columns = spread_out(values.round(_DIGITS), used, n).T
    return {gene: pa.array(own, from_pandas=True) for gene, own in zip(genes, columns, strict=True)}


def features(
    data: Prepared, used: Any, clusters: "NamedClusters | None"
) -> tuple[Columns, list[str]]:
    """Return the features that fit in, or else those that name clusters, and all their names."""
    rows, named = data.rows, data.rows.names or []
    room = int(np.clip(_MOST_VALUES // len(rows), _FEWEST_FEATURES, _MOST_FEATURES))
    telling = clusters.telling_features()[:room] if clusters else []
    if clusters and telling and data.are_genes:
        return expression(clusters.comparable, telling, used, len(rows)), clusters.comparable[1]
    # A category's marker is named like "sex=male".
    kept = (
        named
        if len(named) <= room
        else [n for n in named if n in telling or any(t.startswith(f"{n}=") for t in telling)]
    )
    columns = dict(column_named(name, rows) for name in kept)
    return columns, named or [unnamed(i) for i in range(rows.matrix.shape[1])]


def neighbors(fitted: FittedMap, used: Any, n: int, settings: MethodSettings) -> Array:
    """Return each row's nearest among all `n` rows of the file, or -1. Equal rows come first."""
    with start_run(settings.random_state, settings.n_jobs) as run:
        found = neighbors_of(fitted, run)
    data, indices = found.data, np.c_[np.arange(len(found.data)), found.lists.indices]
    rows, gaps = data.with_repeats(indices, indices < 0, indices.shape[1])
    listed = np.full((n, rows.shape[1]), -1, np.int32)
    listed[used] = np.where(gaps, -1, np.arange(n, dtype=np.int32)[used][rows])[data.places]
    return listed
