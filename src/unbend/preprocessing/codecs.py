"""A preparation and a source as the entries of a model file, and back."""

from typing import Any

import numpy as np

from unbend.preprocessing.counts import LARGEST_SCORE, Counts
from unbend.preprocessing.loadings import Expression, Loadings
from unbend.preprocessing.source import Labels, Source
from unbend.preprocessing.table import TableEncoding
from unbend.runtime.archive import Archive
from unbend.runtime.arrays import Array

Preparation = TableEncoding | Counts
_TINY = float(np.finfo(float).tiny)


def preparation_entries(preparation: Preparation | None) -> dict[str, Any]:
    if isinstance(preparation, TableEncoding):
        return {
            "prepare": "filling",
            "prepare.fills": preparation.fills,
            "prepare.units": preparation.units,
            "prepare.skips_incomplete": preparation.skips_incomplete,
            "prepare.categories": np.array(list(preparation.levels), np.int64),
            **{f"prepare.levels.{at}": levels for at, levels in preparation.levels.items()},
            "prepare.donors": np.nan_to_num(preparation.donors),
            "prepare.donor_gaps": np.isnan(preparation.donors).view(np.uint8),
        }
    if isinstance(preparation, Counts):
        return {
            "prepare": "counts",
            "prepare.n_features": preparation.n_features,
            "prepare.genes": preparation.genes.astype(np.int64),
            "prepare.means": preparation.means,
            "prepare.deviations": preparation.deviations,
            "prepare.centre": preparation.centre,
            "prepare.axes": preparation.axes,
            "prepare.whole": preparation.whole,
        }
    return {}


def _encoding_from(archive: Archive, columns: int) -> TableEncoding:
    fills = archive.array("prepare.fills", np.float64, (None,))
    categories = archive.array("prepare.categories", np.int64, (None,), 0, len(fills) - 1)
    levels = {at: archive.texts(f"prepare.levels.{at}") for at in categories.tolist()}
    donors = archive.array("prepare.donors", np.float64, (None, len(fills)))
    gaps = archive.array("prepare.donor_gaps", np.uint8, donors.shape, 0, 1)
    donors = np.where(gaps, np.nan, donors)
    for at, names in levels.items():
        if ((codes := np.r_[fills[at], donors[:, at]]) < 0).any() or (codes >= len(names)).any():
            raise archive.damaged(f"column {at} has a code without a level")
    units = archive.array("prepare.units", np.float64, fills.shape, _TINY)
    skips = archive.value("prepare.skips_incomplete", bool)
    if len((encoding := TableEncoding(fills, units, levels, donors, skips)).origins) != columns:
        raise archive.damaged(f"its preparation does not give {columns} columns")
    return encoding


def _counts_from(archive: Archive, columns: int) -> Counts:
    n_features, array = archive.value("prepare.n_features", int, 1, 2**31 - 1), archive.array
    genes = array("prepare.genes", np.int64, (None,), 0, n_features - 1)
    if not len(genes):
        raise archive.damaged("prepare.genes is empty")
    return Counts(
        n_features,
        genes,
        array("prepare.means", np.float64, genes.shape),
        array("prepare.deviations", np.float64, genes.shape, _TINY),
        array("prepare.centre", np.float64, genes.shape, -LARGEST_SCORE, LARGEST_SCORE),
        array("prepare.axes", np.float32, (len(genes), columns), -2, 2),
        archive.value("prepare.whole", bool),
    )


def preparation_from(archive: Archive, columns: int) -> Preparation | None:
    """Read a preparation that must give rows of this many columns."""
    if "prepare" not in archive:
        return None
    is_table = archive.choice("prepare", ("filling", "counts")) == "filling"
    return _encoding_from(archive, columns) if is_table else _counts_from(archive, columns)


def _loadings_entries(loadings: Loadings) -> dict[str, Any]:
    expression = loadings.expression
    return {
        "loadings.genes": expression.names,
        "loadings.means": expression.means,
        "loadings.variances": expression.variances,
        "loadings.notes": expression.notes,
        "loadings.scaling": expression.scaling,
        "loadings.limit": expression.limit,
        "loadings.negative": expression.negative,
        "loadings.whole": expression.whole,
        "loadings.counted": expression.counted,
        "loadings.layer": loadings.layer,
        "loadings.axes": loadings.axes,
        "loadings.offset": loadings.offset,
    }


def _loadings_from(archive: Archive) -> Loadings:
    genes, value = archive.texts("loadings.genes"), archive.value

    def by_gene(name: str) -> Array:
        return archive.array(f"loadings.{name}", np.float64, (len(genes),))

    expression = Expression(
        genes,
        by_gene("means"),
        by_gene("variances"),
        archive.optional_array("loadings.notes", np.float64, (2, len(genes))),
        archive.optional_array("loadings.scaling", np.float64, (2, len(genes))),
        value("loadings.limit", float, 0),
        value("loadings.negative", float, 0, 1),
        value("loadings.whole", bool),
        archive.texts("loadings.counted"),
    )
    axes = archive.array("loadings.axes", np.float64, (len(genes), None))
    offset = archive.array("loadings.offset", np.float64, axes.shape[1:])
    return Loadings(expression, axes, offset, value("loadings.layer", str))


def source_entries(source: Source | None) -> dict[str, Any]:
    if source is None:
        return {}
    entries: dict[str, Any] = {
        "source.columns": source.columns,
        "source.has_header": source.has_header,
        "source.separator": source.separator,
        "source.decimals": source.decimals,
        "source.units": source.units,
        "source.is_normalised": source.is_normalised,
        "source.part": source.part,
        "labels": list(source.labels),
    }
    for at, labels in enumerate(source.labels.values()):
        entries |= {f"labels.{at}.codes": labels.codes, f"labels.{at}.levels": labels.levels}
    return entries | ({} if source.loadings is None else _loadings_entries(source.loadings))


def source_from(archive: Archive, n_rows: int) -> Source | None:
    if "source.columns" not in archive:
        return None
    labels = {}
    for at, name in enumerate(archive.texts("labels")):
        levels = archive.texts(f"labels.{at}.levels")
        codes = archive.array(f"labels.{at}.codes", np.int32, (n_rows,), -1, len(levels) - 1)
        labels[name] = Labels(codes, levels)
    return Source(
        archive.texts("source.columns"),
        archive.value("source.has_header", bool),
        archive.value("source.separator", str | None),
        archive.value("source.decimals", str),
        archive.texts("source.units"),
        archive.value("source.is_normalised", bool),
        archive.value("source.part", str | None),
        _loadings_from(archive) if "loadings.genes" in archive else None,
        labels,
    )
