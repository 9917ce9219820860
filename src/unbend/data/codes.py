"""Hamming only asks whether two values are equal, so each gets a float32 that no other has."""

import numpy as np

from unbend.runtime.arrays import Array
from unbend.runtime.seeds import mix

# A whole number below this stands for itself. Other values are numbered by the floats above it.
_WHOLE = 2**24
_FIRST_BITS = np.float32(_WHOLE).view(np.int32)
_MOST_CODES = 26 << 23  # the floats from there up to 2**50, the largest that a row may hold


def _needs_code(values: Array) -> Array:
    if values.dtype.kind != "f":
        values = values.astype(np.float32)
    wanted = (np.abs(values) >= np.float32(_WHOLE)) | (values != np.rint(values))
    return wanted & np.isfinite(values)  # the rest is left for the input checks to report


def _as_words(values: Array) -> Array:
    """Return 64 bits that are the same for equal numbers of any dtype."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    values = values.astype(np.float64)
    whole = (values == np.rint(values)) & (np.abs(values) < 2.0**63)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64))


def code_table(values: Array) -> Array:
    """Return, in ascending order, the words of the values that cannot stand for themselves."""
    table = np.unique(_as_words(values[_needs_code(values)]))
    if len(table) > _MOST_CODES:
        raise ValueError(f"hamming compares codes, but X has {len(table):,} different values.")
    return table


def encoded(values: Array, table: Array) -> Array:
    """A value outside the table gets a negative hash, which equals no training row's value."""
    coded = _needs_code(values)
    floats, words = np.where(coded, 0, values).astype(np.float32), _as_words(values[coded])
    slots = np.searchsorted(table, words)
    known = slots < len(table)
    known[known] = table[slots[known]] == words[known]
    slots[~known] = mix(0, words[~known].view(np.uint64)) % np.uint64(_MOST_CODES)
    codes = (slots + _FIRST_BITS).astype(np.int32).view(np.float32)
    floats[coded] = np.where(known, codes, -codes)
    return floats
