import inspect
import os
import shlex
import warnings
from unittest import mock

os.environ["SCIPY_ARRAY_API"] = "1"  # without it, check_estimator skips one of its checks

import numba
import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

from unbend.cli import main
from unbend.runtime.threads import start_workers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def digits():
    X, labels = load_digits(return_X_y=True)
    X.flags.writeable = False
    return X, labels


@pytest.fixture(scope="session")
def umap_learn():
    """Its signatures would compile all of it on import, which takes a minute."""
    njit = numba.njit

    def on_first_call(*arguments, **options):
        return njit(*filter(inspect.isfunction, arguments), **options)

    with mock.patch("numba.njit", on_first_call), warnings.catch_warnings(action="ignore"):
        return pytest.importorskip("umap")


@pytest.fixture(params=["exact", "approximate"])
def nn_method(request):
    return request.param


@pytest.fixture
def workers():
    with start_workers(2) as workers:
        yield workers


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder. Return its error or its output, and keep its warnings."""
    monkeypatch.chdir(tmp_path)

    def run(command, fails=False):
        status = main(shlex.split(command))
        out, error = capsys.readouterr()
        assert status == fails, error
        lines = error.splitlines()
        run.warnings = " ".join(line for line in lines if line.startswith("unbend: warning:"))
        errors = [line for line in lines if not line.startswith("unbend: warning:")]
        assert len(errors) == fails
        return errors[0] if fails else out

    return run
