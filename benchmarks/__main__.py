"""Run unbend and its peers in turn, and print Markdown tables of time, memory and quality."""

import argparse
import functools
import importlib
import os
import platform
from importlib.metadata import version
from pathlib import Path

from benchmarks import data, tools

_SUITES = ["fit", "transform", "startup", "methods", "exact"]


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
    parser.add_argument("--sets", nargs="+", choices=data.NAMES, default=data.NAMES)
    parser.add_argument("--tools", nargs="+", choices=tools.NAMES, default=tools.NAMES)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # it would slow every tool's imports
    versions = ", ".join(f"{package} {version(package)}" for package in tools.PACKAGES)
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}.")
    load = functools.partial(data.load, folder=arguments.data, fashion_folder=arguments.fashion)
    for suite in arguments.suites:
        module = importlib.import_module(f"benchmarks.{suite}")
        module.run(load, arguments.sets, arguments.tools, arguments.seeds)


if __name__ == "__main__":
    main()
