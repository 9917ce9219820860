"""Opens any input, whole or as a stream of blocks."""

import csv
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from unbend.io.formats import arrays, arrow, h5ad, packed, tenx
from unbend.io.formats.delimited import read_delimited
from unbend.io.formats.json_lines import read_json_lines
from unbend.io.formats.vectors import with_vectors
from unbend.io.formats.workbook import is_workbook, read_workbook
from unbend.io.rows import Options, Rows, joined
from unbend.runtime.memory import check_fits

PIPE = "-"
_MATRICES = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mtx": arrays.read_mtx,
    ".h5ad": h5ad.read_h5ad,
    ".h5": tenx.read_h5,
}
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]|\x00{4}")
_HEAD_BYTES = 512
_TOO_LARGE = "Fit a sample, and stream the rest through `unbend transform`; or convert it to .npy."
_UNREADABLE = ValueError, EOFError, OSError, LookupError, csv.Error, pa.ArrowException


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Say which file a failure is about."""
    name = "standard input" if path == PIPE else path
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{name}: It is not text in the expected encoding. Save it as CSV UTF-8, or give "
            "--encoding: cp1252 for Excel's plain CSV, utf-16 for its Unicode text."
        ) from error
    except BrokenPipeError:
        raise
    except (*_UNREADABLE, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def _is_binary(head: bytes) -> bool:
    """Scraped text has stray control characters too, but is otherwise UTF-8."""
    is_odd = b"\0" in head or "\ufffd" in head.decode(errors="replace")[:-1]
    is_utf16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return is_odd and not is_utf16 and bool(_CONTROL.search(head))


def _table(file: Any, options: Options, stack: ExitStack) -> Iterator[Rows]:
    """Tell the kind of a table by its first bytes, so that a pipe works as a file does."""
    head = file.peek(_HEAD_BYTES)[:_HEAD_BYTES]
    if head.startswith(arrow.MARKS):
        return arrow.read_arrow([packed.seekable(file)])
    if is_workbook(file):
        return read_workbook(packed.seekable(file), options)
    if options.encoding == Options.encoding and _is_binary(head):
        raise ValueError(
            "It is a binary file of a kind that unbend does not read. Besides tables, it takes "
            f"files that end in {', '.join(_MATRICES)}."
        )
    text = stack.enter_context(io.TextIOWrapper(file, options.encoding))
    is_json = re.match(rb'(\xef\xbb\xbf)?[\s[]*\{\s*"', head)
    return read_json_lines(text) if is_json else read_delimited(text, options)


def _blocks(path: Path | None, options: Options, stream: bool, stack: ExitStack) -> Iterator[Rows]:
    """Without a path, read standard input."""
    if path is not None and path.is_dir():
        if parts := arrow.parts_in(path):
            return with_vectors(arrow.read_arrow(parts, path), options)
        rows = tenx.read_folder(path)
    else:
        raw = sys.stdin.buffer if path is None else stack.enter_context(path.open("rb"))
        file = packed.decompressed(raw)
        if path is None or (suffix := packed.suffix_of(path.name)) not in _MATRICES:
            if file.peek(4).startswith(packed.ZIP):
                file = packed.seekable(file)
                if not is_workbook(file):
                    return _blocks(*packed.unzipped(file, options, stack), stream, stack)
            return with_vectors(_table(file, options, stack), options)
        rows = _MATRICES[suffix](path if file is raw else packed.copied(file, stack), options)
    return rows.blocks() if stream else iter([rows.take(slice(None))])


def read_blocks(path: str, options: Options, stream: bool = True) -> Iterator[Rows]:
    """Yield at least one block. Tables other than sheets, npy and h5ad are never held whole."""
    with naming(path), ExitStack() as stack:
        blocks = _blocks(None if path == PIPE else Path(path), options, stream, stack)
        if (first := next(filter(len, blocks), None)) is None:
            raise ValueError("The file holds no rows of data.")
        yield first
        yield from blocks


def read(path: str, options: Options) -> Rows:
    if Path(path).is_file() and packed.suffix_of(path) not in (".npy", ".h5ad"):  # read in part
        check_fits(2 * Path(path).stat().st_size, f"Reading {path}", _TOO_LARGE)
    blocks: list[Rows] = []
    held = 0
    for block in read_blocks(path, options, stream=False):
        held += sum(getattr(part, "nbytes", 0) for part in (block.matrix, *block.columns.values()))
        check_fits(held * bool(blocks), f"Joining the rows of {path}", _TOO_LARGE)
        blocks.append(block)
    with naming(path):
        return joined(blocks)
