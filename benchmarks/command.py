"""What the command line adds to a script that imports unbend and fits."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import Setup
from benchmarks.grid import Cell
from benchmarks.harness import at_its_fastest, heading, row, timed

_SCRIPT = "import sys, numpy, unbend; unbend.UMAP().fit(numpy.load(sys.argv[1]))"
_PEER_SCRIPT = """
import sys, pandas, umap
points = umap.UMAP(compatibility_layout=False).fit_transform(pandas.read_csv(sys.argv[1]))
pandas.DataFrame(points).to_csv(sys.argv[2])
"""
_READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet, "npy": np.load}
_REPEATS = 3


def _seconds(*words: object) -> float:
    def call() -> None:
        subprocess.run([sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)

    call()
    return timed(call, repeats=_REPEATS)[0]


def _script_seconds(tool: str, source: Path, target: Path) -> list[float]:
    return [_seconds("-W", "ignore", "-c", _PEER_SCRIPT, source, target)]


def _against_the_peer() -> None:
    heading("From CSV to CSV, as whole processes", "data", "unbend, s", "peer, s", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "X.csv", Path(folder) / "map.csv"
        for cell in Cell(rows=100), Cell():
            pd.DataFrame(cell.data()[: cell.rows]).add_prefix("x").to_csv(source, index=False)
            ours = _seconds("-m", "unbend", "embed", source, "-o", target)
            peer = at_its_fastest(_script_seconds, "peer", source, target)[0]
            row([cell.name(), f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}"])


def run(setup: Setup) -> None:
    _against_the_peer()
    heading(
        "The command line on Fashion-50, in seconds",
        "command",
        "whole process",
        "beyond the script",
        "plain read",
    )
    X = setup.load("fashion-50").X
    with tempfile.TemporaryDirectory() as folder:
        frame, stem = pd.DataFrame(X).add_prefix("x"), Path(folder) / "X"
        frame.to_csv(f"{stem}.csv", index=False)
        frame.to_parquet(f"{stem}.parquet")
        np.save(f"{stem}.npy", X)
        row(["`unbend --help`", f"{_seconds('-m', 'unbend', '--help'):.2f}", None, None])
        script = _seconds("-c", _SCRIPT, f"{stem}.npy")
        row(["a script that imports and fits", f"{script:.2f}", None, None])
        for ending, reader in _READERS.items():
            whole = _seconds("-m", "unbend", "embed", f"{stem}.{ending}", "-o", f"{folder}/map.csv")
            plain = timed(reader, f"{stem}.{ending}", repeats=_REPEATS)[0]
            row(
                [
                    f"`unbend embed X.{ending}`",
                    *(f"{s:.2f}" for s in (whole, whole - script, plain)),
                ]
            )
