"""Reads CSV and its kin, a block at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from unbend.io.formats.body import data_rows
from unbend.io.formats.heading import HEAD_ROWS, Heading, Record, find_heading, usual_width
from unbend.io.numbers import is_word, looks_numeric
from unbend.io.rows import Options, Rows
from unbend.preprocessing.source import Source

_SEPARATORS = "\t;|, "  # the first of those that explain a file equally well is taken
_BLOCK_CHARACTERS = 1 << 24
_HEAD_CHARACTERS = 1 << 18  # of a very wide table, a few lines show enough
_LEAST_HEAD_ROWS = 12


def _reader(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    trimmed = (line.rstrip(" \n") + "\n" for line in lines)
    return csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)


def _trimmed(records: Iterable[Record]) -> list[Record]:
    return [[cell.strip() for cell in record] for record in records]


def _head(file: TextIO) -> list[str]:
    lines, size = [], 0
    for line in islice(file, HEAD_ROWS):
        lines.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS and len(lines) >= _LEAST_HEAD_ROWS:
            break
    return lines


def _spaces_separate(lines: list[str]) -> bool:
    """Spaces also occur within cells, so they count only where nothing else could separate."""
    alike = [line for line in lines if line.count(",") == lines[-1].count(",") > 0]
    return not re.search(r"[\t;|]|\D,|,\D", "".join([lines[-1], *alike[:1]]))


def _separator(lines: list[str]) -> str:
    """Choose the separator under which rows of one width hold the most digits as whole cells.

    Splitting `1,5;2,5` at its commas would leave some of them in `5;2`.
    """

    def merit(separator: str) -> tuple[int, int]:
        records = _trimmed(_reader(lines, separator, strict=False))
        width = usual_width(records)
        rows = [record for record in records if len(record) == width > 1]
        numbers = "".join(cell for record in rows for cell in record if looks_numeric(cell))
        if separator == " " and not _spaces_separate(lines):
            return 0, 0
        return sum(map(str.isdigit, numbers)), len(rows)

    best = max(_SEPARATORS, key=merit)
    if best == "," and is_word(title := lines[0].strip()) and "," not in title:
        below = [line.strip() for line in lines[1:] if line.strip()]
        if below and all(looks_numeric(line) and line.count(",") <= 1 for line in below):
            if not all("," in line for line in below):
                return ";"
            raise ValueError(
                "The file could be one column with decimal commas, or two columns below a title. "
                "Give --separator ';' for the first or --separator , for the second."
            )
    return best


def _regular(text: str, count: int, separator: str, names: list[str]) -> list[Any] | None:
    """Split a block with Arrow, which is many times faster, if each line is one full record."""
    if text.startswith("\n") or "\n\n" in text:  # Arrow would take it for a row of empty cells
        return None
    if f'{separator} "' in text or ('"' in text and text.count('"') % 2):
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_CHARACTERS // 4),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    return [column.combine_chunks() for column in table] if len(table) == count else None


def _irregular(reader: Any, count: int, first_line: int, heading: Heading) -> tuple[list[Any], Any]:
    """Read records until `count` lines are used. Return their columns and their lines."""
    records, numbers, width = [], [], len(heading.names)
    while reader.line_num < count:
        line = first_line + reader.line_num
        try:
            record = next(reader)
        except csv.Error as error:
            raise ValueError(f"Line {line} has a quotation mark out of place: {error}.") from error
        first = record[0].strip() if record else ""
        if not record:
            continue
        if len(record) != width and (
            first.startswith(("# ", "```")) or (len(record) == 1 and first[:1] == "#")
        ):
            continue
        is_note = len(record) == 1 and is_word(first)
        if (len(record) >= heading.least_width or is_note) and not "".join(record[width:]).strip():
            records.append((record + [""] * width)[:width] if len(record) != width else record)
            numbers.append(line)
        elif "".join(record).strip():
            raise ValueError(
                f"Line {line} has {len(record)} cell(s), but the other rows have {width}. "
                f"It begins with {record[0][:40]!r}. Mend or remove it, or give --separator."
            )
    cells = zip(*records, strict=True) if records else [()] * width
    return [pa.array(column, pa.large_string()) for column in cells], np.array(numbers, int)


def _blocks(text: str, file: TextIO, line: int, separator: str, heading: Heading) -> Iterator[Rows]:
    names, source = heading.names, Source(has_header=heading.has_header, separator=separator)
    while text := text + file.read(_BLOCK_CHARACTERS) + file.readline():
        count = text.count("\n") + (not text.endswith("\n"))
        numbers: Any = np.arange(line, line + count)
        if separator == " " or (columns := _regular(text, count, separator, names)) is None:
            reader = _reader(chain(io.StringIO(text), file), separator)
            columns, numbers = _irregular(reader, count, line, heading)
            count = reader.line_num
        yield Rows(dict(zip(names, columns, strict=True)), numbers, source=source, place="line")
        text, line = "", line + count


def read_delimited(file: TextIO, options: Options) -> Iterator[Rows]:
    csv.field_size_limit(_BLOCK_CHARACTERS)
    lines, separator = _head(file), options.separator
    if "\0" in "".join(lines[:1]):
        raise UnicodeError("it holds NUL bytes")
    if lines and (hint := lines[0].strip('"\n')).lower().startswith("sep=") and len(hint) > 4:
        lines[0], separator = "\n", separator or hint[4]
    if not any(map(str.strip, lines[options.skip_rows :])):
        raise ValueError("The file holds no rows.")
    separator = separator or _separator(lines[options.skip_rows :])
    reader = _reader(lines, separator, strict=False)
    records, ends = zip(*((record, reader.line_num) for record in reader), strict=True)
    heading = find_heading(_trimmed(records), options)
    used = ends[heading.body - 1] if heading.body else 0
    blocks = _blocks("".join(lines[used:]), file, used + 1, separator, heading)
    return data_rows(blocks, heading)
