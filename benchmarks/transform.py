"""Placing new rows in a UMAP, and the size of the saved model."""

import pickle
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import tools
from benchmarks.data import DataSet, Setup
from benchmarks.harness import at_its_fastest, heading, row, timed

_NAMES = ["fashion-50", "fashion-mnist", "sentences"]
_HELD_OUT = 7  # one row in this many: Fashion-MNIST's own test set, which comes last
_SINGLE_ROWS = 50


def _file_size(model: Any) -> int:
    if not hasattr(model, "save"):
        return len(pickle.dumps(model))
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.unbend")
        return path.stat().st_size


def _measure(tool: str, data: DataSet, order: np.ndarray, seeds: int) -> list[float]:
    old, new = np.split(order, [len(order) - len(order) // _HELD_OUT])
    training, batch, runs = data.X[old], data.X[new], []
    for seed in range(seeds):
        model = tools.make(tool, seed, metric=data.metric).fit(training)
        model.transform(batch)  # compiles, and builds what the tool builds on first use
        seconds, placed = timed(model.transform, batch)
        single = np.median([timed(model.transform, one[None])[0] for one in batch[:_SINGLE_ROWS]])
        vote = KNeighborsClassifier(15).fit(model.embedding_, data.labels[old])
        runs.append((seconds, single, vote.score(placed, data.labels[new])))
    seconds, single, _ = np.median(runs, axis=0)
    return [seconds, single, np.mean(runs, axis=0)[2], _file_size(model) / training.nbytes]


def run(setup: Setup) -> None:
    heading("Transform", "data", "tool", "batch seconds", "one row, ms", "accuracy", "file / input")
    for name in (name for name in _NAMES if name in setup.sets):
        data = setup.load(name)
        order = np.arange(len(data.X))
        if not name.startswith("fashion"):
            np.random.default_rng(0).shuffle(order)
        # umap-learn's default pipeline is the quicker with one row; manifolds-rs has no transform.
        for tool in (t for t in setup.tools if t in tools.NAMES[: 3 if name == _NAMES[0] else 2]):
            batch, single, accuracy, size = at_its_fastest(_measure, tool, data, order, setup.seeds)
            row(
                [
                    name,
                    tool,
                    f"{batch:.3f}",
                    f"{1e3 * single:.2f}",
                    f"{accuracy:.4f}",
                    f"{size:.2f}",
                ]
            )
