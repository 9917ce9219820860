"""Unpacks compressed files and zip archives."""

import io
import lzma
import re
import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from os.path import commonpath
from pathlib import Path
from typing import Any

import pyarrow as pa

from unbend.io.rows import Options, chosen_part

ZIP = b"PK\x03\x04"
_CODECS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d1AY&SY", "zstd": rb"\x28\xb5\x2f\xfd"}
_XZ = b"\xfd7zXZ\x00"
_ASIDE = re.compile(r"(?i)(^|/)(\.|__MACOSX|readme|licen[cs]e)|\.(md|pdf|docx?|html?)$|/$")


def suffix_of(path: str) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz|zstd?)$", "", path.lower())).suffix


def decompressed(file: Any) -> Any:
    head = file.peek(10)
    for codec, mark in _CODECS.items():
        if re.match(mark, head):
            return io.BufferedReader(pa.CompressedInputStream(file, codec))
    return io.BufferedReader(lzma.LZMAFile(file)) if head.startswith(_XZ) else file


def seekable(file: Any) -> Any:
    return file if file.seekable() else io.BufferedReader(io.BytesIO(file.read()))


def _scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))


def copied(file: Any, stack: ExitStack) -> Path:
    """Put a stream on disk until the stack closes, for a reader that needs a path."""
    with (path := _scratch(stack) / "unpacked").open("wb") as copy:
        shutil.copyfileobj(file, copy)
    return path


def unzipped(file: Any, options: Options, stack: ExitStack) -> tuple[Path, Options]:
    """Extract the one data file of an archive, or its 10x or Parquet folder."""
    with zipfile.ZipFile(file) as archive:
        names = [n for n in archive.namelist() if not _ASIDE.search(n) and suffix_of(n) != ".zip"]
        if not names:
            raise ValueError("The archive holds no data file.")
        suffixes = set(map(suffix_of, names)) - {""}
        if options.part in names:
            names, options = [options.part], replace(options, part=None)
        elif len(names) > 1 and suffixes not in ({".mtx", ".tsv"}, {".parquet"}):
            names = [chosen_part("file", names, names, options)]
        folder, size = _scratch(stack), sum(archive.getinfo(name).file_size for name in names)
        if size > shutil.disk_usage(folder).free:
            raise ValueError(
                f"It unpacks to {size / 1e9:,.1f} GB, more than {folder.parent} holds."
            )
        try:
            paths = [archive.extract(name, folder) for name in names]
        except RuntimeError as error:  # it has a password, or a rare kind of compression
            raise ValueError(f"{error}. Unpack it first.") from error
    if suffix_of(paths[0]) == "" and zipfile.is_zipfile(paths[0]):
        raise ValueError("The archive holds another archive. Unpack it first.")
    return Path(commonpath(paths)), options
