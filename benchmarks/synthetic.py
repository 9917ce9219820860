"""UMAP beside its peer, on data that needs no download."""

from benchmarks.data import DataSet, Setup
from benchmarks.fit import table
from benchmarks.grid import Cell

_CELLS = {cell.name(): cell for cell in (Cell(rows=70_000), Cell(rows=20_000, columns=512))}


def _load(name: str) -> DataSet:
    return DataSet(_CELLS[name].data()[: _CELLS[name].rows])


def run(setup: Setup) -> None:
    table("Synthetic data", _load, list(_CELLS), setup.tools, setup.seeds)
