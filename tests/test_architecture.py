"""The rules of CONTRIBUTING.md that neither import-linter nor ruff checks."""

import ast
import re
from collections import Counter
from pathlib import Path

import unbend

SOURCE = Path(unbend.__file__).parent
IMPORTS = [
    (path.relative_to(SOURCE).as_posix(), f"{getattr(node, 'module', '')}.{name.name}".lstrip("."))
    for path in SOURCE.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    if isinstance(node, ast.Import | ast.ImportFrom)
    for name in node.names
]


def importers(pattern):
    return {path for path, name in IMPORTS if re.search(pattern, name)}


def test_no_private_name_is_imported():
    assert not importers(r"\._[^_]")
    assert importers(r"^numba\.(core|cpython)") == {"runtime/numba_internals.py"}


def test_the_methods_do_without_scikit_learn():
    packages = {path.split("/")[0] for path in importers("^sklearn")}
    assert not packages & {"methods", "stages", "model", "backends", "layout", "graph", "index"}


def test_no_folder_has_over_fifteen_modules():
    assert max(Counter(path.parent for path in SOURCE.rglob("*.py")).values()) <= 15
