"""Reading each kind of file at two sizes, and preparing counts beside scanpy."""

import json
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from scipy.linalg import subspace_angles

from benchmarks.data import Setup
from benchmarks.harness import heading, isolated, row, timed
from unbend.io.features import Choice, select
from unbend.io.read import read
from unbend.io.rows import Options, silence
from unbend.preprocessing import CountsPCA

_ROWS, _COLUMNS, _GENES, _REPEATS = (20_000, 200_000), 50, 20_000, 3


def _compressed(frame: pd.DataFrame, path: Path) -> None:
    with pa.output_stream(path) as file:
        file.write(frame.to_csv(index=False).encode())


def _zipped(frame: pd.DataFrame, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("table.csv", frame.to_csv(index=False))


def _parts(frame: pd.DataFrame, path: Path) -> None:
    path.mkdir()
    for lo in range(0, len(frame), 5000):
        frame[lo : lo + 5000].to_parquet(path / f"part-{lo}.parquet", index=False)


def _vectors(frame: pd.DataFrame, spell: Callable = list) -> pd.DataFrame:
    return pd.DataFrame({"text": "a", "vector": map(spell, frame.to_numpy().tolist())})


def _cell_ranger(frame: pd.DataFrame, path: Path) -> None:
    import h5py

    n = len(frame) // 5
    counts = sp.random_array((n, _GENES), density=0.05, format="csr", dtype="f4", rng=0).ceil()
    with h5py.File(path, "w") as file:
        for part in "data", "indices", "indptr":
            values = getattr(counts, part).astype("i4")
            file.create_dataset(f"matrix/{part}", data=values, compression=1, shuffle=True)
        file["matrix/shape"] = _GENES, n
        file["matrix/barcodes"], file["matrix/features/name"] = (
            np.arange(count).astype("S") for count in counts.shape
        )


_LINES = {"orient": "records", "lines": True}
_WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "table.csv": _compressed,
    "table.csv.bz2": _compressed,
    "table.csv.zst": _compressed,
    "table.zip": _zipped,
    "table.feather": pd.DataFrame.to_feather,
    "table.jsonl": lambda frame, path: frame.to_json(path, **_LINES),
    "parquet-parts": _parts,
    "vectors.jsonl": lambda frame, path: _vectors(frame).to_json(path, **_LINES),
    "vectors.csv": lambda frame, path: _vectors(frame, json.dumps).to_csv(path, index=False),
    "vectors.feather": lambda frame, path: _vectors(frame).to_feather(path),
    "cells.h5": _cell_ranger,
}


def _features(path: Path) -> object:
    options = Options(say=silence)
    return select(read(str(path), options), Choice(), options).matrix


def _reading(name: str) -> list[float]:
    seconds = []
    for n in _ROWS:
        values = np.random.default_rng(0).normal(size=(n, _COLUMNS)).round(5)
        with tempfile.TemporaryDirectory() as folder:
            _WRITERS[name](pd.DataFrame(values).add_prefix("x"), Path(folder) / name)
            seconds.append(timed(_features, Path(folder) / name, repeats=_REPEATS)[0])
    return seconds


def _counts(folder: Path) -> list[str]:
    import scanpy as sc

    counts = sp.csr_matrix(read(str(folder), Options()).matrix, dtype="f4")

    def scanpy() -> sc.AnnData:
        adata = sc.AnnData(counts.copy())
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.filter_genes(adata, min_cells=3)
        sc.pp.log1p(adata)
        sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
        sc.pp.scale(adata, max_value=10)
        sc.pp.pca(adata, 50)
        return adata

    theirs, adata = timed(scanpy, repeats=7)
    ours = timed((transformer := CountsPCA()).fit_transform, counts, repeats=7)[0]
    shared = np.intersect1d(transformer.genes_, adata.var_names.astype(int))
    angle = subspace_angles(transformer.components_.T, adata.varm["PCs"]).max()
    genes = f"{len(shared):,} of {adata.n_vars:,}"
    return [f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}", genes, f"{angle:.0e}"]


def run(setup: Setup) -> None:
    heading("From a file to its features, in seconds", "file", "usual", "ten times that", "ratio")
    for name in _WRITERS:
        small, large = isolated(_reading, name)
        row([name, f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}"])
    columns = "unbend, s", "scanpy, s", "ratio", "the same genes", "widest angle, radians"
    heading("Preparing the pbmc3k counts", *columns)
    row(isolated(_counts, setup.folder / "pbmc3k"))
