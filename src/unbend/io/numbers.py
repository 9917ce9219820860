"""Reads numbers as people type them, and never guesses what `1,234` means."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unbend.io.rows import Rows
from unbend.runtime.jit import Array

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "\\n",
    *"?.-\u2013\u2014",
)
_SAMPLE = 2000  # cells of a column that show how it spells its numbers
_CURRENCY = "$\u20ac\u00a3\u00a5\u20b9"
_REWRITES = (
    ("[\u2212\u2013]", "-"),
    (f"^([{_CURRENCY}]) *-$|^- *([{_CURRENCY}])$", r"\1\2 0"),  # accountants' zero
    (r"(\d)[.,]-+", r"\1"),  # and their whole sums
    ("(\\d)[ '\u2019](\\d{3})", r"\1\2"),  # thousands set apart
    ("(\\d)[ '\u2019](\\d{3})", r"\1\2"),  # the first pass takes every other gap
)
_AMOUNT = (
    f"^(?P<sign>[-+(]?) *(?P<currency>[{_CURRENCY}]?) *"
    r"(?P<number>[-+(]?[\d.,]+(?:[eE][-+]?\d+)?[-)]?)"
    r" ?(?P<unit>[^\d\s.,+)-][^\d\s)]{0,5})?(?P<end>\)?)$"
)
_MAGNITUDES = "k", "K", "M", "bn"  # these scale a number, so they are no units
_LOOKS_NUMERIC = re.compile(
    f"[-+(\u2212{_CURRENCY} ]*[.,]?\\d+([.,'\\s]\\d+)*[.,]?(e[-+]?\\d+)?[-)]?"
    f"(\\s?[%{_CURRENCY}]|\\s[^\\d\\s,;]{{1,6}})?|true|false|-?inf",
    re.IGNORECASE,
)


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number in any spelling. This only serves to find a table's shape."""
    return _LOOKS_NUMERIC.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not looks_numeric(cell)


def is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def as_numpy(column: Any) -> Array:
    return column.to_numpy(zero_copy_only=False)


def _fits(cells: Any, mark: str) -> Any:
    group = "," if mark == "." else "."
    whole = f"\\d+|[1-9]\\d{{0,2}}([{group}]\\d{{2,3}})*[{group}]\\d{{3}}"
    pattern = f"^[-+]?(({whole})([{mark}]\\d*)?|[{mark}]\\d+)(e[-+]?\\d+)?$"
    return pc.match_substring_regex(cells, pattern)


def _floats(cells: Any) -> Array | None:
    try:
        pc.cast(cells[:16], pa.float64())  # Arrow is slow to fail on a whole column of words
        return as_numpy(pc.cast(cells, pa.float64()))
    except pa.ArrowInvalid:
        return None


def filled(column: Any) -> Any:
    """Trim a column of text, and make its missing cells null."""
    cells = pc.utf8_trim_whitespace(column)
    missing = pc.is_in(pc.ascii_lower(cells), pa.array(MISSING, cells.type))
    return pc.if_else(missing, pa.scalar(None, cells.type), cells)


def _bare(cells: Any) -> tuple[Any, str]:
    """Take off the unit that most cells have, and return it. Cells in other units stay words."""
    cells = pc.utf8_normalize(cells, "NFKC")
    for pattern, replacement in _REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    sign, currency, number, suffix, end = pc.extract_regex(cells, _AMOUNT).flatten()
    nothing = pa.scalar("", cells.type)
    units, bare = (
        pc.binary_join_element_wise(*parts, nothing)
        for parts in ((currency, suffix), (sign, number, end))
    )
    bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^([\d.,]+)-$", r"-\1\2")
    counts = {
        one["values"]: one["counts"] for one in pc.value_counts(units.drop_null()).to_pylist()
    }
    unit = max(counts.keys() - _MAGNITUDES, key=lambda one: (counts[one], one), default="")
    # A zero needs no unit, and a sum of money often goes without.
    excused = pc.or_(pc.match_substring_regex(bare, r"^[0.,]+$"), unit in _CURRENCY)
    in_money = pc.and_(
        pc.is_in(units, pa.array(list(_CURRENCY), cells.type)), len(counts) == 2 and not unit
    )
    agrees = pc.or_(pc.or_(pc.equal(units, unit), in_money), pc.and_(pc.equal(units, ""), excused))
    word = pc.if_else(
        pc.is_in(units, pa.array([""], cells.type)), pa.scalar("?", cells.type), cells
    )
    return pc.ascii_lower(pc.if_else(agrees.fill_null(False), bare, word)), unit


@dataclass(frozen=True)
class Numbers:
    values: Array  # NaN where a cell is missing or is a word
    words: Array  # the rows whose cells are words


def _parse(column: Any, mark: str) -> Numbers:
    cells, no_words = filled(column), np.empty(0, np.int64)
    swapped = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    if (values := _floats(cells if mark == "." else swapped)) is not None:
        return Numbers(values, no_words)
    cells, unit = _bare(cells)
    for word, digit in ("true", "1"), ("false", "0"):
        cells = pc.if_else(pc.equal(cells, word), pa.scalar(digit, cells.type), cells)
    fits = _fits(cells, mark)
    cells = pc.replace_substring(cells, "," if mark == "." else ".", "")
    cells = pc.if_else(fits, pc.replace_substring(cells, ",", "."), pa.scalar(None, cells.type))
    words = np.flatnonzero(~as_numpy(fits.fill_null(True)))
    # A spreadsheet holds 45% as 0.45, and the same table must not differ by its format.
    return Numbers(as_numpy(pc.cast(cells, pa.float64())) / (100 if unit == "%" else 1), words)


def _spelling(column: Any) -> tuple[str | None, int | None]:
    """Return the decimal mark that a column shows, or else a row whose value depends on it."""
    step = len(column) // _SAMPLE + 1
    cells, _ = _bare(filled(column[::step]))
    point, comma = (as_numpy(_fits(cells, mark).fill_null(False)) for mark in ".,")
    if 2 * (point | comma).sum() <= len(cells) - cells.null_count:
        return None, None
    if point.sum() != comma.sum():
        return "." if point.sum() > comma.sum() else ",", None
    marked = point & as_numpy(pc.match_substring_regex(cells, "[.,]").fill_null(False))
    return None, int(marked.argmax()) * step if marked.any() else None


def _typed(column: Any) -> Numbers | None:
    kind, no_words = column.type, np.empty(0, np.int64)
    if kind == pa.float32():
        return Numbers(as_numpy(column), no_words)
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean
    if any(test(kind) for test in (*tests, pa.types.is_null)):
        return Numbers(as_numpy(pc.cast(column, pa.float64(), safe=False)), no_words)
    return None


class NumberReader:
    """Reads the blocks of one file, and remembers the decimal marks that they have shown."""

    def __init__(self, decimal: str | None) -> None:
        self._given = decimal
        self.marks: dict[str, str] = {}

    def read(self, rows: Rows, names: list[str]) -> dict[str, Numbers]:
        """Return those of the named columns that hold numbers or text."""
        texts = {name: rows.columns[name] for name in names if is_text(rows.columns[name])}
        plain = {name: _floats(column) for name, column in texts.items()}
        doubts = self._learn({name: texts[name] for name in texts if plain[name] is None})
        if doubts or "," in self.marks.values() or not rows.usual_decimal:
            doubts |= self._learn({name: texts[name] for name in texts if plain[name] is not None})
        shown, result = set(self.marks.values()), {}
        for name in names:
            if name not in texts:
                if (typed := _typed(rows.columns[name])) is not None:
                    result[name] = typed
                continue
            mark = self._given or self.marks.get(name) or (min(shown) if len(shown) == 1 else None)
            is_plain = plain[name] is not None
            if not mark and name in doubts and not (is_plain and rows.usual_decimal):
                raise ValueError(
                    f"{texts[name][doubts[name]].as_py()!r} at {rows.where(doubts[name], name)} "
                    "could have a decimal or a thousands mark. Give --decimal . or --decimal ,"
                )
            if mark != "," and (values := plain[name]) is not None:
                result[name] = Numbers(values, np.empty(0, np.int64))
            else:
                result[name] = _parse(texts[name], mark or ".")
        return result

    def _learn(self, columns: dict[str, Any]) -> dict[str, int]:
        doubts = {}
        for name in () if self._given else columns.keys() - self.marks.keys():
            mark, doubt = _spelling(columns[name])
            if mark:
                self.marks[name] = mark
            elif doubt is not None:
                doubts[name] = doubt
        return doubts
