"""`unbend score`: how far a map can be trusted, and which features mark a group in it."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unbend import quality
from unbend.cli.files import Say, check_outputs, source_of, speaker
from unbend.cli.prepare import Prepared, load_input, spread_out
from unbend.cli.transform import blocks_for
from unbend.io.columns import alike, column_named
from unbend.io.formats.packed import suffix_of
from unbend.io.joining import annotations, disagreeing
from unbend.io.maps import read_map
from unbend.io.read import PIPE, naming, read
from unbend.io.rows import Options, Rows, joined, silence
from unbend.io.write import FORMATS, MAP_KEYS, Mapped, write
from unbend.model.file import read_map_file
from unbend.model.fitted import FittedMap
from unbend.preprocessing.categories import coded
from unbend.runtime.arrays import Array
from unbend.runtime.text import listed


def _as_text(name: str, *places: Rows) -> Array:
    codes, levels = coded(column_named(name, *places)[1], name)
    return np.array([*levels, None], object)[np.nan_to_num(codes, nan=-1).astype(int)]


def _group(request: str, *places: Rows) -> Array:
    """Return a mask of the rows that `COLUMN=VALUE` or a page's exported selection names."""
    n = len(places[0])
    if Path(request).is_file():
        selection = read(request, Options(header=True, say=silence))
        with naming(request):
            rows = _as_text("row", selection).astype(int)
            if rows.min() < 0 or rows.max() >= n:
                raise ValueError(f"It selects rows outside the map's {n:,}.")
        return np.isin(np.arange(n), rows)
    name, equals, value = request.partition("=")
    if not equals:
        raise ValueError(f"--markers takes COLUMN=VALUE or a file, but there is no file {request}.")
    cells = _as_text(name, *places)
    if not (group := cells == value.strip()).any():
        raise ValueError(f"No row has {request}. There are: {listed(dict.fromkeys(cells))}.")
    return group


def _input(
    arguments: argparse.Namespace, fitted: FittedMap | None, carried: list[str], say: Say
) -> tuple[Prepared, dict[str, Any]]:
    """Return the input as it was mapped, and the metric."""
    metric = {"metric": arguments.metric or "euclidean"}
    if fitted is None:
        return load_input(arguments, None, carried, say), metric
    blocks = list(blocks_for(fitted, arguments, say))
    rows = joined([block.rows for block in blocks])
    if len(blocks) > 1 and rows.genes:
        rows = replace(rows, genes=lambda: joined([b.rows.genes() for b in blocks if b.rows.genes]))
    rows = replace(rows, columns=annotations(arguments.annotations, rows, say) | rows.columns)
    stored = fitted.parameters.get
    own = {
        "metric": stored("metric"),
        "metric_kwds": stored("metric_params") or stored("metric_kwds"),
    }
    return Prepared(rows, blocks[0].preparation), metric if arguments.metric else own


def _check_not_mapped(label: str, rows: Rows) -> None:
    for name in () if label in rows.columns else alike(label, rows.names or ()):
        raise ValueError(
            f"{name!r} is among the mapped features, so the map would part its classes in any "
            f"case. Make the map with --carry {name!r}. If it was made so, give that flag here too."
        )


def run(arguments: argparse.Namespace) -> None:
    inputs = (
        arguments.input,
        arguments.map,
        arguments.model,
        arguments.annotations,
        arguments.markers,
    )
    check_outputs([(arguments.output, FORMATS)], inputs)
    if arguments.output == PIPE:
        raise ValueError("The scores go to standard output, so -o needs a file.")
    say = speaker(arguments)
    points, beside, ours = read_map(arguments.map, Options(say=silence))
    fitted = None if arguments.model is None else read_map_file(arguments.model)
    key = MAP_KEYS[fitted.method if fitted else "UMAP"]
    if suffix_of(arguments.map) == ".h5ad":
        key = str(beside.source.part)
        say(f"Scoring the map in {key}.")
    # What `embed` carried to its output was not among the features.
    data, metric = _input(arguments, fitted, list(beside.columns) if ours else [], say)
    if arguments.labels:
        _check_not_mapped(arguments.labels, data.rows)
    if len(points) != len(data.rows):
        raise ValueError(f"The input has {len(data.rows):,} rows, but the map has {len(points):,}.")
    for name in disagreeing(data.rows, beside):
        raise ValueError(f"The map's rows are not in the input's order: {name!r} differs.")
    placed = ~np.isnan(points).any(axis=1)
    used = slice(None) if placed.all() else np.flatnonzero(placed)
    labels = _as_text(arguments.labels, beside, data.rows)[used] if arguments.labels else None
    group = _group(arguments.markers, beside, data.rows) if arguments.markers else None

    report = quality.report(
        data.features(used), points[used], labels, n_neighbors=arguments.n_neighbors, **metric
    )
    markers = []
    if group is not None:
        matrix, names = data.comparable(used)
        markers = quality.markers(matrix, group[used], feature_names=names)
    if arguments.output:
        extras = {"reliability": spread_out(report.reliability, used, len(points))}
        columns = {n: c for n, c in (data.rows.columns | beside.columns).items() if n not in extras}
        rows = replace(data.rows, columns=columns)
        write(arguments.output, [Mapped(rows, points, extras)], source_of(arguments), key)
        say(f"Wrote {arguments.output}, with each row's reliability.")
    if arguments.json:
        found = {"markers": [marker._asdict() for marker in markers]} if markers else {}
        print(json.dumps(report.to_dict() | found, indent=1))
        return
    print(report)
    if markers:
        print(f"Features that mark {arguments.markers} (an AUC of 0.5 is no difference)")
        for marker in markers:
            means = f"mean {marker.mean_inside:.4g} against {marker.mean_outside:.4g}"
            print(f"  {marker.name:<24} {marker.direction:<7} AUC {marker.auc:.3f}  {means}")
