"""Turns the `device` parameter into an engine, or into an error that says what to do."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from unbend.engines.cpu import Engine
from unbend.runtime.extras import require
from unbend.runtime.threads import start_workers


@contextmanager
def start_engine(device: str, n_jobs: int | None) -> Iterator[Engine]:
    if not re.fullmatch(r"cpu|torch|mps|cuda(:\d+)?", str(device)):
        raise ValueError(
            "device must be 'cpu', 'cuda', 'cuda:N', 'mps', or 'torch' for PyTorch on the CPU, "
            f"but is {device!r}."
        )
    if device != "cpu":
        require("torch", "gpu", f"device={device!r}")
    with start_workers(n_jobs) as workers:
        if device == "cpu":
            yield Engine(workers)
        else:
            from unbend.engines.tensors import TensorEngine

            yield TensorEngine(workers, device)
