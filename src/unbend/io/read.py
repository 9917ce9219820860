"""Opens any input, whole or as a stream of blocks."""

import csv
import gzip
import io
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from unbend.io import arrays, single_cell
from unbend.io.delimited import read_delimited
from unbend.io.rows import Options, Rows, joined
from unbend.runtime.memory import check_fits

PIPE = "-"
_MATRICES = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mtx": arrays.read_mtx,
    ".h5ad": single_cell.read_h5ad,
}
_GROWTH = 2  # a file that is read whole takes at least this many times its size
_GZIP, _WORKBOOKS = b"\x1f\x8b", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNREADABLE = ValueError, EOFError, OSError, LookupError, csv.Error, zipfile.BadZipFile, zlib.error


def suffix_of(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Say which file a failure is about."""
    name = "standard input" if path == PIPE else path
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{name}: It is not text in the expected encoding. Save it as CSV UTF-8, or give "
            "--encoding: cp1252 for Excel's plain CSV, utf-16 for its Unicode text. Other inputs "
            f"must end in .xlsx, .parquet, {', '.join(_MATRICES)}."
        ) from error
    except BrokenPipeError:
        raise
    except (*_UNREADABLE, pa.ArrowException) as error:
        raise ValueError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def _table(path: str, options: Options) -> Iterator[Rows]:
    if suffix_of(path) in (".parquet", ".pq"):
        from unbend.io.parquet import read_parquet

        yield from read_parquet(Path(path), options)
        return
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == PIPE else stack.enter_context(open(path, "rb"))
        if file.peek(2).startswith(_GZIP):
            file = gzip.GzipFile(fileobj=file)
        if file.peek(4).startswith(_WORKBOOKS):
            from unbend.io.workbook import read_workbook

            yield from read_workbook(io.BytesIO(file.read()), options)
        else:
            yield from read_delimited(
                stack.enter_context(io.TextIOWrapper(file, options.encoding)), options
            )


def _parts(path: str, options: Options, stream: bool) -> Iterator[Rows]:
    with naming(path):
        if path != PIPE:
            Path(path).stat()
        reader = single_cell.read_10x if Path(path).is_dir() else _MATRICES.get(suffix_of(path))
        if reader is None:
            blocks = _table(path, options)
        else:
            rows = reader(Path(path), options)
            blocks = rows.blocks() if stream else iter([rows.take(slice(None))])
        if (first := next(filter(len, blocks), None)) is None:
            raise ValueError("The file holds no rows of data.")
        yield first
        yield from blocks


def read_blocks(path: str, options: Options) -> Iterator[Rows]:
    """Yield at least one block. Text, Parquet, npy and h5ad files are never held whole."""
    return _parts(path, options, stream=True)


def read(path: str, options: Options) -> Rows:
    if Path(path).is_file() and suffix_of(path) not in (
        ".npy",
        ".h5ad",
    ):  # which are mapped or sliced
        advice = (
            "Fit a sample, and stream the rest through `unbend transform`; or convert it to .npy."
        )
        check_fits(_GROWTH * Path(path).stat().st_size, f"Reading {path}", advice)
    return joined(list(_parts(path, options, stream=False)))
