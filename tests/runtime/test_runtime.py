"""Same seed, same bits; and being a good guest in someone else's process."""

import collections
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import ESTIMATORS, curved, run_python, same_bits, searching
from threadpoolctl import threadpool_info

import unbend
from unbend.runtime import threads
from unbend.runtime.lanes.rounds import run_rounds
from unbend.runtime.numba_internals import get_host_cpu_features
from unbend.runtime.threads import start_workers

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork or signals")


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("method", "columns"),
    [("kd_tree", 3), ("brute_force", 20), ("approximate", 20), ("approximate", 300)],
)
def test_a_seed_gives_the_same_bits_on_any_number_of_threads(estimator, method, columns):
    X = curved(9000, columns, latent=10, noise=0.1)
    brief = {name: 40 for name in ("n_epochs", "max_iter") if hasattr(estimator(), name)}
    first, *others = (
        searching(estimator, method, n_jobs=n, **brief).fit_transform(X) for n in (1, 2, 7)
    )
    assert all(same_bits(first, other) for other in others)


@pytest.mark.parametrize("options", [{"init": "spectral"}, {"init": "pca"}, {"optimizer": "sgd"}])
def test_so_do_the_other_starts_and_sgd(options):
    X = curved(20_000, 6)
    assert same_bits(
        *(unbend.UMAP(n_jobs=n, n_epochs=5, **options).fit_transform(X) for n in (1, 7))
    )


def test_seeds_differ_and_leave_numpys_own_alone():
    X, state = curved(200, 4), np.random.get_state()[1].copy()  # noqa: NPY002
    seeds = 0, 1, None, None, np.random.RandomState(0), np.random.default_rng(5)
    assert len({unbend.UMAP(random_state=seed).fit_transform(X).tobytes() for seed in seeds}) == 6
    assert same_bits(np.random.get_state()[1], state)  # noqa: NPY002


def test_three_calling_threads_agree_and_give_blas_back():
    X = curved(6000, 100)
    expected = unbend.UMAP().fit_transform(X)
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: unbend.UMAP().fit_transform(X), range(6)))
    assert all(same_bits(result, expected) for result in results)
    assert threadpool_info() == before


@posix
@pytest.mark.parametrize("options", ["n_epochs=10**6", "nn_method='brute_force'"])
def test_ctrl_c_ends_a_fit_that_would_take_minutes(options):
    code = f"""
import signal, threading, unbend
signal.signal(signal.SIGINT, signal.default_int_handler)
X = unbend.datasets.swiss_roll(1_500_000 if "brute" in {options!r} else 20_000)[0]
unbend.UMAP().fit(X[:500])
try:
    print("fitting", flush=True)
    unbend.UMAP({options}).fit(X)
except KeyboardInterrupt:
    print("interrupted with", threading.active_count(), "thread")
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdout.readline()
            time.sleep(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0].strip() == "interrupted with 1 thread"
        finally:
            child.kill()


def test_importing_loads_no_library():
    code = "import sys, unbend; print({'numpy', 'numba', 'scipy', 'sklearn'} & set(sys.modules))"
    assert run_python(code).strip() == "set()"


COUNT_COMPILES = """
import numba.core.event, unbend
X, sheet = unbend.datasets.swiss_roll(500)
with numba.core.event.install_recorder("numba:compile") as compiles:
    model = unbend.UMAP().fit(X)
    model.transform(X + 0.1)
print(len(compiles.buffer), unbend.quality.unrolled(sheet, model.embedding_) > 0.8)
"""


@pytest.fixture
def installed(tmp_path):
    """A copy of the package with an empty compile cache, and the environment that uses it."""
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(unbend.__file__).parent, tmp_path / "unbend", ignore=ignore)
    return package, os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""}


def test_later_processes_compile_nothing_until_a_kernels_source_changes(installed):
    package, environment = installed

    def compiles():
        return int(run_python(COUNT_COMPILES, env=environment).split()[0])

    first = compiles()
    assert first > 0
    assert compiles() == 0
    with (package / "cli" / "embed.py").open("a") as other:
        other.write("# changed\n")
    assert compiles() == 0
    with (package / "runtime" / "lanes" / "vector.py").open("a") as callee:
        callee.write("# changed\n")
    assert 0.5 * first < compiles() <= first


def test_it_compiles_in_memory_where_no_folder_can_be_written(installed):
    package, environment = installed
    for folder in [package, *filter(Path.is_dir, package.iterdir())]:
        (folder / "__pycache__").touch()  # a file in the way stops even root
    nowhere = str(package / "__pycache__" / "home")
    environment |= {"HOME": nowhere, "XDG_CACHE_HOME": nowhere}
    assert run_python(COUNT_COMPILES, env=environment).split()[1] == "True"


def test_the_portable_instructions_give_the_same_neighbours(tmp_path):
    X = curved(3000, 130)
    np.save(tmp_path / "X.npy", X)
    code = """
import sys, numpy, unbend
found = unbend.nearest_neighbors(numpy.load(sys.argv[1]), nn_method="approximate")
numpy.save(sys.argv[1], found.indices)
"""
    generic = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    run_python(code, tmp_path / "X.npy", env=os.environ | generic)
    native = unbend.nearest_neighbors(X, nn_method="approximate").indices
    assert np.mean(np.load(tmp_path / "X.npy") == native) > 0.99


@pytest.mark.skipif("avx2" not in get_host_cpu_features().replace("-avx2", ""), reason="needs AVX2")
def test_older_instructions_give_the_same_map_and_transform(tmp_path):
    X = curved(3100, 130)
    X[:600] = X[:600:20].repeat(20, axis=0) + 1e-4 * X[600:1200]  # near copies
    np.save(tmp_path / "X.npy", X)
    code = """
import sys, numpy, unbend
X = numpy.load(sys.argv[1])
model = unbend.UMAP(metric="cosine", nn_method="approximate").fit(X[:3000])
print(model.transform(X).tobytes().hex())
"""
    held = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    held |= {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL"}
    native = unbend.UMAP(metric="cosine", nn_method="approximate").fit(X[:3000]).transform(X)
    assert (
        run_python(code, tmp_path / "X.npy", env=os.environ | held).strip()
        == native.tobytes().hex()
    )


def test_progress_shows_only_on_request(capsys):
    X = curved(100, 3)
    unbend.UMAP().fit(X)
    assert capsys.readouterr() == ("", "")
    unbend.UMAP(verbose=True, n_epochs=17).fit(X)
    assert "17/17" in capsys.readouterr().err


SMALL_KERNEL = """
import numba.core.event, numpy
from unbend.data.repeats import reorder
with numba.core.event.install_recorder("numba:compile") as compiles:
    for dtype in {dtypes}:
        reorder(rows := numpy.arange(6, dtype=dtype).reshape(3, 2), numpy.array([2, 0, 1]))
        assert rows.ravel().tolist() == [4, 5, 0, 1, 2, 3]
print(bool(compiles.buffer))
"""


def compiled(folder, dtypes=("f4",), before=""):
    code = before + SMALL_KERNEL.format(dtypes=dtypes)
    return run_python(code, env=os.environ | {"NUMBA_CACHE_DIR": str(folder)}).strip() == "True"


def test_a_damaged_or_crossed_cache_entry_is_only_a_miss(tmp_path):
    both = "f4", "i8"
    assert compiled(tmp_path, both)
    assert not compiled(tmp_path, both)
    first, second = tmp_path.rglob("*.nbc")
    whole, other = first.read_bytes(), second.read_bytes()
    for content in b"", whole[:-9], whole[:900] + bytes(50) + whole[950:], other:
        first.write_bytes(content)
        assert compiled(tmp_path, both)
    assert not compiled(tmp_path, both)


def test_cold_processes_that_compile_at_once_both_leave_their_entries(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda dtype: compiled(tmp_path, [dtype]), ("f4", "i8")))
    assert not compiled(tmp_path, ("f4", "i8"))


@posix
def test_a_full_disk_is_only_a_miss_and_leaves_no_draft(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert compiled(tmp_path, before=f"import sys; sys.dont_write_bytecode = True; {full}")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_it_runs_where_numba_turns_avx_off(tmp_path):
    code = """
import numpy, unbend
rng = numpy.random.default_rng(0)
X = rng.normal(size=(1000, 4)) @ rng.normal(size=(4, 130))
found, true = (unbend.nearest_neighbors(X, nn_method=m) for m in ("approximate", "brute_force"))
print(numpy.mean(found.distances <= true.distances[:, -1:] * 1.0001) > 0.95)
"""
    environment = os.environ | {"NUMBA_ENABLE_AVX": "0", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(code, env=environment).strip() == "True"


def default_threads():
    with threads.start_workers(-1) as workers:
        return workers.count


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_the_default_threads_obey_limits_in_the_environment(variable, monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 16)
    for name in "OMP_NUM_THREADS", "NUMBA_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    for value, expected in {"3": 3, "2,1": 2, "64": 16, "": 16, "0": 16, "many": 16}.items():
        monkeypatch.setenv(variable, value)
        assert default_threads() == expected
    monkeypatch.setenv(variable, "1")
    with threads.start_workers(5) as workers:
        assert workers.count == 5


def test_workers_of_joblib_do_not_oversubscribe():
    code = """
import joblib
def count():
    from unbend.runtime import threads
    threads.cores = lambda: 16
    with threads.start_workers(-1) as workers:
        return workers.count
with joblib.parallel_config("loky", inner_max_num_threads=3):
    print(*joblib.Parallel(2)(joblib.delayed(count)() for _ in range(2)))
"""
    assert run_python(code).split() == ["3", "3"]


def test_other_peoples_named_tuples_are_left_alone():
    unbend.UMAP().fit(curved(50, 3))
    pair = collections.namedtuple("Pair", "pull add")
    assert numba.njit(lambda one: one.pull + one.add)(pair(1, 2)) == 3


def test_a_failure_in_one_thread_ends_the_rounds_of_all():
    def task(tickets):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt

    with start_workers(2) as workers, pytest.raises(KeyboardInterrupt):
        run_rounds(task, 0, 10, 2, workers)
