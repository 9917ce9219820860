"""Finds where a table begins in a grid of cells, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from unbend.io.numbers import is_word, looks_numeric
from unbend.io.rows import Options, unique_names
from unbend.runtime.warn import warn

HEAD_ROWS = 200  # that show a table's shape; titles and notes above it must be under half of them
YEARS = 1900, 2100
_SURELY_A_SERIES = 5  # evenly rising numbers that are no accident; twice as many if not evenly
_LONGEST_PREAMBLE = 30  # lines of settings above a header
_FAR_ROWS = 8  # with so many below it, a first row far outside their range is suspect
Record = list[str]


@dataclass(frozen=True)
class Heading:
    names: list[str]
    body: int  # the first record of the data
    has_header: bool
    least_width: int  # a row may leave out the cells after the last number
    all_numbers: bool  # then a row of empty cells is a row of missing values, as pandas writes it


def usual_width(records: Iterable[Record]) -> int:
    widths = Counter(len(record) for record in records if any(record))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def numeric_columns(records: list[Record], width: int) -> list[int]:
    full = [record for record in records if len(record) == width and any(record)]
    columns = enumerate(zip(*full[len(full) // 2 :][-20:], strict=True))
    return [i for i, cells in columns if sum(map(looks_numeric, cells)) > sum(map(is_word, cells))]


def _series(record: Record, numeric: list[int]) -> list[float]:
    """Return a record's numbers if they only rise or only fall, as numbered columns do."""
    cells = [record[i].replace(",", ".") for i in numeric if looks_numeric(record[i])]
    values = [float(cell) for cell in cells if re.fullmatch(r"\d+\.?\d*", cell)]
    steps = {np.sign(b - a) for a, b in pairwise(values)}
    return values if len(values) == len(cells) and steps in ({1}, {-1}) else []


def _are_years(values: list[float]) -> bool:
    return bool(values) and all(YEARS[0] <= value <= YEARS[1] and not value % 1 for value in values)


def _is_even(values: list[float]) -> bool:
    return bool(values) and bool(np.allclose(np.diff(values), values[1] - values[0]))


def _has_units(record: Record, numeric: list[int]) -> bool:
    return 2 * sum(not record[i][-1:].isdigit() for i in numeric) > len(numeric)


def _plain_values(cells: Iterable[str]) -> list[float]:
    return [float(c.replace(",", ".")) for c in cells if re.fullmatch(r"-?\d+[.,]?\d*", c)]


def _stands_apart(first: Record, below: list[Record], numeric: list[int]) -> bool:
    """Whether half of a record's numbers lie further from the rows below than those spread."""
    far = 0
    for i in numeric:
        own, others = _plain_values(first[i : i + 1]), _plain_values(record[i] for record in below)
        if own and len(others) >= _FAR_ROWS:
            far += bool(max(own[0] - max(others), min(others) - own[0]) > np.ptp(others))
    return 2 * far >= len(numeric)


def _numbers_its_columns(
    at: int, records: list[Record], numeric: list[int], is_unlikely: bool
) -> bool:
    """Whether a first record of numbers is a header, such as `0,1,2` or a run of years."""
    first = records[at]
    below = [record for record in records[at + 1 :] if len(record) == len(first) and any(record)]
    with_units = [any(re.search(r"\d.*[^\d.,)-]$", r[i]) for i in numeric) for r in (first, *below)]
    if below and with_units[0] and not any(with_units[1:]) and _has_units(first, numeric):
        return True
    if not below or not (values := _series(first, numeric)):
        return False
    counts_up = values == [values[0] + i for i in range(len(values))] and values[0] <= 1
    if is_unlikely and not counts_up:
        return False
    others = [_series(record, numeric) for record in below]
    if _are_years(values) and not any(map(_are_years, others)):
        return True
    if _is_even(values) and len(values) >= _SURELY_A_SERIES:
        return not any(map(_is_even, others))
    if len(values) >= 2 * _SURELY_A_SERIES and not any(others):
        return True
    if not first[0] and all(record[0] for record in below):  # the corner above row names
        return True
    if counts_up:
        if not all(first[i].isdigit() for i in numeric):
            return any(is_word(first[i]) for i in numeric)
        if any(re.search(r"\d[.,]\d", record[i]) for record in below for i in numeric):
            return True
    elif not _stands_apart(first, below, numeric):
        return False
    if is_unlikely:
        return False
    raise ValueError(
        f"Line {at + 1} could be data or numbered column names. Give --header or --no-header."
    )


def _names(header: Record, width: int, body: list[Record]) -> Record:
    header = [" ".join(cell.split()) for cell in header]
    if header[0] == "#" and len(header) > width:  # NumPy writes its header as a comment
        header = header[1:]
    header[0] = header[0].removeprefix("# ")
    if len(header) == width - 1 and any(r[-1] for r in body if len(r) == width):
        return ["", *header]  # R leaves out the cell above its row names
    while len(header) > width and not header[-1]:
        header.pop()
    return header + [""] * (width - len(header))


def _find_header(records: list[Record], width: int, options: Options) -> tuple[int | None, int]:
    """Return the header's record, if there is one, and the first record of the data."""
    numeric = numeric_columns(records, width)
    used = sum(any(cells) for cells in zip(*(r for r in records if len(r) == width), strict=True))
    wide = [i for i, r in enumerate(records) if 2 * sum(map(bool, r)) > min(used, 2 * used - 2)]
    if not wide:
        return None, 0
    expected = set(options.model.names or ()) if options.model else set()
    is_unlikely = options.model is not None and not options.model.source.has_header
    for at in wide[:_LONGEST_PREAMBLE] if expected and options.header is None else ():
        if expected <= set(records[at]) and not any(map(looks_numeric, {*records[at]} - expected)):
            options = replace(options, header=True)
    if options.header is False:
        return None, next(i for i in wide if not records[i][0].startswith("# "))
    wordy: list[int] = []
    for at in wide:
        record = records[at]
        cells = [record[i] for i in numeric if i < len(record)]
        if len(record) == width and sum(map(looks_numeric, cells)) > sum(map(is_word, cells)):
            if (wordy and all(records[wordy[-1]])) or not _header_follows(records, at):
                break
        elif numeric and not any(map(is_word, cells)) and wordy:
            break  # data whose numbers are all missing
        elif len(record) >= width - 1 and (any(map(is_word, cells)) or len(record) < width):
            wordy.append(at)
        elif numeric == [0] and not record[0] and all(map(is_word, record[1:])):
            return at, at + 1  # the corner above row numbers
        elif not numeric:
            return (None, at) if is_unlikely and not options.header else (at, at + 1)
    if not wordy:
        numbered = options.header or (
            len(record) == width and _numbers_its_columns(at, records, numeric, is_unlikely)
        )
        return (at, at + 1) if numbered else (None, _first_of_run(records, at, width))
    last_gap = max((i for i in range(wordy[-1]) if not any(records[i])), default=-1)
    together = [i for i in wordy if i > last_gap]
    header = max(
        together, key=lambda i: len(set(records[i]) - {""}) - records[i][0].startswith("# ")
    )
    has_units = any(_holds_units(record, numeric) for record in records[header + 1 : header + 2])
    return header, header + 1 + has_units


def _header_follows(records: list[Record], at: int) -> bool:
    """Whether a fuller record of words comes soon, so that this one only states a setting."""
    filled = sum(map(bool, records[at]))
    for later in range(at + 1, min(at + _LONGEST_PREAMBLE, len(records) - 1)):
        cells = [cell for cell in records[later] if cell]
        fuller = len(cells) > filled or (len(cells) == filled and not any(records[later - 1]))
        if fuller and all(map(is_word, cells)):
            return True
    return False


def _holds_units(record: Record, numeric: list[int]) -> bool:
    """Whether a record has units or dashes above the numbers, and nothing else."""
    named = {i for i, cell in enumerate(record) if is_word(cell)}
    if len(record) < 2 or not named <= set(numeric) or any(map(looks_numeric, record)):
        return False
    if any(re.search(r"^[<>]|\d\d|\d\.", record[i]) for i in named):
        return False
    return (
        "-" in record or 2 * len(named) > len(numeric) or any(record[i][0] in "([" for i in named)
    )


def _first_of_run(records: list[Record], at: int, width: int) -> int:
    """Step back over rows that are mostly missing, but not over a title."""
    while at and len(before := records[at - 1]) == width and any(before[1:]):
        at -= 1
    return at


def find_heading(records: list[Record], options: Options) -> Heading:
    """Take the first records of a file, with their cells trimmed."""
    records = [[] if i < options.skip_rows else record for i, record in enumerate(records)]
    if not (width := usual_width(records)):
        raise ValueError("The file holds no rows.")
    header, body = _find_header(records, width, options)
    names = [""] * width if header is None else _names(records[header], width, records[body:])
    if skipped := [i + 1 for i in range(body) if i != header and any(records[i])]:
        span = f"{skipped[0]} to {skipped[-1]}" if len(skipped) > 1 else skipped[0]
        warn(f"Left out line {span}, taken for titles, notes or units.")
    if header is None:
        options.say("Found no header, so the columns are numbered.")
    numeric = numeric_columns(records[body:], width)
    least_width = min(max(numeric, default=0) + 1, width)
    return Heading(
        unique_names(names), body, header is not None, least_width, len(numeric) == width
    )
