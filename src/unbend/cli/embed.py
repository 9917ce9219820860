"""`unbend embed`: from a file to a map, its pictures and its model."""

import argparse
import sys
import time
from typing import Any

import numpy as np

import unbend
from unbend.cli.arguments import METHODS, PARAMETERS, flag
from unbend.cli.files import check_outputs, source_of, speaker
from unbend.cli.plot import PICTURES, draw
from unbend.cli.prepare import GAPS, load_input, report_gaps, spread_out
from unbend.cli.scaling import sampled
from unbend.estimators.preparation import Counts
from unbend.estimators.unseen import allow_for_pca
from unbend.io.columns import column_named
from unbend.io.read import PIPE
from unbend.io.rows import Columns, Rows
from unbend.io.single_cell import MAP_KEYS
from unbend.io.write import FORMATS, Mapped, write

_MOST_SHOWN = 20  # features; more would swamp a page's hover text


def _estimator(arguments: argparse.Namespace) -> Any:
    model = getattr(unbend, METHODS[arguments.method])()
    given = {name: value for name in PARAMETERS if (value := getattr(arguments, name)) is not None}
    if foreign := [flag(name) for name in given if name not in model.get_params()]:
        raise ValueError(f"--method {arguments.method} does not take {', '.join(foreign)}.")
    model.set_params(**given, verbose=sys.stderr.isatty() and not arguments.quiet)
    model._validate_params()
    return model


def _shown_features(arguments: argparse.Namespace, rows: Rows) -> Columns:
    """Return the colour column first, and then the features if they are few."""
    names = [arguments.color] if arguments.color else []
    if arguments.plot and rows.names and len(rows.names) <= _MOST_SHOWN:
        names += rows.names
    return dict(column_named(name, rows) for name in names)


def run(arguments: argparse.Namespace) -> None:
    outputs = [(arguments.output, FORMATS), (arguments.save_model, ("",))]
    outputs += [(path, PICTURES) for path in arguments.plot]
    if not (paths := [path for path, _ in outputs if path]):
        raise ValueError("Say where the result should go: -o, --plot or --save-model.")
    check_outputs(outputs, [arguments.input, arguments.annotations])
    model, say = _estimator(arguments), speaker(arguments)

    data = load_input(arguments, arguments.color, [], say)
    rows, gaps = data.rows, data.gaps()
    shown, used = _shown_features(arguments, rows), data.used(gaps)
    if not (placed := len(gaps[used])):
        raise ValueError("Every row has missing values, so there is nothing to map.")
    report_gaps(int(np.count_nonzero(gaps[used])), len(rows) - placed, say)

    X, began = data.features(used, model.n_jobs), time.perf_counter()
    points = spread_out(model.fit(X).embedding_, used, len(rows))
    say(f"Mapped {placed:,} rows with {arguments.method} in {time.perf_counter() - began:.2f} s.")
    mapped = Mapped(rows, points, {GAPS: gaps} if gaps.any() else {})
    if arguments.output:
        write(arguments.output, [mapped], source_of(arguments), MAP_KEYS[type(model).__name__])
    if arguments.save_model:
        if isinstance(data.preparation, Counts):
            allow_for_pca(model, data.preparation.scaled(sampled(rows.matrix)), placed)
        model._expect(data.preparation, rows.names)
        model.set_params(verbose=False).save(arguments.save_model)

    if any(path.lower().endswith(".html") for path in arguments.plot):
        how = {"metric": model.metric, "n_jobs": model.n_jobs}
        reliability = unbend.quality.reliability(X, model.embedding_, **how)
        mapped.extras["reliability"] = spread_out(reliability, used, len(rows))
    color = next(iter(shown)) if arguments.color else None
    for path in arguments.plot:
        draw(path, points, shown | mapped.beside(), color, arguments.title)
    if files := [path for path in paths if path != PIPE]:
        say(f"Wrote {', '.join(files)}. `unbend score` says how far to trust the map.")
