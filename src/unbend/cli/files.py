"""What the commands share: checks on their outputs, and how they speak and read."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from unbend.io.formats.arrow import parts_in
from unbend.io.formats.packed import suffix_of
from unbend.io.read import PIPE
from unbend.io.rows import Options, silence
from unbend.io.write import FORMATS
from unbend.runtime.drafts import KeptElsewhereError, check_writable
from unbend.runtime.extras import require

Say = Callable[[str], None]
Output = tuple[str | None, tuple[str, ...]]  # a path, and the endings that it may have


def speaker(arguments: argparse.Namespace) -> Say:
    """Return how to report what was done, out of the way of results on standard output."""
    busy = arguments.output == PIPE or getattr(arguments, "json", False)
    stream = sys.stderr if busy else sys.stdout
    encoding = stream.encoding or "utf-8"

    def say(message: str) -> None:
        plain = "".join(c if c.isprintable() else " " for c in message)
        print(plain.encode(encoding, "replace").decode(encoding), file=stream, flush=True)

    return silence if arguments.quiet else say


def options_of(arguments: argparse.Namespace, say: Say) -> Options:
    names = "separator", "decimal", "encoding", "header", "skip_rows", "part"
    given = {name: getattr(arguments, name) for name in names}
    only, counts = (getattr(arguments, name, None) for name in ("columns", "counts"))
    return Options(**given, vectors=not only, counts=bool(counts), say=say)


def source_of(arguments: argparse.Namespace) -> str:
    """Return the file whose rows are those of the map, if one is."""
    return "" if arguments.transpose else arguments.input


def _is_within(output: Path, source: Path) -> bool:
    if source.is_dir():  # a new Parquet file would become one more part
        inside, suffix = output.resolve().is_relative_to(source.resolve()), suffix_of(output.name)
        is_part = suffix == ".parquet" and bool(parts_in(source))
        return inside and (is_part or (output.exists() and suffix in (".mtx", ".tsv")))
    return output.resolve() == source.resolve() or (
        output.exists() and source.exists() and os.path.samefile(output, source)
    )


def check_outputs(outputs: Iterable[Output], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace another file."""
    taken = {"/dev/stdin" if path == PIPE else path: "an input" for path in inputs if path}
    for path, endings in outputs:
        if path is None or (path == PIPE and endings == FORMATS):
            continue
        if not path.lower().endswith(endings):
            raise ValueError(f"Cannot write {path}: its name must end in {', '.join(endings)}.")
        for other, role in taken.items():
            if _is_within(Path(path), Path(other)):
                raise ValueError(f"Cannot write {path}: it is also {role}. Choose another name.")
        if endings == FORMATS and suffix_of(path) == ".h5ad":
            require("anndata", "anndata", "An h5ad file")
            if any(suffix_of(one) == ".h5ad" != Path(one).suffix.lower() for one in taken):
                raise ValueError(f"To copy the input into {path}, unpack it first.")
        check_writable(path)
        taken[path] = "another output"


def write_all(writers: Iterable[Callable[[], None]]) -> None:
    """Go on to the other files if one had to take another name, and only then fail."""
    failures = []
    for write in writers:
        try:
            write()
        except KeptElsewhereError as error:
            failures.append(str(error))
    if failures:
        raise KeptElsewhereError(" ".join(failures))
