"""The `unbend` command. A subcommand's module loads only when it runs, so help is instant."""

import argparse
import importlib
import sys
from collections.abc import Sequence

import unbend

_INTERRUPTED = 130  # the shell's status for Ctrl-C


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="unbend", description=unbend.__doc__)
    parser.add_argument("--version", action="version", version=f"unbend {unbend.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    summary = "map the digits and a Swiss roll, print times and scores, and draw them"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.add_argument(
        "-o", "--output", default="unbend-demo.png", help="the PNG to write (default: %(default)s)"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        importlib.import_module(f"unbend.cli.{arguments.command}").run(arguments)
    except (OSError, ValueError) as error:
        print(f"unbend: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0
