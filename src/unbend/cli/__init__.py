"""The `unbend` command. A subcommand's module loads only when it runs, so help is instant."""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from unbend.cli.arguments import parser
from unbend.cli.process import run_as_process

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports signals


def _complain(message: object) -> None:
    plain = "".join(c if c.isprintable() else " " for c in str(message))  # it may quote a file
    print("unbend:", *plain.split(), file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _complain(f"warning: {message}")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = _show_warning
            importlib.import_module(f"unbend.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (OSError, ValueError, ImportError, MemoryError) as error:
        _complain(str(error) or "Out of memory.")
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def program() -> int:
    return run_as_process(main)
