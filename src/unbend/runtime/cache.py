"""The disk cache of compiled kernels. Whatever goes wrong with it costs only a compilation."""

import functools
import hashlib
import os
import pickle
import re
import secrets
from pathlib import Path
from typing import Any

import numba

from unbend.runtime.numba_internals import dumps

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (unbend[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """Return the digest of a module's file, if it has one, and what it may import of unbend."""
    if not (path := _ROOT.joinpath(*module.split(".")).with_suffix(".py")).is_file():
        return b"", []
    found = _IMPORT.findall((content := path.read_bytes()).decode())
    inner = [f"{home}.{name}" for home, names in found for name in re.findall(r"\w+", names)]
    packages = {home for home, _ in found if _ROOT.joinpath(*home.split(".")).is_dir()}
    imported = [home for home, _ in found] + [n for n in inner if n.rpartition(".")[0] in packages]
    return hashlib.sha256(content).digest(), imported


@functools.cache
def _sources_digest(module: str) -> bytes:
    """Numba watches only a kernel's own file, and would miss a change in what that imports."""
    modules = [module]
    for name in modules:
        modules += [other for other in dict.fromkeys(_source(name)[1]) if other not in modules]
    return b"".join(_source(name)[0] for name in modules)


class CacheFiles:
    """One sealed file for each key. Numba's shared index would let two processes cross entries."""

    def __init__(self, module: str, folder: str, stem: str) -> None:
        self._sources = _sources_digest(module)  # at import, since the files may change afterwards
        self._folder, self._stem = Path(folder), stem

    def _seal(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._sources + payload).digest()

    def _path(self, key: Any) -> Path:
        name = repr((key, numba.__version__, numba.config.BOUNDSCHECK))
        return self._folder / f"{self._stem}.{hashlib.sha256(name.encode()).hexdigest()[:24]}.nbc"

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        size = hashlib.sha256().digest_size
        if content[:size] != self._seal(content[size:]):
            return None
        stored_key, data = pickle.loads(content[size:])
        return data if stored_key == key else None  # two types may print alike

    def save(self, key: Any, data: Any) -> None:
        payload, draft = dumps((key, data)), self._folder / f"{secrets.token_hex(8)}.part"
        try:
            draft.write_bytes(self._seal(payload) + payload)
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._stem}.*.nbc"):
            path.unlink(missing_ok=True)
