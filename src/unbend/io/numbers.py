"""Reads numbers as people type them, and never guesses what `1,234` means."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unbend.io.rows import Rows
from unbend.preprocessing.arrow import float_values, holds_numbers
from unbend.runtime.arrays import Array
from unbend.runtime.text import GAP_WORDS

MISSING = *GAP_WORDS, "none", *"?.-\u2013\u2014"
VECTOR = r"\[[-+\d\s.,e\[\]na]*\d[\s.]*\]+"  # as JSON or NumPy spells one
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
    f"(\\s?[%{_CURRENCY}]|\\s[^\\d\\s,;]{{1,6}})?|true|false|-?inf|{VECTOR}",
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
    words: Array  # the rows whose cells are neither numbers nor missing
    unit: str = ""  # that the cells were written with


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
    return Numbers(
        as_numpy(pc.cast(cells, pa.float64())) / (100 if unit == "%" else 1), words, unit
    )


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


class NumberReader:
    """Reads the blocks of one file, and remembers the decimal marks that they have shown.

    `usual` marks, those of a model's own file, hold for their columns unless this file refutes one.
    """

    def __init__(self, decimal: str | None, usual: dict[str, str] | None = None) -> None:
        self._given, self._usual = decimal, usual or {}
        self._shown: dict[str, str] = {}

    def _mark(self, name: str, shown: set[str]) -> str | None:
        own = self._given or self._shown.get(name) or self._usual.get(name)
        return own or (min(shown) if len(shown) == 1 else None)

    def marks_of(self, names: Iterable[str], numbers: dict[str, Numbers]) -> str:
        """Return the mark that each column was read with, or a space if it made no difference."""
        shown = set(self._shown.values())
        fractions = any((one.values[:_SAMPLE] % 1 > 0).any() for one in numbers.values())
        usual = "." if fractions and not shown else " "
        return "".join(self._mark(name, shown) or usual for name in names)

    def read(self, rows: Rows, names: list[str]) -> dict[str, Numbers]:
        """Return those of the named columns that hold numbers or text."""
        texts = {name: rows.columns[name] for name in names if is_text(rows.columns[name])}
        for name in texts.keys() & rows.stored.keys():
            texts[name] = pc.if_else(rows.stored[name].is_null(), texts[name], None)
        plain = {name: _floats(column) for name, column in texts.items()}
        doubts = self._learn({name: texts[name] for name in texts if plain[name] is None})
        commas_likely = rows.source.separator == ";"
        if doubts or commas_likely or "," in {*self._shown.values(), *self._usual.values()}:
            doubts |= self._learn({name: texts[name] for name in texts if plain[name] is not None})
        shown, no_words, result = set(self._shown.values()), np.empty(0, np.int64), {}
        for name in names:
            if name not in texts:
                if holds_numbers(rows.columns[name]):
                    result[name] = Numbers(float_values(rows.columns[name]), no_words)
                continue
            mark, values = self._mark(name, shown), plain[name]
            if not mark and name in doubts and (values is None or commas_likely):
                raise ValueError(
                    f"{texts[name][doubts[name]].as_py()!r} at {rows.where(doubts[name], name)} "
                    "could have a decimal or a thousands mark. Give --decimal . or --decimal ,"
                )
            if mark == "," or values is None:
                result[name] = _parse(texts[name], mark or ".")
            else:
                result[name] = Numbers(values, no_words)
            if name in rows.stored:
                stored, typed = float_values(rows.stored[name]), result[name]
                result[name] = Numbers(
                    np.where(np.isnan(stored), typed.values, stored), typed.words
                )
        return result

    def _learn(self, columns: dict[str, Any]) -> dict[str, int]:
        doubts = {}
        for name in () if self._given else columns.keys() - self._shown.keys():
            mark, doubt = _spelling(columns[name])
            if mark:
                self._shown[name] = mark
                self._usual = self._usual if self._usual.get(name, mark) == mark else {}
            elif doubt is not None:
                doubts[name] = doubt
        return doubts
