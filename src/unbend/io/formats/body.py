"""Leaves out the lines of a table that hold no row: empty ones, and notes at its end."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unbend.io.formats.heading import Heading
from unbend.io.numbers import as_numpy, is_text, is_word
from unbend.io.rows import AXIS, Rows
from unbend.runtime.arrays import Array
from unbend.runtime.text import listed
from unbend.runtime.warn import warn

_NOTE = re.compile(r"(?is)(sources?|notes?|data)\s*:.*|(generated|exported)\s.*|[*\u2020\u00a9].*")
_GUARDED = r"^'(\s*[-+=@]|[\t\r])"  # as our own files keep a spreadsheet from running a cell


def _blank(rows: Rows) -> Array:
    """Return the rows in which every cell is empty."""
    blank = np.arange(len(rows))
    for column in rows.columns.values():
        cells = column if len(blank) == len(rows) else column.take(blank)
        empty = pc.equal(pc.utf8_trim_whitespace(cells), "") if is_text(cells) else cells.is_null()
        if not len(blank := blank[as_numpy(empty)]):
            break
    return blank


def _unguarded(rows: Rows) -> Rows:
    names = pc.replace_substring_regex(pa.array(rows.columns), _GUARDED, r"\1").to_pylist()
    cells = rows.columns.values()
    bare = (pc.replace_substring_regex(c, _GUARDED, r"\1") if is_text(c) else c for c in cells)
    return replace(rows, columns=dict(zip(names, bare, strict=True)))


def _is_note(rows: Rows, row: int) -> bool:
    """Whether a line has one cell, which says that it is a note or is a phrase set apart."""
    values = (column[row].as_py() for column in rows.columns.values())
    text, *rest = [text for value in values if value is not None and (text := str(value).strip())]
    set_apart = rows.numbers[row] > rows.numbers[row - 1] + 1 and len(text.split()) > 2
    return (
        not rest
        and len(rows.columns) > 1
        and is_word(text)
        and bool(set_apart or _NOTE.match(text))
    )


def data_rows(blocks: Iterable[Rows], heading: Heading) -> Iterator[Rows]:
    last = None
    for block in blocks:
        if not heading.all_numbers and len(empty := _blank(block)):
            block = block.take(np.delete(np.arange(len(block)), empty))
        if len(block):
            if last is not None:
                yield last
            last = _unguarded(block) if f"{AXIS}1" in block.columns else block
    if last is None:
        return
    end, blank = len(last), set(_blank(last))
    while end - 1 in blank or (end > 1 and _is_note(last, end - 1)):
        end -= 1
    if notes := [last.numbers[row] for row in range(end, len(last)) if row not in blank]:
        warn(f"Left out the notes in {last.place} {listed(notes)}.")
    yield last.take(slice(end))
