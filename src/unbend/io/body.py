"""Leaves out the rows of a table that are no data: empty ones, subtotals, and notes at its end."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from unbend.io.heading import Heading
from unbend.io.numbers import as_numpy, is_text, is_word
from unbend.io.rows import Options, Rows, listed
from unbend.runtime.jit import Array

_SUMMARY = re.compile(
    r"((grand|sub)[ -]?)?totals?\b.*|.* total|summe|gesamt"
    r"|(sum|mean|average|avg|median|sd|sem|std\.? ?(dev)?|stdev|min|max|count):?",
    re.IGNORECASE,
)
_SUBTOTAL = r"(?i)^\s*sub[ -]?total"
_NOTE = re.compile(
    r"(sources?|notes?|data|generated|exported)\b.*|[*\u2020\u00a9].*|(\S+\s+){4,}\S+",
    re.IGNORECASE | re.DOTALL,
)


def _blank(rows: Rows) -> Array:
    """Return the rows in which every cell is empty."""
    blank = np.arange(len(rows))
    for column in rows.columns.values():
        cells = column if len(blank) == len(rows) else column.take(blank)
        empty = pc.equal(pc.utf8_trim_whitespace(cells), "") if is_text(cells) else cells.is_null()
        if not len(blank := blank[as_numpy(empty)]):
            break
    return blank


def _without(rows: Rows, unwanted: Array) -> Rows:
    return rows.take(np.setdiff1d(np.arange(len(rows)), unwanted)) if len(unwanted) else rows


def _subtotals(rows: Rows) -> Array:
    labels = (column for column in list(rows.columns.values())[:2] if is_text(column))
    found = (as_numpy(pc.match_substring_regex(column, _SUBTOTAL)) for column in labels)
    return np.flatnonzero(sum(found, np.zeros(len(rows), int)))


def _is_footer(rows: Rows, row: int) -> bool:
    """Whether a last row is a summary or a note. A label that other rows have too is neither."""
    values = (column[row].as_py() for column in rows.columns.values())
    label, *rest = [text for value in values if value is not None and (text := str(value).strip())]
    if (
        not rest
        and len(rows.columns) > 1
        and (_NOTE.fullmatch(label) or rows.numbers[row] > rows.numbers[row - 1] + 1)
    ):
        return is_word(label)
    if not _SUMMARY.fullmatch(label):
        return False
    texts = (column for column in rows.columns.values() if is_text(column))
    return sum(pc.sum(pc.equal(column, label), min_count=0).as_py() for column in texts) <= 1


def data_rows(blocks: Iterable[Rows], heading: Heading, options: Options) -> Iterator[Rows]:
    """Leave out empty rows, subtotals, and the summaries and notes at the end."""
    last, passed = None, []
    for block in blocks:
        subtotals = _subtotals(block)
        passed += list(block.numbers[subtotals])
        block = _without(block, subtotals)
        if len(block := block if heading.all_numbers else _without(block, _blank(block))):
            if last is not None:
                yield last
            last = replace(block, has_header=heading.has_header)
    if last is None:
        return
    end, blank = len(last), set(_blank(last))
    while end - 1 in blank or (end > 1 and _is_footer(last, end - 1)):
        end -= 1
        passed += [last.numbers[end]] * (end not in blank)
    if passed:
        options.say(f"Passed over the totals or notes in {last.place} {listed(sorted(passed))}.")
    yield last.take(slice(end))
