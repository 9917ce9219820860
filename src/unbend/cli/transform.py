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
from unbend.estimators.preparation import Counts, Filling
from unbend.io.features import Choice, select, transposed
from unbend.io.matching import Matcher
from unbend.io.read import naming, read, read_blocks
from unbend.io.rows import silence
from unbend.io.single_cell import MAP_KEYS
from unbend.io.write import FORMATS, Mapped, write


def blocks_for(model: Any, arguments: argparse.Namespace, say: Say) -> Iterator[Prepared]:
    """Yield the input's rows with the features that the model expects, in its order."""
    options, preparation = options_of(arguments, say), model._preparation
    names = vars(model).pop("feature_names_in_", None)  # so that it takes plain arrays hereafter
    genes = preparation.genes if isinstance(preparation, Counts) else None
    expected = frozenset(() if names is None else names)
    options = replace(options, expected=expected, counts=genes is not None, vectors=not expected)
    match = Matcher(None if names is None else list(names), model.n_features_in_, genes, options)
    blocks = read_blocks(arguments.input, options)
    if arguments.transpose:
        whole = read(arguments.input, options)
        with naming(arguments.input):
            blocks = transposed(select(whole, Choice(), replace(options, say=silence))).blocks()
    for rows in blocks:
        with naming(arguments.input):
            rows = match(rows)
        yield Prepared(rows, preparation)


def run(arguments: argparse.Namespace) -> None:
    check_outputs([(arguments.output, FORMATS)], [arguments.input, arguments.model])
    model: Any = load(arguments.model, arguments.device).set_params(n_jobs=arguments.n_jobs)
    model.set_output(transform="default")
    say, tally = speaker(arguments), Counter[str]()

    def place(data: Prepared, method: Any, used: Any, none: Any) -> Any:
        X, rows = data.rows.matrix[used], data.rows
        with naming(f"{arguments.input}, from {rows.place} {rows.numbers[0]}"):
            return spread_out(method(X) if X.shape[0] else none, used, len(rows))

    def mapped(bar: Any) -> Iterator[Mapped]:
        for data in blocks_for(model, arguments, say):
            used = data.used(gaps := data.gaps())
            extras = {GAPS: gaps} if isinstance(data.preparation, Filling) else {}
            if arguments.novelty:
                extras["novelty"] = place(data, model.novelty, used, np.empty(0))
            yield Mapped(
                data.rows, place(data, model.transform, used, model.embedding_[:0]), extras
            )
            tally.update(
                rows=len(gaps), placed=len(gaps[used]), filled=int(np.count_nonzero(gaps[used]))
            )
            bar.update(len(gaps))

    with tqdm(
        unit=" rows",
        unit_scale=True,
        leave=False,
        disable=arguments.quiet or not sys.stderr.isatty(),
    ) as bar:
        write(arguments.output, mapped(bar), source_of(arguments), MAP_KEYS[type(model).__name__])
    report_gaps(tally["filled"], tally["rows"] - tally["placed"], say)
    say(f"Placed {tally['placed']:,} row(s) in {arguments.output}.")
