"""Times the stages of a fit, and shows them as progress bars on request."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], object]


def no_progress(steps: int) -> None:
    pass


class Progress:
    def __init__(self, verbose: bool) -> None:
        self.seconds: dict[str, float] = {}
        self._verbose = verbose

    @contextmanager
    def stage(self, name: str, steps: int = 1) -> Iterator[Advance]:
        """Time a stage. It may report steps as it finishes them."""
        began = time.perf_counter()
        if self._verbose:
            from tqdm import tqdm

            style = "{desc:>10} {percentage:3.0f}% |{bar:30}| {n}/{total} in {elapsed_s:.2f} s"
            with tqdm(desc=name, total=max(steps, 1), bar_format=style) as bar:
                yield bar.update
                bar.update(bar.total - bar.n)
        else:
            yield no_progress
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - began
