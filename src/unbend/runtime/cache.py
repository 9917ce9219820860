"""The disk cache of compiled kernels. Whatever goes wrong with it costs only a compilation."""

import contextlib
import functools
import hashlib
import os
import pickle
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


@functools.cache
def _source_digest() -> bytes:
    """Numba watches only a kernel's own file, and would miss a change in what it calls."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _seal(payload: bytes) -> bytes:
    return hashlib.sha256(_source_digest() + payload).digest()


class _Entries:
    """One sealed file for each key. Numba's shared index would let two processes cross entries."""

    def __init__(self, folder: str, stem: str) -> None:
        self._folder, self._stem = Path(folder), stem

    def _path(self, key: Any) -> Path:
        name = repr((key, numba.__version__, numba.config.BOUNDSCHECK))
        return self._folder / f"{self._stem}.{hashlib.sha256(name.encode()).hexdigest()[:24]}.nbc"

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        size = hashlib.sha256().digest_size
        if content[:size] != _seal(content[size:]):
            return None
        stored_key, data = pickle.loads(content[size:])
        return data if stored_key == key else None  # two types may print alike

    def save(self, key: Any, data: Any) -> None:
        payload, draft = dumps((key, data)), self._folder / f"{secrets.token_hex(8)}.part"
        try:
            draft.write_bytes(_seal(payload) + payload)
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._stem}.*.nbc"):
            path.unlink(missing_ok=True)


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Entries(self.cache_path, self._impl.filename_base)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk, or a folder that has become read-only
            super().save_overload(signature, compiled)
