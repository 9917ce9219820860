"""Writes a file all or nothing, by way of a draft beside it."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


class KeptElsewhereError(PermissionError):
    """A finished file could not take its name, and has another."""


def _new_draft(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    """Return the real path of a file that may be written, and an empty draft for it."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it exists and is not a regular file.")
    draft = target.with_name(f".unbend-{secrets.token_hex(8)}.part")
    try:  # not `tempfile`, which on Windows keeps trying new names in a folder that is denied
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror}.") from error
    return target, draft


def check_writable(path: str | os.PathLike[str]) -> None:
    _new_draft(path)[1].unlink()


def _put_in_place(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except PermissionError as error:  # Windows does not replace a file that is open, as in Excel
        stem, dot, endings = target.name.partition(".")
        spare = target.with_name(f"{stem}-{secrets.token_hex(3)}{dot}{endings}")
        draft.rename(spare)
        raise KeptElsewhereError(
            f"Cannot replace {target}, which may be open in another program. The result is in "
            f"{spare} instead."
        ) from error


@contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Provide an empty file that takes the place of `path` only once it is complete."""
    target, draft = _new_draft(path)
    try:
        yield draft
        with draft.open("rb+") as file:  # Windows syncs only what is open for writing
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        _put_in_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    with drafting(path) as draft, draft.open("wb") as file:
        yield file
