"""Reads a sheet of a spreadsheet file."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from unbend.io.formats.body import data_rows
from unbend.io.formats.heading import HEAD_ROWS, Record, find_heading, numeric_columns
from unbend.io.formats.packed import ZIP
from unbend.io.rows import Options, Rows, chosen_part
from unbend.preprocessing.source import Source
from unbend.runtime.warn import warn

_LEAST_ROWS = 4  # a sheet with fewer holds notes, if another holds more
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_MANY_CELLS = 5_000_000  # calamine holds a sheet's whole range, and aborts if that does not fit


def is_workbook(file: Any) -> bool:
    """A zip file must be seekable, and is left at its start."""
    if not file.peek(4).startswith(ZIP):
        return bool(file.peek(4).startswith(_OLD_EXCEL))
    names = zipfile.ZipFile(file).namelist()
    file.seek(0)
    return any(name.startswith("xl/") or name == "content.xml" for name in names)


def _area(cells: Sequence[tuple[bytes, bytes]]) -> int:
    letters = max((letters for letters, _ in cells), key=lambda one: (len(one), one), default=b"")
    width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))
    return width * max((int(row) for _, row in cells), default=0)


def _vast_sheets(file: Any) -> Iterator[str]:
    """Yield the sheets of an xlsx file whose range has more cells than they have bytes."""
    if (
        not zipfile.is_zipfile(file)
        or "xl/workbook.xml" not in (book := zipfile.ZipFile(file)).namelist()
    ):
        return
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    paths = {
        link.get("Id"): re.sub(r"^(/xl/)?", "xl/", link.get("Target", ""), count=1)
        for link in links
    }
    for sheet in ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        path = paths[next(link for key, link in sheet.items() if key.endswith("}id"))]
        most = max(_MANY_CELLS, book.getinfo(path).file_size)
        declared = re.findall(rb'dimension ref="\w+:([A-Z]+)(\d+)', book.open(path).read(4096))
        # A formatted but empty cell widens the declared range, and is not read.
        if not 0 < _area(declared) <= most:
            cells = re.findall(rb'c (?:[^>]* )?r="([A-Z]+)(\d+)"[^>/]*>(?!</)', book.read(path))
            yield from [sheet.get("name", "")] * (_area(cells) > most)


def _text(cell: Any) -> str:
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
    return str(int(cell) if whole else cell)


def _head(sheet: Any) -> list[Record]:
    return [[_text(cell).strip() for cell in row] for row in sheet.to_python(False, HEAD_ROWS)]


def _cells(cells: Sequence[Any]) -> tuple[Any, Any]:
    """Return a column, and its stored numbers if it is text. Those need no decimal mark."""
    numbers = pa.array([cell if type(cell) in (int, float) else None for cell in cells], "float64")
    if numbers.null_count > cells.count(""):
        return pa.array(map(_text, cells), pa.large_string()), numbers
    try:
        return numbers.cast(pa.int64()), None
    except pa.ArrowInvalid:
        return numbers, None


def _chosen_sheet(file: Any, options: Options) -> Any:
    vast = [name for name in _vast_sheets(file) if options.part in (None, name)]
    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    names = [name for name in book.sheet_names if options.part in (None, name) and name not in vast]
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    heads = {name: _head(sheet) for name, sheet in sheets.items()}
    numeric = [n for n, head in heads.items() if head and numeric_columns(head, len(head[0]))]
    tables = [name for name in names if len(heads[name]) >= _LEAST_ROWS]
    for name in vast:
        problem = f"The sheet {name!r} has a stray cell far from the rest, which makes it vast."
        if not tables:
            raise ValueError(f"{problem} Delete that cell, which Ctrl-End finds.")
        warn(f"{problem} It was left out.")
    likely = [name for name in numeric if name in tables] or numeric or tables or names
    name = chosen_part("sheet", book.sheet_names if options.part else names, likely, options)
    if len(book.sheet_names) > 1:
        options.say(f"Read the sheet {name!r}.")
    return sheets[name]


def read_workbook(file: Any, options: Options) -> Iterator[Rows]:
    try:
        sheet = _chosen_sheet(file, options)
    except (CalamineError, ElementTree.ParseError, StopIteration) as error:
        raise ValueError(f"It is not a workbook that can be read: {error}.") from error
    heading = replace(find_heading(_head(sheet), options), all_numbers=False)  # a gap is spacing
    body = sheet.to_python(skip_empty_area=False)[heading.body :]
    both = dict(zip(heading.names, map(_cells, zip(*body, strict=True)), strict=False))
    rows = Rows(
        {name: column for name, (column, _) in both.items()},
        heading.body + 1 + np.arange(len(body)),
        source=Source(has_header=heading.has_header, part=sheet.name),
        stored={name: numbers for name, (_, numbers) in both.items() if numbers is not None},
    )
    return data_rows([rows], heading)
