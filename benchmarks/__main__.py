"""Run unbend and its peers in turn, and print Markdown tables of time, memory and quality."""

import argparse
import importlib
import os
import platform
from importlib.metadata import version
from pathlib import Path

from benchmarks import data, tools

_SUITES = ["fit", "transform", "startup", "methods", "exact", "callers"]
_SETS = [*data.NAMES, *data.OTHER_NAMES]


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
    arguments = parser.parse_args()

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # it would slow every tool's imports
    versions = ", ".join(f"{package} {version(package)}" for package in tools.PACKAGES)
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}.")
    setup = data.Setup(
        arguments.data, arguments.fashion, arguments.sets, arguments.tools, arguments.seeds
    )
    for suite in arguments.suites:
        importlib.import_module(f"benchmarks.{suite}").run(setup)


if __name__ == "__main__":
    main()
