"""The `unbend` command. A subcommand's module loads only when it runs, so help is instant."""

import gc
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from unbend.cli.arguments import parser

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # more than the imports make
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # the shell's statuses for Ctrl-C and SIGPIPE


def _complain(message: object) -> None:
    print("unbend:", *str(message).split(), file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _complain(f"warning: {message}")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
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
    """Run as the whole process, most of whose time can go on loading and unloading libraries."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = main()
    gc.freeze()  # so that the exit does not search them for garbage
    return status
