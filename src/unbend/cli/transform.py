"""`unbend transform`: streams new rows through a saved model."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from unbend.backends.choose import start_backend
from unbend.backends.protocol import Backend
from unbend.cli.files import Say, check_outputs, options_of, source_of, speaker
from unbend.cli.prepare import GAPS, Prepared, report_gaps, spread_out
from unbend.data.checks import as_matrix
from unbend.io.columns import expanded
from unbend.io.features import Choice, select, transposed
from unbend.io.matching import Matcher
from unbend.io.read import naming, read, read_blocks
from unbend.io.rows import Expected, silence
from unbend.io.write import FORMATS, MAP_KEYS, Mapped, write
from unbend.model.file import read_map_file
from unbend.model.fitted import FittedMap
from unbend.model.votes import vote
from unbend.preprocessing.categories import UNSEEN
from unbend.preprocessing.source import Labels, Source
from unbend.runtime.arrays import Array

_VOTERS = 15


def blocks_for(fitted: FittedMap, arguments: argparse.Namespace, say: Say) -> Iterator[Prepared]:
    """Yield the input's rows with the features that the map expects, in its order."""
    fitted.check_has_rows()
    preparation, names = fitted.preparation, fitted.feature_names
    levels, genes = getattr(preparation, "levels", {}), getattr(preparation, "genes", None)
    expected = Expected(names, fitted.n_features, fitted.source or Source(), levels, genes)
    options = replace(options_of(arguments, say), model=expected, vectors=names is None)
    blocks, match = read_blocks(arguments.input, options), None
    if arguments.transpose:
        whole = read(arguments.input, options)
        with naming(arguments.input):
            blocks = transposed(select(whole, Choice(), replace(options, say=silence))).blocks()
    for rows in blocks:
        with naming(arguments.input):
            rows = (match := match or Matcher(expected, rows, options))(rows)
        yield Prepared(rows, preparation)


def _labels(fitted: FittedMap, requests: list[str]) -> dict[str, Labels]:
    kept = fitted.source.labels if fitted.source else {}
    if requests and not kept:
        raise ValueError("The model has no labels. `unbend embed --keep-labels NAMES` keeps some.")
    with naming("The model's labels"):
        wanted = expanded(requests, kept)
    return {name: labels for name, labels in kept.items() if name in wanted}


def _found(
    fitted: FittedMap, X: Any, labels: dict[str, Labels], novelty: bool, backend: Backend
) -> tuple[Array, dict[str, Array]]:
    """Return each row's place, and what else is to be said of it."""
    found = {}
    if novelty:
        points, found["novelty"] = fitted.with_novelty(X, backend)
    else:
        points = fitted.transform(X, backend)
    voters = fitted.nearest(X, _VOTERS, backend) if labels else None
    for name, (codes, levels) in labels.items():
        winners, confidence = vote(codes[voters])
        found |= {
            name: np.array([*levels, None], object)[winners],
            f"{name}_confidence": confidence,
        }
    return points, found


def run(arguments: argparse.Namespace) -> None:
    check_outputs([(arguments.output, FORMATS)], [arguments.input, arguments.model])
    fitted, say, tally = read_map_file(arguments.model), speaker(arguments), Counter[str]()
    labels, plain = _labels(fitted, arguments.labels), replace(fitted, preparation=None)

    def placed(data: Prepared) -> Mapped:
        rows, n, used = data.rows, len(data.rows), data.used(gaps := data.gaps())
        count = len(gaps[used])
        extras = {GAPS: gaps} if data.allows_gaps else {}
        if rows.levels:
            extras["unseen_categories"] = (rows.matrix[:, list(rows.levels)] == UNSEEN).sum(axis=1)
        with naming(f"{arguments.input}, from {rows.place} {rows.numbers[0]}"):
            # A block without any value still needs results of the right kinds.
            X = data.features(used, arguments.n_jobs) if count else np.ones((1, plain.n_features))
            points, found = _found(plain, as_matrix(X), labels, arguments.novelty, backend)
        extras |= {name: spread_out(values[:count], used, n) for name, values in found.items()}
        tally.update(rows=n, placed=count, filled=int(np.count_nonzero(gaps[used])))
        bar.update(n)
        return Mapped(rows, spread_out(points[:count], used, n), extras)

    hidden = arguments.quiet or not sys.stderr.isatty()
    bar = tqdm(unit=" rows", unit_scale=True, leave=False, disable=hidden)
    with bar, start_backend(arguments.device, arguments.n_jobs) as backend:
        blocks = (data for data in blocks_for(fitted, arguments, say) if len(data.rows))
        write(arguments.output, map(placed, blocks), source_of(arguments), MAP_KEYS[fitted.method])
    report_gaps(tally["filled"], tally["rows"] - tally["placed"])
    say(f"Placed {tally['placed']:,} row(s) in {arguments.output}.")
