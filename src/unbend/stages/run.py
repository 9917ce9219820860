"""What the stages of one call share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.backends.choose import start_backend
from unbend.backends.protocol import Backend
from unbend.runtime.progress import Progress
from unbend.runtime.seeds import generator
from unbend.runtime.threads import Workers


@dataclass(frozen=True)
class Run:
    """The threads or the device, the random numbers and the clock of one call.

    Parameters
    ----------
    backend, rng, progress, device
        As `start_run` makes them.
    """

    backend: Backend
    rng: np.random.Generator
    progress: Progress
    device: str

    @property
    def workers(self) -> Workers:
        return self.backend.workers


@contextmanager
def start_run(
    random_state: Any = 0, n_jobs: int | None = -1, device: str = "cpu", verbose: bool = False
) -> Iterator[Run]:
    """Provide a `Run` for the length of a `with` block.

    Parameters
    ----------
    random_state, n_jobs, device, verbose
        As in `unbend.UMAP`.
    """
    with start_backend(device, n_jobs) as backend:
        yield Run(backend, generator(random_state), Progress(verbose), device)
