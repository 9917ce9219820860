"""`unbend transform`: streams new rows through a saved model."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from unbend.cli.files import Say, check_outputs, options_of, source_of, speaker
from unbend.cli.prepare import GAPS, Prepared, report_gaps, spread_out
from unbend.estimators.load import load
from unbend.io.columns import expanded
from unbend.io.features import Choice, select, transposed
from unbend.io.matching import Matcher
from unbend.io.read import naming, read, read_blocks
from unbend.io.rows import Expected, silence
from unbend.io.write import FORMATS, MAP_KEYS, Mapped, write
from unbend.neighbors.votes import vote
from unbend.preprocessing.categories import UNSEEN
from unbend.preprocessing.source import Labels, Source
from unbend.preprocessing.stored import Preparation
from unbend.runtime.jit import Array

_VOTERS = 15


def blocks_for(model: Any, arguments: argparse.Namespace, say: Say) -> Iterator[Prepared]:
    """Yield the input's rows with the features that the model expects, in its order."""
    preparation: Preparation | None = model._preparation
    names = vars(model).pop("feature_names_in_", None)
    expected = Expected(
        None if names is None else list(names),
        model.n_features_in_,
        model._source or Source(),
        getattr(preparation, "levels", {}),
        getattr(preparation, "genes", None),
    )
    model._expect(None, None)  # so that it takes prepared arrays hereafter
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


def _labels(model: Any, requests: list[str]) -> dict[str, Labels]:
    kept = model._source.labels if model._source else {}
    if requests and not kept:
        raise ValueError("The model has no labels. `unbend embed --keep-labels NAMES` keeps some.")
    with naming("The model's labels"):
        wanted = expanded(requests, kept)
    return {name: labels for name, labels in kept.items() if name in wanted}


def _found(model: Any, X: Any, labels: dict[str, Labels], novelty: bool) -> dict[str, Array]:
    """Return what is to be said of each row besides its place."""
    found = {"novelty": model.novelty(X)} if novelty else {}
    voters = model._nearest(X, _VOTERS) if labels else None
    for name, (codes, levels) in labels.items():
        winners, confidence = vote(codes[voters])
        found |= {
            name: np.array([*levels, None], object)[winners],
            f"{name}_confidence": confidence,
        }
    return found


def run(arguments: argparse.Namespace) -> None:
    check_outputs([(arguments.output, FORMATS)], [arguments.input, arguments.model])
    model: Any = load(arguments.model, arguments.device).set_params(n_jobs=arguments.n_jobs)
    model.set_output(transform="default")
    say, tally, labels = speaker(arguments), Counter[str](), _labels(model, arguments.labels)

    def placed(data: Prepared) -> Mapped:
        rows, n, used = data.rows, len(data.rows), data.used(gaps := data.gaps())
        count = len(gaps[used])
        extras = {GAPS: gaps} if data.allows_gaps else {}
        if rows.levels:
            extras["unseen_categories"] = (rows.matrix[:, list(rows.levels)] == UNSEEN).sum(axis=1)
        with naming(f"{arguments.input}, from {rows.place} {rows.numbers[0]}"):
            # A block without any value still needs results of the right kinds.
            X = (
                data.features(used, arguments.n_jobs)
                if count
                else np.zeros((1, model.n_features_in_))
            )
            points, found = model.transform(X), _found(model, X, labels, arguments.novelty)
        extras |= {name: spread_out(values[:count], used, n) for name, values in found.items()}
        tally.update(rows=n, placed=count, filled=int(np.count_nonzero(gaps[used])))
        bar.update(n)
        return Mapped(rows, spread_out(points[:count], used, n), extras)

    hidden = arguments.quiet or not sys.stderr.isatty()
    with tqdm(unit=" rows", unit_scale=True, leave=False, disable=hidden) as bar:
        blocks = (data for data in blocks_for(model, arguments, say) if len(data.rows))
        write(
            arguments.output,
            map(placed, blocks),
            source_of(arguments),
            MAP_KEYS[type(model).__name__],
        )
    report_gaps(tally["filled"], tally["rows"] - tally["placed"])
    say(f"Placed {tally['placed']:,} row(s) in {arguments.output}.")
