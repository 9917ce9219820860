"""`unbend embed`: from a file to a map, its pictures and its model."""

import argparse
import functools
import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np

from unbend.cli import page
from unbend.cli.arguments import METHODS, PARAMETERS, flag
from unbend.cli.files import Say, check_outputs, source_of, speaker, write_all
from unbend.cli.h5ad import add_analysis
from unbend.cli.plot import (
    CLUSTER_COLUMNS,
    CLUSTER_NAME,
    PICTURES,
    draw_figure,
    is_page,
    write_page,
)
from unbend.cli.prepare import GAPS, Prepared, load_input, report_gaps, spread_out
from unbend.clustering.leiden import RESOLUTION
from unbend.data.sample import sampled
from unbend.io.columns import column_named, expanded
from unbend.io.numbers import is_text
from unbend.io.read import PIPE
from unbend.io.roles import has_few_values
from unbend.io.rows import Columns, Rows
from unbend.io.write import FORMATS, MAP_KEYS, Mapped, write
from unbend.methods.pipeline import fit_map, method_named, with_preparation
from unbend.methods.settings import MethodSettings
from unbend.model.file import write_map
from unbend.model.fitted import FittedMap
from unbend.preprocessing.categories import coded
from unbend.preprocessing.loadings import Genes
from unbend.preprocessing.source import Labels
from unbend.runtime.text import listed
from unbend.runtime.warn import warn
from unbend.stages.pca_novelty import allowing_for_pca


def _settings(arguments: argparse.Namespace) -> MethodSettings:
    usual = method_named(METHODS[arguments.method]).Settings()
    given = {name: value for name in PARAMETERS if (value := getattr(arguments, name)) is not None}
    if foreign := [flag(name) for name in given if name not in usual.parameters()]:
        raise ValueError(f"--method {arguments.method} does not take {', '.join(foreign)}.")
    (
        settings := replace(usual, **given, verbose=sys.stderr.isatty() and not arguments.quiet)
    ).check()
    return settings


def _resolution(arguments: argparse.Namespace) -> float | None:
    """Return that of the clusters, if any are wanted."""
    if arguments.resolution is None:
        return 1.0 if arguments.cluster or arguments.name_by else None
    RESOLUTION.check("--resolution", arguments.resolution)
    return arguments.resolution


def _coloured(request: str | None, data: Prepared, used: Any, n_jobs: int | None) -> Columns:
    if not request:
        return {}
    name, column = column_named(request, data.rows)
    if name in data.rows.columns or not data.are_genes:
        return {name: column}
    return page.expression(data.comparable(used, n_jobs), [name], used, len(data.rows))


def _label_columns(arguments: argparse.Namespace, rows: Rows) -> Columns:
    """Return the carried columns that a model keeps: by default classes, never ids or prose."""
    if arguments.keep_labels:
        named = expanded(filter(None, arguments.keep_labels), rows.columns)
        return {name: column for name, column in rows.columns.items() if name in named}
    kinds = {
        n: c
        for n, c in rows.columns.items()
        if is_text(c) or str(c.type).startswith(("int", "uint", "bool"))
    }
    return {name: column for name, column in kinds.items() if has_few_values(column)}


def _save(
    fitted: FittedMap, data: Prepared, used: Any, columns: Columns, path: str, say: Say
) -> None:
    rows, labels, loadings = data.rows, {}, None
    for name, column in columns.items():
        codes, levels = coded(column, name)
        labels[name] = Labels(np.nan_to_num(codes[used], nan=-1).astype(np.int32), levels)
    if labels:
        say(f"The model keeps the labels {listed(labels)}. --keep-labels '' keeps none.")
    try:
        loadings = rows.loadings() if rows.loadings else None
    except ValueError as error:
        warn(f"{error} So `transform` will need --part, naming a space that a query shares.")
    if loadings and rows.genes and not data.preparation:
        genes = rows.genes()
        some = Genes(sampled(genes.matrix), genes.names or [], genes.notes)
        fitted = allowing_for_pca(fitted, loadings.expression.alignment(some)(some.values))
    fitted = with_preparation(fitted, data.preparation, rows.matrix)
    source = replace(rows.source, loadings=loadings, labels=labels)
    quiet = fitted.parameters | {"verbose": False}
    write_map(path, replace(fitted, source=source, feature_names=rows.names, parameters=quiet))


def run(arguments: argparse.Namespace) -> None:
    outputs = [(arguments.output, FORMATS), (arguments.save_model, ("",))]
    outputs += [(path, PICTURES) for path in arguments.plot]
    if not (paths := [path for path, _ in outputs if path]):
        raise ValueError("Say where the result should go: -o, --plot or --save-model.")
    check_outputs(outputs, [arguments.input, arguments.annotations])
    settings, say, resolution = _settings(arguments), speaker(arguments), _resolution(arguments)

    is_made = arguments.color in ("reliability", *CLUSTER_COLUMNS * (resolution is not None))
    data = load_input(arguments, None if is_made else arguments.color, [], say)
    rows, gaps = data.rows, data.gaps()
    used = data.used(gaps)
    coloured = {} if is_made else _coloured(arguments.color, data, used, settings.n_jobs)
    labels = _label_columns(arguments, rows) if arguments.save_model else {}
    if resolution is not None:
        from unbend.cli import clusters

        naming = clusters.naming_column(data, arguments.name_by)
    if not (placed := len(gaps[used])):
        raise ValueError("Every row has missing values, so there is nothing to map.")
    report_gaps(int(np.count_nonzero(gaps[used])), len(rows) - placed)

    X, began = data.features(used, settings.n_jobs), time.perf_counter()
    fitted = fit_map(X, settings)
    points = spread_out(fitted.embedding(), used, len(rows))
    say(f"Mapped {placed:,} rows with {arguments.method} in {time.perf_counter() - began:.2f} s.")
    mapped = Mapped(rows, points, {GAPS: gaps} if gaps.any() else {})
    color, found = arguments.color if is_made else next(iter(coloured), None), None
    if resolution is not None:
        found = clusters.NamedClusters(fitted, data, used, naming, resolution, settings)
        mapped.extras.update(found.columns(say))
        color = color or CLUSTER_NAME
        if not arguments.keep_labels:
            labels[CLUSTER_NAME] = mapped.beside()[CLUSTER_NAME]

    def output() -> None:
        extend = functools.partial(add_analysis, data=data, X=X, settings=settings)
        write(arguments.output, [mapped], source_of(arguments), MAP_KEYS[fitted.method], extend)

    def picture(path: str) -> None:
        extras = dict(mapped.extras)
        if is_page(path) or color == "reliability":
            extras["reliability"] = page.reliability(X, points, used, settings)
        columns = coloured | replace(mapped, extras=extras).beside()
        if not is_page(path):
            return draw_figure(path, points, columns, color, arguments.title)
        features, names = page.features(data, used, found)
        columns |= {name: column for name, column in features.items() if name not in columns}
        write_page(
            path,
            points,
            columns,
            color=color,
            title=arguments.title,
            names=found and found.levels(),
            neighbors=page.neighbors(fitted, used, len(rows), settings),
            left_out=[name for name in names if name not in columns],
        )

    def save() -> None:
        _save(fitted, data, used, labels, arguments.save_model, say)

    writers = [output] * bool(arguments.output) + [save] * bool(arguments.save_model)
    write_all([*writers, *(functools.partial(picture, path) for path in arguments.plot)])
    if files := [path for path in paths if path != PIPE]:
        say(f"Wrote {', '.join(files)}. `unbend score` says how far to trust the map.")
