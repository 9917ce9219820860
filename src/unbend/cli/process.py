"""What the command may do because it owns the process. On a small table, most of the time goes on
loading and unloading libraries.
"""

import atexit
import gc
import importlib.util
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # more than the imports make
_SIGNALLED = 128  # as a shell reports signals
_UNUSED_OF_NUMPY = "f2py", "testing"  # SciPy loads them by copying all of NumPy's names


def _terminate(number: int, _: Any) -> None:
    """Unwind as after Ctrl-C, so that drafts are removed."""
    sys.exit(_SIGNALLED + number)


class _NoPandas:
    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ImportError(name)


def _keep_pandas_out() -> None:
    """Arrow tries once to load pandas, only to recognise its objects. Text files hold none."""
    sys.meta_path.insert(0, finder := _NoPandas())
    importlib.import_module("pyarrow").array([])
    sys.meta_path.remove(finder)


def _load_on_first_use(package: str, name: str) -> None:
    spec = importlib.util.find_spec(f"{package}.{name}")
    if spec and spec.loader and spec.name not in sys.modules:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(sys.modules[package], name, module)


def _spare_imports(arguments: list[str]) -> None:
    if len(arguments) < 2 or arguments[1].startswith("-"):  # help needs no library at all
        return
    for name in _UNUSED_OF_NUMPY:
        _load_on_first_use("numpy", name)
    if arguments[0] == "embed" and arguments[1].endswith((".csv", ".tsv")):
        _keep_pandas_out()


def run_as_process(main: Callable[[], int]) -> int:
    status: int | None = None

    @atexit.register  # before the libraries register theirs, so it runs after them
    def leave_without_unloading() -> None:
        if status == 0:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for number in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup has its own wish
            signal.signal(number, _terminate)
    _spare_imports(sys.argv[1:])
    status = main()
    gc.freeze()  # a failure exits in the usual way, which would search all objects for garbage
    return status
