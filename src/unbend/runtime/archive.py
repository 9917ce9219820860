"""The container of a model file: named values and plain arrays in a zip, behind a digest."""

import copy
import hashlib
import json
import math
import os
import sys
import zipfile
from typing import Any, BinaryIO

import numpy as np

from unbend.runtime.arrays import Array, aligned
from unbend.runtime.drafts import replacing

FORMAT, VERSION = "unbend-model", 5
_READ_BYTES = 1 << 20  # at a time, so that no array is held twice
_FINITE = sys.float_info.max
_MANIFEST, _DIGEST = "model.json", "sha256.txt"
# What the standard readers raise on bytes that are not what they claim to be.
_UNREADABLE = (zipfile.BadZipFile, EOFError, KeyError, OSError, RuntimeError, ValueError)


class ModelFileError(ValueError):
    """A file is not a model, is damaged, or comes from a newer release."""


def _digest(manifest: bytes, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(manifest)
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype.str} {list(arrays[name].shape)}".encode())
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write_archive(path: str | os.PathLike[str], entries: dict[str, Any]) -> None:
    """Write arrays as `.npy` members, and everything else into the manifest."""
    arrays = {
        name: np.ascontiguousarray(value)
        for name, value in entries.items()
        if isinstance(value, np.ndarray)
    }
    values = {name: value for name, value in entries.items() if name not in arrays}
    manifest = json.dumps(
        {"format": FORMAT, "version": VERSION, **values}, indent=1, default=lambda x: x.item()
    ).encode()
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
        archive.writestr(zipfile.ZipInfo(_DIGEST), _digest(manifest, arrays))


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Read a member into aligned memory, trusting its header only as far as its size agrees."""
    with archive.open(name) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if dtype.kind not in "iuf":
            raise ValueError(f"{name} does not hold plain numbers")
        size = archive.getinfo(name).file_size - stream.tell()
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != size:
            raise ValueError(f"{name} does not have the size of its shape")
        array = aligned(shape, dtype)
        raw = array.reshape(-1).view(np.uint8)
        for lo in range(0, size, _READ_BYTES):
            raw[lo : lo + _READ_BYTES] = np.frombuffer(stream.read(_READ_BYTES), np.uint8)
    return array


class Archive:
    """A model file's entries. Each getter checks what it hands out."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        with open(path, "rb") as file:
            starts_as_ours = _MANIFEST.encode() in file.read(64)
            try:
                self._entries = self._read(file)
            except ModelFileError:
                raise
            except _UNREADABLE as error:
                if starts_as_ours:
                    raise self.damaged(f"it is cut short or altered ({error})") from error
                raise ModelFileError(f"{path} is not an unbend model file.") from error

    def _read(self, file: BinaryIO) -> dict[str, Any]:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            if any(m.compress_type for m in members) or size > os.fstat(file.fileno()).st_size:
                raise ValueError("its members are compressed or overlap")
            manifest = archive.read(_MANIFEST)
            entries = json.loads(manifest)
            if not isinstance(entries, dict) or entries.get("format") != FORMAT:
                raise ModelFileError(f"{self._path} is not an unbend model file.")
            if (version := entries.get("version")) not in range(1, VERSION + 1):
                raise ModelFileError(
                    f"{self._path} has format version {version}, but this release reads up to "
                    f"version {VERSION}. Upgrade unbend."
                )
            names = [member.filename for member in members if member.filename.endswith(".npy")]
            arrays = {name.removesuffix(".npy"): _read_array(archive, name) for name in names}
            if archive.read(_DIGEST).decode() != _digest(manifest, arrays):
                raise ValueError("its digest does not match")
        return entries | arrays

    @property
    def version(self) -> int:
        return self._entries["version"]

    def group(self, prefix: str) -> dict[str, Any]:
        """Return the entries `prefix.NAME`, unchecked, by their names."""
        pairs = ((name.partition("."), value) for name, value in self._entries.items())
        return {name: value for (first, _, name), value in pairs if first == prefix and name}

    def part(self, prefix: str) -> "Archive":
        """Return the entries `prefix.NAME` as an archive of their own."""
        part, start = copy.copy(self), f"{prefix}."
        own = {n.removeprefix(start): x for n, x in self._entries.items() if n.startswith(start)}
        vars(part)["_entries"] = own | {"version": self.version}
        return part

    def supply(self, entries: dict[str, Any]) -> None:
        """Add entries that an earlier format lacked."""
        self._entries |= entries

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def damaged(self, reason: str) -> ModelFileError:
        return ModelFileError(f"The model file {self._path} is damaged: {reason}.")

    def value(self, name: str, kind: Any, low: float = -math.inf, high: float = math.inf) -> Any:
        """Return an entry of the given type. A number must be finite and within its limits."""
        if name not in self or not isinstance(value := self._entries[name], kind):
            raise self.damaged(f"{name} is missing or of the wrong type")
        if kind is int and isinstance(value, bool):
            raise self.damaged(f"{name} is {value}, not a number")
        if kind in (int, float) and not (low <= value <= high and abs(value) < math.inf):
            raise self.damaged(f"{name} is {value}, outside {low} to {high}")
        return value

    def texts(self, name: str) -> list[str]:
        if not all(isinstance(text, str) for text in self.value(name, list)):
            raise self.damaged(f"{name} is not a list of texts")
        return self._entries[name]

    def choice(self, name: str, options: Any) -> str:
        if (value := self.value(name, str | None)) not in options:
            raise self.damaged(f"{name} is {value!r}, not one of {list(options)}")
        return value

    def array(
        self,
        name: str,
        dtype: Any,
        shape: tuple[int | None, ...],
        low: float = -_FINITE,
        high: float = _FINITE,
    ) -> Array:
        """Return an array whose values lie within limits. `None` in `shape` is any length."""
        array = self.value(name, np.ndarray)
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        if array.dtype != dtype or not fits:
            raise self.damaged(f"{name} is {array.dtype} of shape {array.shape}")
        if array.size and not low <= array.min().item() <= array.max().item() <= high:
            raise self.damaged(f"{name} has values outside {low:g} to {high:g}")
        return array

    def starts(self, name: str, count: int, end: int) -> Array:
        """Return the `count + 1` offsets that cut `range(end)` into stretches."""
        starts = self.array(name, np.int64, (count + 1,), 0, end)
        if starts[0] != 0 or starts[-1] != end or (np.diff(starts) < 0).any():
            raise self.damaged(f"{name} does not rise from 0 to {end}")
        return starts

    def optional_array(
        self, name: str, dtype: Any, shape: tuple[int | None, ...], *limits: float
    ) -> Array | None:
        """The same, for an entry that may be null."""
        return None if self.value(name, object) is None else self.array(name, dtype, shape, *limits)


def prefixed(prefix: str, entries: dict[str, Any]) -> dict[str, Any]:
    """Return entries that `Archive.part` will read."""
    return {f"{prefix}.{name}": value for name, value in entries.items()}
