"""Reads a sheet of a spreadsheet file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from unbend.io.body import data_rows
from unbend.io.heading import HEAD_ROWS, Record, find_heading, numeric_columns
from unbend.io.numbers import MISSING, looks_numeric
from unbend.io.rows import Options, Rows, chosen_part

_LEAST_ROWS = 4  # a sheet with fewer holds notes, if another holds more


def _text(cell: Any) -> str:
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
    return str(int(cell) if whole else cell)


def _head(grid: list[list[Any]]) -> list[Record]:
    return [[_text(cell).strip() for cell in row] for row in grid[:HEAD_ROWS]]


def _without_mark(value: float) -> str:
    sign, digits, exponent = Decimal(repr(value)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _column(cells: Sequence[Any]) -> Any:
    """Stored numbers stay numbers, so that no decimal mark has to be guessed for them."""
    words = {cell for cell in cells if type(cell) not in (int, float)}
    if all(str(word).strip().lower() in MISSING for word in words):
        return pa.array([None if cell in words else float(cell) for cell in cells], pa.float64())
    if any(looks_numeric(str(word).strip()) for word in words):  # their mark may be a comma
        cells = [
            _without_mark(cell) if type(cell) is float and cell % 1 else cell for cell in cells
        ]
    return pa.array(map(_text, cells), pa.large_string())


def read_workbook(file: BinaryIO, options: Options) -> Iterator[Rows]:
    try:
        book = CalamineWorkbook.from_filelike(file)
        names = [name for name in book.sheet_names if options.part in (None, name)]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        grids = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in sheets}
    except CalamineError as error:
        raise ValueError(f"It is not a workbook that can be read: {error}.") from error
    numeric = [
        n for n, grid in grids.items() if grid and numeric_columns(_head(grid), len(grid[0]))
    ]
    likely = [name for name in numeric if len(grids[name]) >= _LEAST_ROWS] or numeric or names
    grid = grids[name := chosen_part("sheet", book.sheet_names, likely, options.part)]
    if len(book.sheet_names) > 1:
        options.say(f"Read the sheet {name!r}.")
    heading = find_heading(_head(grid), options)
    body = grid[heading.body :]
    heading = replace(heading, all_numbers=False)  # in a sheet, an empty row is only spacing
    columns = dict(zip(heading.names, map(_column, zip(*body, strict=True)), strict=False))
    return data_rows([Rows(columns, heading.body + 1 + np.arange(len(body)))], heading, options)
