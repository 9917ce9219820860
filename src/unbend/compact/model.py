"""The compact model, and its file."""

import functools
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

import unbend
from unbend.compact.network import Network
from unbend.compact.rows import checked_rows
from unbend.compact.steps import FUNCTIONS, Step, run_steps
from unbend.runtime.archive import Archive, prefixed, write_archive
from unbend.runtime.arrays import Array
from unbend.runtime.drafts import replacing
from unbend.runtime.extras import require

_BLOCK_VALUES = 1 << 18
MOST_FEATURES = 1 << 24  # a block of rows is dense


@dataclass(frozen=True, eq=False, repr=False)
class CompactMap:
    """A small network that places rows as a fitted map does. `compact` makes it.

    It holds no training row. Loading and using it needs only NumPy.

    Parameters
    ----------
    n_features_in_ : int
    feature_names_in_ : list of str, or None
    categories_ : dict
        The levels of each column of categories, by the column's position.
    agreement_ : dict
        On training rows that the network never saw: the "median_offset" from their positions in
        the full model, in radii of the map; the share "within_a_tenth" of a radius; and "n_rows".
    steps, network
        From rows to features, and from those to positions.
    """

    n_features_in_: int
    feature_names_in_: list[str] | None
    categories_: dict[int, list[str]]
    agreement_: dict[str, float]
    steps: list[Step]
    network: Network

    def _placed(self, rows: Any, gaps: bool) -> tuple[Any, Any]:
        return self.network(run_steps(self.steps, rows), gaps)

    def _run(self, X: Any) -> list[Array]:
        names = {step.name for step in self.steps}
        size = max(
            1,
            _BLOCK_VALUES
            // max(
                self.n_features_in_, len(self.network.limits), 64 * self.network.positions.shape[1]
            ),
        )
        rules = {"gaps": "table" in names, "negatives": not {"shares", "root"} & names}
        blocks = checked_rows(
            X, self.n_features_in_, self.feature_names_in_, self.categories_, size, **rules
        )
        results = (self._placed(block, bool(np.isnan(block).any())) for block in blocks)
        with np.errstate(over="ignore", invalid="ignore"):
            points, scores = (np.concatenate(parts) for parts in zip(*results, strict=True))
        if len(lost := np.flatnonzero(~np.isfinite(points).all(axis=1))):
            raise ValueError(f"Row {lost[0]} of X is too large for the scale of the training rows.")
        return [points, scores]

    def transform(self, X: Any, return_novelty: bool = False) -> Any:
        """Place rows in the map. A row's float32 position does not depend on its batch.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        return_novelty : bool, default=False
            Return a pair: the positions, and the result of `novelty`.
        """
        points, scores = self._run(X)
        return (points.astype(np.float32), scores) if return_novelty else points.astype(np.float32)

    def novelty(self, X: Any) -> Array:
        """Score how far each row lies from the network's units.

        About 1% of new rows from the same source score above 1.

        Parameters
        ----------
        X : as in `transform`
        """
        return self._run(X)[1]

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX model, which takes float64 "rows" and gives "positions" and "novelty".

        A gap is NaN, and a category is its place in `categories_`, or -1.

        Parameters
        ----------
        path : str or path
        """
        require("onnx", "onnx", "to_onnx")
        from unbend.compact.onnx import exported

        gaps = any(step.name == "table" for step in self.steps)
        content = exported(
            functools.partial(self._placed, gaps=gaps),
            self.n_features_in_,
            self.network.positions.shape[1],
        )
        with replacing(path) as file:
            file.write(content)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `unbend.load` reads.

        Parameters
        ----------
        path : str or path
        """
        entries: dict[str, Any] = {
            "written_by": unbend.__version__,
            "estimator": "CompactMap",
            "n_features": self.n_features_in_,
            "feature_names": self.feature_names_in_,
            "categories": np.array(list(self.categories_), np.int64),
            **{f"levels.{at}": levels for at, levels in self.categories_.items()},
            "agreement": self.agreement_,
            "steps": [step.name for step in self.steps],
            **prefixed("network", self.network.entries()),
        }
        for at, step in enumerate(self.steps):
            entries |= {f"steps.{at}.{i}": array for i, array in enumerate(step.arrays)}
        write_archive(path, entries)


def compact_from(archive: Archive) -> CompactMap:
    n_features, steps = archive.value("n_features", int, 1, MOST_FEATURES), []
    for at, name in enumerate(archive.texts("steps")):
        part = archive.part(f"steps.{at}")
        arrays = tuple(part.value(number, np.ndarray) for number in "0123" if number in part)
        if name not in FUNCTIONS or not all(np.isfinite(array).all() for array in arrays):
            raise archive.damaged(f"step {at} is unknown or not finite")
        steps.append(Step(name, arrays))
    try:  # NumPy checks every shape and index, so two runs show whether the steps fit together
        _, width = run_steps(steps, np.zeros((1, n_features))).shape
        run_steps(steps, np.zeros((0, n_features)))
    except (ValueError, TypeError, IndexError) as error:
        raise archive.damaged(f"its steps do not fit together ({error})") from error
    categories = archive.array("categories", np.int64, (None,), 0, n_features - 1).tolist()
    return CompactMap(
        n_features,
        None if archive.value("feature_names", object) is None else archive.texts("feature_names"),
        {at: archive.texts(f"levels.{at}") for at in categories},
        archive.value("agreement", dict),
        steps,
        Network.read(archive.part("network"), width),
    )
