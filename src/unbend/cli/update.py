"""`unbend update`: adds a file's rows to a saved map."""

import argparse
from dataclasses import replace

import numpy as np

from unbend.cli.files import check_outputs, source_of, speaker
from unbend.cli.prepare import GAPS, Prepared, report_gaps, spread_out
from unbend.cli.transform import blocks_for
from unbend.data.checks import as_matrix
from unbend.io.columns import alike
from unbend.io.read import naming
from unbend.io.rows import Rows, joined
from unbend.io.write import FORMATS, MAP_KEYS, Mapped, write
from unbend.methods.updating import update
from unbend.model.file import read_map_file, write_map
from unbend.preprocessing.categories import coded
from unbend.preprocessing.source import Labels, Source
from unbend.runtime.arrays import Array
from unbend.runtime.text import folded
from unbend.runtime.warn import warn


def _with_labels(source: Source, rows: Rows, used: Array | slice) -> Source:
    """Give the model's last rows the labels that the file has for them."""
    labels = dict(source.labels)
    for name, (codes, levels) in source.labels.items():
        for column in alike(name, rows.columns)[:1]:
            own, names = coded(rows.columns[column], name)
            places = {folded(level): at for at, level in enumerate(levels)}
            levels = levels + [level for level in names if folded(level) not in places]
            places |= {folded(level): at for at, level in enumerate(levels)}
            added = np.array([*(places[folded(level)] for level in names), -1], np.int32)
            added = added[np.nan_to_num(own[used], nan=-1).astype(int)]
            labels[name] = Labels(np.r_[codes[: -len(added)], added], levels)
    return replace(source, labels=labels)


def run(arguments: argparse.Namespace) -> None:
    target, inputs = arguments.save_model or arguments.model, [arguments.input]
    check_outputs([(arguments.output, FORMATS)], [arguments.model])
    check_outputs([(arguments.output, FORMATS), (target, ("",))], inputs)
    fitted, say = read_map_file(arguments.model), speaker(arguments)
    blocks = [block.rows for block in blocks_for(fitted, arguments, say)]
    data = Prepared(rows := joined(blocks), fitted.preparation)
    used = data.used(gaps := data.gaps())
    if not (placed := len(gaps[used])):
        raise ValueError("Every row has missing values, so there is nothing to add.")
    report_gaps(int(np.count_nonzero(gaps[used])), len(rows) - placed)

    with naming(arguments.input):
        X = as_matrix(data.features(used, arguments.n_jobs))
        grown = update(
            fitted, X, None, arguments.pin, n_jobs=arguments.n_jobs, device=arguments.device
        )
    if known := np.count_nonzero(
        grown.data.firsts[grown.data.places[-placed:]] < len(fitted.data.places)
    ):
        warn(f"The model already had {known:,} of these rows, and now holds them again.")
    if grown.source is not None:
        grown = replace(grown, source=_with_labels(grown.source, rows, used))
    points = spread_out(grown.embedding()[-placed:], used, len(rows))
    mapped = Mapped(rows, points, {GAPS: gaps} if gaps.any() else {})
    if arguments.output:  # first, so that a failure here leaves the model as it was
        write(arguments.output, [mapped], source_of(arguments), MAP_KEYS[grown.method])
    write_map(target, grown)
    say(f"Added {placed:,} row(s). {target} now has {len(grown.data.places):,}.")
