"""A fitted map as a model file, and back."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

import unbend
from unbend.data.checks import MOST_COMPONENTS
from unbend.graph.export import graph_entries, graph_from
from unbend.index.rows import IndexedRows
from unbend.layout.curve import Curve, ExactCurve, StudentCurve
from unbend.model.by_hash import PositionsByHash
from unbend.model.fitted import FittedMap
from unbend.model.growth import Growth
from unbend.model.migrations import migrate
from unbend.model.novelty import NoveltyScale
from unbend.model.parameters_codec import parameter_entries, parameters_from
from unbend.model.placers import EigenmapPlacer, IsomapPlacer, Placer, SculpturePlacer
from unbend.model.rows_codec import rows_entries, rows_from
from unbend.model.umap_placer import UmapPlacer
from unbend.preprocessing.codecs import (
    preparation_entries,
    preparation_from,
    source_entries,
    source_from,
)
from unbend.runtime.archive import Archive, write_archive
from unbend.runtime.arrays import Array

_Read = tuple[Placer, dict[str, Any]]  # and the method's report


def _umap(archive: Archive, data: IndexedRows, points: Array, n_pieces: int) -> _Read:
    report = {
        "n_epochs": archive.value("n_epochs", int, 0),
        "curve.a": archive.value("curve.a", float, 0, 1e30),
        "curve.b": archive.value("curve.b", float, 0, 100),
        "curve.spread": archive.value("curve.spread", float, 1e-4, 1e4),
    }
    for name in ("radii.data", "radii.map") if "radii.data" in archive else ():
        report[name] = archive.array(name, np.float32, (len(data),))
    curve = Curve.of(report["curve.a"], report["curve.b"], report["curve.spread"])
    return UmapPlacer.read(archive, points, curve), report


def _exact_umap(archive: Archive, data: IndexedRows, points: Array, n_pieces: int) -> _Read:
    report = {
        "loss": archive.value("loss", float),
        "loss_history": archive.array("loss_history", np.float64, (None,)),
        "curve.min_dist": archive.value("curve.min_dist", float, 0, 1e3),
    }
    return UmapPlacer.read(archive, points, ExactCurve(report["curve.min_dist"])), report


def _tsne(archive: Archive, data: IndexedRows, points: Array, n_pieces: int) -> _Read:
    return UmapPlacer.read(archive, points, StudentCurve()), {
        "divergence": archive.value("divergence", float),
        "n_epochs": archive.value("n_epochs", int, 0),
    }


def _sculpting(archive: Archive, data: IndexedRows, points: Array, n_pieces: int) -> _Read:
    return SculpturePlacer.read(archive, data, points, n_pieces), {
        "error_history": archive.array("error_history", np.float64, (None,)),
        "final_errors": archive.array("final_errors", np.float64, (None,)),
        "converged": archive.value("converged", bool),
    }


# For each method: the type of its points, whether it has affinities, and the reader of the rest.
_METHODS: dict[str, tuple[type, bool, Callable[..., _Read]]] = {
    "UMAP": (np.float32, True, _umap),
    "ExactUMAP": (np.float64, True, _exact_umap),
    "TSNE": (np.float32, True, _tsne),
    "LaplacianEigenmaps": (np.float64, True, lambda *parts: (EigenmapPlacer.read(*parts), {})),
    "Isomap": (np.float64, False, lambda *parts: (IsomapPlacer.read(*parts), {})),
    "ManifoldSculpting": (np.float64, False, _sculpting),
}


def map_entries(fitted: FittedMap) -> dict[str, Any]:
    entries = {
        "written_by": unbend.__version__,
        "estimator": fitted.method,
        **parameter_entries(fitted.parameters),
        "feature_names": fitted.feature_names,
        "output": fitted.output,
        "stage_seconds": fitted.stage_seconds,
        "n_connected_components": fitted.n_pieces,
        "n_others": fitted.n_others,
        "points": fitted.points,
        **fitted.report,
        **rows_entries(fitted.data),
        **preparation_entries(fitted.preparation),
        **source_entries(fitted.source),
        **({} if fitted.affinities is None else graph_entries(fitted.affinities)),
    }
    for part in fitted.novelty_scale, fitted.by_hash, fitted.placer, fitted.growth:
        entries |= {} if part is None else part.entries()
    return entries


def write_map(path: str | os.PathLike[str], fitted: FittedMap) -> None:
    write_archive(path, map_entries(fitted))


def read_map_file(path: str | os.PathLike[str]) -> FittedMap:
    kind = (archive := Archive(path)).value("estimator", str)
    if kind in ("AlignedUMAP", "CompactMap"):
        raise ValueError(f"{path} holds a model of the class {kind}. Open it with unbend.load.")
    return map_from(archive)


def map_from(archive: Archive) -> FittedMap:
    migrate(archive)
    method, data = archive.choice("estimator", _METHODS), rows_from(archive)
    dtype, has_affinities, read_own = _METHODS[method]
    points = archive.array("points", dtype, (len(data), None))
    if not 1 <= points.shape[1] <= MOST_COMPONENTS:
        raise archive.damaged(f"points has {points.shape[1]} columns")
    by_hash = PositionsByHash.read(archive, points) if "seen.hashes" in archive else None
    n = len((data if by_hash is None else by_hash).places)
    n_pieces = archive.value("n_connected_components", int, 1, n)
    placer, report = read_own(archive, data, points, n_pieces)
    fitted = FittedMap(
        method,
        parameters_from(archive),
        data,
        points,
        placer,
        archive.value("n_others", int, 1, len(data)),
        NoveltyScale.read(archive, len(data)) if "novelty.units" in archive else None,
        n_pieces,
        report,
        archive.value("stage_seconds", dict),
        graph_from(archive, n) if has_affinities else None,
        by_hash,
        preparation_from(archive, data.space.n_features),
        None if archive.value("feature_names", object) is None else archive.texts("feature_names"),
        source_from(archive, n),
        archive.choice("output", (None, "default", "pandas", "polars")),
        Growth.read(archive, data) if method == "UMAP" else None,
    )
    if fitted.feature_names is not None and len(fitted.feature_names) != fitted.n_features:
        raise archive.damaged("feature_names does not name each column")
    return fitted
