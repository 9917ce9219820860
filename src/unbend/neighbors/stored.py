"""Distinct rows and their index as the entries of a model file, and back."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from unbend.neighbors.approximate import LONGEST_SHORTLIST
from unbend.neighbors.cells import CellIndex, Reach, Router, Sketched
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.given import GivenIndex, GivenSpace
from unbend.neighbors.inverted import SparseRows
from unbend.neighbors.measures import Measure, Squares
from unbend.neighbors.metrics import METRICS, POWERS, Metric
from unbend.neighbors.search import Distinct, Index
from unbend.neighbors.sketch import Sketcher
from unbend.neighbors.space import LARGEST, DenseSpace, Space
from unbend.neighbors.sparse_space import EXTRA_COLUMNS, BitSpace, SparseSpace
from unbend.neighbors.tree import LEAF, TreeIndex
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array
from unbend.runtime.lanes import WIDTH

_OLD_FAINT = 0.33  # of the fidelity, before format 3 stored it
_SPACES = {"dense": DenseSpace, "bits": BitSpace, "sparse": SparseSpace, "given": GivenSpace}


def matrix_entries(name: str, matrix: Any) -> dict[str, Any]:
    return {
        f"{name}.starts": matrix.indptr.astype(np.int64),
        f"{name}.targets": matrix.indices.astype(np.int32, copy=False),
        f"{name}.weights": matrix.data.astype(np.float32, copy=False),
    }


def matrix_from(archive: Archive, name: str, columns: int) -> sp.csr_array:
    targets = archive.array(f"{name}.targets", np.int32, (None,), 0, columns - 1)
    weights = archive.array(f"{name}.weights", np.float32, targets.shape, -LARGEST, LARGEST)
    n = max(archive.value(f"{name}.starts", np.ndarray).size - 1, 1)
    starts = archive.starts(f"{name}.starts", n, len(targets))
    return sp.csr_array((weights, targets, starts), (n, columns))


def _cell_entries(index: CellIndex, name: str) -> dict[str, Any]:
    router = index.router
    entries = {"centres": router.rows, "starts": index.starts, "n_probes": index.n_probes}
    above = _cell_entries(router, f"{name}.cells") if isinstance(router, CellIndex) else {}
    return {f"{name}.{key}": value for key, value in entries.items()} | above


def entries_of(data: Distinct) -> dict[str, Any]:
    index, space, metric = data.index, data.space, data.space.metric
    if metric.custom is not None:
        raise ValueError(
            "A model file holds no code, so it cannot hold a custom metric. Use pickle."
        )
    entries: dict[str, Any] = {
        "space": next(name for name, kind in _SPACES.items() if isinstance(space, kind)),
        **{f"space.{name}": value for name, value in vars(space).items()},
        "space.metric": metric.name,
        "space.p": metric.p,
        "space.weights": metric.weights,
        **({} if metric.codes is None else {"space.codes": metric.codes}),
        "places": data.places.astype(np.int32),
        "index": "exact",
    }
    rows = index.rows
    entries |= (
        matrix_entries("rows", rows.matrix) if isinstance(rows, SparseRows) else {"rows": rows}
    )
    if isinstance(index, TreeIndex):
        entries |= {"index": "tree", "tree.axes": index.axes, "tree.boxes": index.boxes}
    elif isinstance(index, CellIndex):
        entries |= {"index": "cells"} | _cell_entries(index, "cells")
        if (reach := index.reach) is not None:
            entries |= {
                "reach.limit": reach.limit,
                "reach.wide": reach.wide,
                "reach.rank": reach.rank,
                "reach.ranked": reach.ranked,
            }
        if (sketched := index.sketched) is not None:
            entries |= {
                "sketch.rows": sketched.sketches,
                "sketch.step": sketched.sketcher.step,
                "sketch.shortlist_ratio": sketched.shortlist_ratio,
                "sketch.fidelity": sketched.fidelity,
                "sketch.faint": sketched.faint,
            }
            if sketched.sketcher.axes is not None:
                entries["sketch.axes"] = sketched.sketcher.axes
    return entries


def _sketched(archive: Archive, rows: Array) -> Sketched:
    axes, columns = None, rows.shape[1]
    if "sketch.axes" in archive:
        axes = archive.array("sketch.axes", np.float32, (columns, None), -2, 2)
        columns = axes.shape[1]
        if not columns or columns % WIDTH:
            raise archive.damaged(f"sketch.axes does not hold a multiple of {WIDTH} axes")
    shape = len(rows), -(-columns // 4)
    return Sketched(
        Sketcher(
            archive.value("sketch.step", float, float(np.finfo(np.float32).tiny), LARGEST), axes
        ),
        archive.array("sketch.rows", np.int32, shape),
        archive.value("sketch.shortlist_ratio", float, 1, LONGEST_SHORTLIST),
        fidelity := archive.value("sketch.fidelity", float, 0),
        archive.value("sketch.faint", float, 0) if archive.version >= 3 else _OLD_FAINT * fidelity,
    )


def _cells(
    archive: Archive, name: str, rows: Array, sketched: Sketched | None, measure: Measure
) -> CellIndex:
    scanned = rows if sketched is None else sketched.sketches
    centres = archive.array(
        f"{name}.centres", scanned.dtype, (None, scanned.shape[1]), -2 * LARGEST, 2 * LARGEST
    )
    n_probes = archive.value(f"{name}.n_probes", int, 1, len(centres))
    starts = archive.starts(f"{name}.starts", len(centres), len(rows))
    router: Router = ExactIndex(centres, measure)
    if f"{name}.cells.centres" in archive:
        router = _cells(archive, f"{name}.cells", centres, None, measure)
    return CellIndex(rows, router, starts, n_probes, sketched, measure)


def _index(archive: Archive, rows: Array, measure: Measure) -> Index:
    kind, (n, columns) = archive.choice("index", ("exact", "tree", "cells")), rows.shape
    if kind == "exact":
        return ExactIndex(rows, measure)
    if (kind == "tree" or "sketch.rows" in archive) and not isinstance(measure, Squares):
        raise archive.damaged("its index does not suit its metric")
    if kind == "tree":
        leaves = -(-n // LEAF)
        axes = archive.array("tree.axes", np.int32, (leaves,), 0, columns - 1)
        boxes = archive.array("tree.boxes", np.float32, (2 * leaves, 2, columns), -LARGEST, LARGEST)
        return TreeIndex(rows, axes, boxes)
    sketched = _sketched(archive, rows) if "sketch.rows" in archive else None
    index = _cells(archive, "cells", rows, sketched, measure)
    if "reach.limit" not in archive:  # every query scans as many cells
        return index
    limit, wide = archive.value("reach.limit", float, 0), archive.value("reach.wide", float, 0)
    return replace(
        index,
        reach=Reach(
            limit,
            wide,
            archive.value("reach.rank", int, 1, n),
            archive.value("reach.ranked", int, 1, 2**31),
        ),
    )


def _metric(archive: Archive, columns: int) -> Metric:
    name, weights = archive.choice("space.metric", METRICS), None
    if archive.value("space.weights", object) is not None:
        shape = (columns,) * (2 if name == "mahalanobis" else 1)
        weights = archive.array("space.weights", np.float64, shape)
    codes = archive.array("space.codes", np.int64, (None,)) if "space.codes" in archive else None
    return Metric(name, archive.value("space.p", float, *POWERS), weights, codes=codes)


def distinct_from(archive: Archive) -> Distinct:
    """Check every shape and index that a kernel will rely on."""
    columns = archive.value("space.n_features", int, 1, 2**31 - 1 - EXTRA_COLUMNS)
    kind, metric = archive.choice("space", _SPACES), _metric(archive, columns)
    common = metric, columns, archive.value("space.scale", float, math.ulp(0))
    places = archive.array("places", np.int32, (None,), 0).astype(np.int64)
    space: Space
    index: Index
    if kind == "dense":
        width = metric.width(columns)
        space = DenseSpace(*common, archive.array("space.centre", np.float64, (width,)))
        rows = archive.array("rows", np.float32, (None, width), -LARGEST, LARGEST)
        index = _index(archive, rows, space.measure)
    elif kind == "bits":
        space, rows = BitSpace(*common), archive.array("rows", np.int32, (None, -(-columns // 32)))
        index = _index(archive, rows, space.measure)
    elif kind == "sparse":
        centred = archive.array("space.centred", np.int64, (None,), 0, columns - 1)
        space = SparseSpace(
            *common, centred, archive.array("space.centre", np.float64, centred.shape)
        )
        index = space.index(SparseRows(matrix_from(archive, "rows", columns + EXTRA_COLUMNS)))
    else:
        width = archive.value("space.width", int, 1, columns)
        ignored = archive.array("space.ignored", np.int64, (None,), 0, columns - 1)
        space = GivenSpace(*common, width, ignored)
        index = GivenIndex(archive.array("rows", np.int32, (None, 2 * width)), places)
    n = len(index.rows)
    if not n or places.max(initial=0) >= n or not np.bincount(places, minlength=n).all():
        raise archive.damaged("places does not name every one of the rows")
    if kind == "given" and len(places) != columns:
        raise archive.damaged("places does not match the columns of the distances")
    return Distinct(space, index, places)
