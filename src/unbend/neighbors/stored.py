"""Distinct rows and their index as the entries of a model file, and back."""

import math
from typing import Any

import numpy as np

from unbend.neighbors.approximate import LONGEST_SHORTLIST
from unbend.neighbors.cells import CellIndex, Sketched
from unbend.neighbors.exact import ExactIndex
from unbend.neighbors.search import Distinct, Index
from unbend.neighbors.sketch import Sketcher
from unbend.neighbors.space import LARGEST, METRICS, Space
from unbend.neighbors.tree import LEAF, TreeIndex
from unbend.runtime.archive import Archive
from unbend.runtime.jit import Array
from unbend.runtime.lanes import WIDTH


def entries_of(data: Distinct) -> dict[str, Any]:
    index, space = data.index, data.space
    entries = {
        "space.metric": space.metric,
        "space.centre": space.centre,
        "space.scale": space.scale,
        "rows": index.rows,
        "places": data.places.astype(np.int32),
        "index": "exact",
    }
    if isinstance(index, TreeIndex):
        entries |= {"index": "tree", "tree.axes": index.axes, "tree.boxes": index.boxes}
    elif isinstance(index, CellIndex):
        entries |= {
            "index": "cells",
            "cells.centres": index.centres,
            "cells.starts": index.starts,
            "cells.n_probes": index.n_probes,
        }
        if (sketched := index.sketched) is not None:
            entries |= {
                "sketch.rows": sketched.sketches,
                "sketch.step": sketched.sketcher.step,
                "sketch.shortlist_ratio": sketched.shortlist_ratio,
                "sketch.fidelity": sketched.fidelity,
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
        archive.value("sketch.fidelity", float, 0),
    )


def _index(archive: Archive, rows: Array) -> Index:
    kind, (n, columns) = archive.choice("index", ("exact", "tree", "cells")), rows.shape
    if kind == "exact":
        return ExactIndex(rows)
    if kind == "tree":
        leaves = -(-n // LEAF)
        axes = archive.array("tree.axes", np.int32, (leaves,), 0, columns - 1)
        boxes = archive.array("tree.boxes", np.float32, (2 * leaves, 2, columns), -LARGEST, LARGEST)
        return TreeIndex(rows, axes, boxes)
    sketched = _sketched(archive, rows) if "sketch.rows" in archive else None
    scanned = rows if sketched is None else sketched.sketches
    centres = archive.array(
        "cells.centres", scanned.dtype, (None, scanned.shape[1]), -2 * LARGEST, 2 * LARGEST
    )
    n_probes = archive.value("cells.n_probes", int, 1, len(centres))
    starts = archive.starts("cells.starts", len(centres), n)
    return CellIndex(rows, centres, starts, n_probes, sketched)


def distinct_from(archive: Archive) -> Distinct:
    """Check every shape and index that a kernel will rely on."""
    space = Space(
        archive.choice("space.metric", METRICS),
        archive.array("space.centre", np.float64, (None,)),
        archive.value("space.scale", float, math.ulp(0)),
    )
    rows = archive.array("rows", np.float32, (None, len(space.centre)), -LARGEST, LARGEST)
    places = archive.array("places", np.int32, (None,), 0, len(rows) - 1).astype(np.int64)
    if not rows.size or not np.bincount(places, minlength=len(rows)).all():
        raise archive.damaged("places does not name every one of the rows")
    return Distinct(space, _index(archive, rows), places)
