"""The `unbend` command. A subcommand's module loads only when it runs, so help is instant."""

import gc
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from unbend.cli.arguments import parser

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # more than the imports make
_SIGNALLED, _INTERRUPTED, _PIPE_CLOSED = 128, 130, 141  # as a shell reports signals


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


def _terminate(number: int, _: Any) -> None:
    """Unwind as after Ctrl-C, so that drafts are removed."""
    sys.exit(_SIGNALLED + number)


class _NoPandas:
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ImportError(name)


def _keep_pandas_out() -> None:
    """Arrow tries once to load pandas, only to recognise its objects. Text files hold none."""
    if len(sys.argv) > 2 and sys.argv[1] == "embed" and sys.argv[2].endswith((".csv", ".tsv")):
        sys.meta_path.insert(0, finder := _NoPandas())
        importlib.import_module("pyarrow").array([])
        sys.meta_path.remove(finder)


def program() -> int:
    """Run as the whole process, most of whose time can go on loading and unloading libraries."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for number in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup has its own wish
            signal.signal(number, _terminate)
    _keep_pandas_out()
    status = main()
    gc.freeze()  # so that the exit does not search them for garbage
    return status
