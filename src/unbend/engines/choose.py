"""Turns the `device` parameter into an engine, or into an error that says what to do."""

import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager

from unbend.engines.cpu import Engine
from unbend.runtime.threads import start_workers


@contextmanager
def start_engine(device: str, n_jobs: int | None) -> Iterator[Engine]:
    if not re.fullmatch(r"cpu|torch|mps|cuda(:\d+)?", str(device)):
        raise ValueError(
            "device must be 'cpu', 'cuda', 'cuda:N', 'mps', or 'torch' for PyTorch on the CPU, "
            f"but is {device!r}."
        )
    if device != "cpu" and importlib.util.find_spec("torch") is None:
        raise ImportError(
            f'device={device!r} needs PyTorch. Run `pip install ".[gpu]"` in unbend\'s clone, or '
            "choose device='cpu'."
        )
    with start_workers(n_jobs) as workers:
        if device == "cpu":
            yield Engine(workers)
        else:
            from unbend.engines.tensors import TensorEngine

            yield TensorEngine(workers, device)
