"""The promise of the approximate search, and the loop that keeps it."""

from collections.abc import Iterable

from unbend.runtime.arrays import Array

RECALL = 0.95  # the promise, over all rows
_STANDARD_ERRORS = 3  # by which the sample's recall must clear the promise
TIE = 1 + 1e-5  # distances this close are equal but for rounding


def shortfall(hits: Array) -> float:
    """Return how far below the promise the recall may be, given which of a sample's were found."""
    recalls = hits.mean(axis=1)
    return RECALL - recalls.mean() + _STANDARD_ERRORS * recalls.std() / len(recalls) ** 0.5


def first_good_enough[Result](attempts: Iterable[tuple[float, Result]]) -> Result:
    """Take a search's attempts, each with its shortfall. If none will do, return the last."""
    for missing, result in attempts:  # noqa: B007
        if missing <= 0:
            break
    return result
