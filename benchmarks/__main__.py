"""Run unbend and its peers in turn, and print Markdown tables of time, memory and quality."""

import argparse
import importlib
import os
import platform
from importlib.metadata import distributions
from pathlib import Path

import psutil
from llvmlite.binding import get_host_cpu_name

from benchmarks import data, tools
from benchmarks.harness import HAS_AVX512, heading, row
from benchmarks.pages import update_pages

_SUITES = [
    "fit",
    "synthetic",
    "transform",
    "startup",
    "threads",
    "tsne",
    "living",
    "leiden",
    "page",
    "methods",
    "exact",
    "callers",
    "command",
    "files",
    "quality",
    "scale",
    "growth",
    "cluster",
    "grid",
]
_SETS = [*data.NAMES, *data.OTHER_NAMES]


def _describe_machine() -> None:
    heading("Machine", "hardware", "software")
    vectors = "with" if HAS_AVX512 else "without"
    memory = psutil.virtual_memory().total / 1e9
    installed = {one.name: one.version for one in distributions()}
    versions = ", ".join(
        f"{name} {installed[name]}" for name in tools.PACKAGES if name in installed
    )
    row(
        [
            f"{os.cpu_count()} cores of {get_host_cpu_name()}, {vectors} AVX-512; {memory:.0f} GB",
            f"{platform.system()}, Python {platform.python_version()}, {versions}",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(), help="the folder of the .npz files")
    parser.add_argument(
        "--fashion",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="the folder of Fashion-MNIST (default: where Debian's package puts it)",
    )
    parser.add_argument("--suites", nargs="+", choices=_SUITES, default=_SUITES)
    parser.add_argument("--sets", nargs="+", choices=_SETS, default=_SETS)
    parser.add_argument("--tools", nargs="+", choices=tools.NAMES, default=tools.NAMES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="put the tables into docs/")
    arguments = parser.parse_args()

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # it would slow every tool's imports
    _describe_machine()
    setup = data.Setup(
        arguments.data, arguments.fashion, arguments.sets, arguments.tools, arguments.seeds
    )
    for suite in arguments.suites:
        importlib.import_module(f"benchmarks.{suite}").run(setup)
        if arguments.write:
            update_pages()


if __name__ == "__main__":
    main()
