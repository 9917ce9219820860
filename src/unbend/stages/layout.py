"""The last stage: rows move, epoch by epoch, under the terms of an objective."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from unbend.graph.edges import Graph
from unbend.layout.adam import Optimizer, schedule_of
from unbend.layout.curve import Curve
from unbend.layout.sgd import SampledEdges
from unbend.layout.terms import Objective, Term
from unbend.runtime.arrays import Array
from unbend.runtime.progress import Advance, no_progress
from unbend.runtime.seeds import new_key
from unbend.stages.run import Run

Callback = Callable[[int, Array], object]


class Layout:
    """A state that can be run to any epoch, looked at, and run on, with the same bits.

    Parameters
    ----------
    graph : Graph
    start : array of shape (len(graph), n_components)
    terms : list
        One `Pull`, at most one `Push` and one `Anchor`, and any number of other terms.
    run : Run
    n_epochs : int, default=200
        The steps shrink towards the last of them.
    learning_rate : float, default=1.0
    optimizer : {"adam", "sgd"}, default="adam"
        "sgd" takes only a `Pull` and a `Push`, with the same `umap_curve`.
    key : int, optional
        Chooses the repelling rows. By default it is drawn from `run`.

    Attributes
    ----------
    epoch : int
        How many epochs have been run.
    """

    def __init__(
        self,
        graph: Graph,
        start: Any,
        terms: Iterable[Term],
        run: Run,
        n_epochs: int = 200,
        learning_rate: float = 1.0,
        optimizer: str = "adam",
        key: Any = None,
    ) -> None:
        objective, key = Objective(terms), new_key(run.rng) if key is None else np.uint64(key)
        start, self.epoch, self.n_epochs = np.ascontiguousarray(start, np.float32), 0, n_epochs
        if start.ndim != 2 or len(start) != len(graph) or not np.isfinite(start).all():
            raise ValueError(f"The start must hold finite positions of {len(graph)} indexed rows.")
        if (homes := objective.homes(start)).shape != start.shape or not np.isfinite(homes).all():
            raise ValueError(f"The anchor needs finite homes of the start's shape, {start.shape}.")
        if len(objective.holds()) not in (1, len(graph)):
            raise ValueError(
                f"The anchor needs one strength, or one for each of {len(graph)} rows."
            )
        self._is_midway = False
        self._optimizer: Optimizer
        if optimizer == "adam":
            schedule = schedule_of(
                objective, n_epochs, learning_rate, len(graph), key, placing=False
            )
            self._optimizer = run.backend.adam(graph, start, objective, schedule)
        elif (
            optimizer != "sgd"
            or objective.anchor
            or objective.adjustments
            or objective.pull.strength != 1
        ):
            raise ValueError("optimizer must be 'adam', or 'sgd' for a plain Pull and a Push.")
        elif (
            objective.pull.curve != objective.push.curve or type(objective.pull.curve) is not Curve
        ):
            raise ValueError("optimizer='sgd' needs one umap_curve for the Pull and the Push.")
        else:
            self._optimizer = SampledEdges(graph, start, objective, n_epochs, learning_rate, key)

    @property
    def positions(self) -> Array:
        """A copy of the indexed rows' present positions."""
        return self._optimizer.points()

    def advance(
        self,
        run: Run,
        until: int | None = None,
        callback: Callback | None = None,
        callback_epochs: int | Collection[int] = 10,
        report: Advance = no_progress,
    ) -> Array:
        """Run further epochs, and return the positions.

        Parameters
        ----------
        run : Run
            It need not be the one that began the layout.
        until : int, optional
            The count of epochs at which to pause. By default the layout is finished.
        callback : callable, optional
            It is called with the count of epochs so far and the positions.
        callback_epochs : int or list of int, default=10
            Call it after every so many epochs, or after those that are listed.
        report : callable, optional
            It is called with the count of epochs since its last call, as a progress bar wants.
        """
        if not isinstance(chosen := callback_epochs, Collection):
            chosen = range(0, self.n_epochs + 1, chosen)
        end = min(self.n_epochs, self.n_epochs if until is None else until)
        ahead = range(self.epoch + 1, end + 1)
        for stop in (at for at in ahead if at == end or (callback is not None and at in chosen)):
            if self._is_midway:
                raise RuntimeError(
                    "The layout was interrupted between two pauses. Begin a new one."
                )
            self._is_midway = True
            self._optimizer.run(range(self.epoch, stop), run.workers, report)
            self.epoch, self._is_midway = stop, False
            if callback is not None and stop in chosen:
                callback(stop, self.positions)
        return self.positions
