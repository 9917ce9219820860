"""The files that a command names: checks on the outputs, and the reading of the inputs."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from unbend.io.features import Choice, find_column, select
from unbend.io.numbers import NumberReader
from unbend.io.read import PIPE, naming, read, suffix_of
from unbend.io.roles import check_numbers
from unbend.io.rows import Options, Rows, listed, silence
from unbend.io.single_cell import stored_maps
from unbend.io.write import AXIS, FORMATS
from unbend.runtime.archive import check_writable
from unbend.runtime.extras import require
from unbend.runtime.jit import Array

Say = Callable[[str], None]
Output = tuple[str | None, tuple[str, ...]]  # a path, and the endings that it may have
_MOST_AXES = 3  # of a table that does not name its coordinates


def speaker(arguments: argparse.Namespace) -> Say:
    """Return how to report what was done, out of the way of results on standard output."""
    busy = arguments.output == PIPE or getattr(arguments, "json", False)
    stream = sys.stderr if busy else sys.stdout
    encoding = stream.encoding or "utf-8"

    def say(message: str) -> None:
        plain = "".join(c if c.isprintable() else " " for c in message)
        print(plain.encode(encoding, "replace").decode(encoding), file=stream, flush=True)

    return silence if arguments.quiet else say


def options_of(arguments: argparse.Namespace, say: Say) -> Options:
    names = "separator", "decimal", "encoding", "header", "skip_rows", "part"
    given = {name: getattr(arguments, name) for name in names}
    only, counts = (getattr(arguments, name, None) for name in ("columns", "counts"))
    return Options(**given, vectors=not only, counts=bool(counts), say=say)


def source_of(arguments: argparse.Namespace) -> str:
    """Return the file whose rows are those of the map, if one is."""
    return "" if arguments.transpose else arguments.input


def _is_within(output: Path, source: Path) -> bool:
    if source.is_dir():
        return (
            output.exists()
            and output.resolve().parent == source.resolve()
            and suffix_of(output.name) in (".mtx", ".tsv")
        )
    return output.resolve() == source.resolve() or (
        output.exists() and source.exists() and os.path.samefile(output, source)
    )


def check_outputs(outputs: Iterable[Output], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace another file."""
    taken = {"/dev/stdin" if path == PIPE else path: "an input" for path in inputs if path}
    for path, endings in outputs:
        if path is None or (path == PIPE and endings == FORMATS):
            continue
        if not path.lower().endswith(endings):
            raise ValueError(f"Cannot write {path}: its name must end in {', '.join(endings)}.")
        for other, role in taken.items():
            if _is_within(Path(path), Path(other)):
                raise ValueError(f"Cannot write {path}: it is also {role}. Choose another name.")
        if endings == FORMATS and suffix_of(path) == ".h5ad":
            require("anndata", "anndata", "An h5ad file")
        check_writable(path)
        taken[path] = "another output"


def read_map(path: str, options: Options) -> tuple[Array, Rows, bool]:
    """Return a map's coordinates, its other columns, and whether unbend named the coordinates."""
    if suffix_of(path) == ".h5ad" and options.part is None:
        with naming(path):
            options = replace(options, part=stored_maps(Path(path))[0])
    rows = read(path, options)
    if sp.issparse(rows.matrix):
        raise ValueError(f"{path}: It holds a sparse matrix, not a map.")
    if rows.matrix is not None:
        return np.asarray(rows.matrix, float), replace(rows, matrix=None), False
    with naming(path):
        axes = [
            name for name in rows.columns if name.startswith(AXIS) and name[len(AXIS) :].isdigit()
        ]
        if ours := bool(axes):
            numbers = NumberReader(options.decimal).read(rows, axes)
            points = np.column_stack(
                [check_numbers(rows, name, numbers.get(name)) for name in axes]
            )
        else:
            found = select(rows, Choice(), replace(options, say=silence))
            if len(axes := found.names or []) > _MOST_AXES:
                raise ValueError(
                    f"Name its coordinates {AXIS}1, {AXIS}2: they could be {listed(axes)}."
                )
            points = found.matrix
    others = {name: column for name, column in rows.columns.items() if name not in axes}
    return points.astype(float), replace(rows, columns=others), ours


def column_named(name: str, *places: Rows) -> tuple[str, Any]:
    """Find a column by its name, among the columns or else the features."""
    columns = {key: value for rows in places for key, value in rows.columns.items()}
    features = [key for rows in places if rows.matrix is not None for key in rows.names or ()]
    try:
        found = find_column(name, [*columns, *(key for key in features if key not in columns)])
    except ValueError:
        if (genes := next((rows.genes for rows in places if rows.genes), None)) is None:
            raise
        return column_named(name, replace(genes(), columns=columns))
    if found in columns:
        return found, columns[found]
    rows = next(rows for rows in places if found in (rows.names or ()))
    values = rows.matrix[:, [(rows.names or []).index(found)]]
    return found, pa.array(
        np.ravel(values.toarray() if hasattr(values, "toarray") else values).astype(float)
    )
