"""What importing and compiling cost unbend."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import Setup
from benchmarks.harness import heading, row

_NAMES = ["mammoth10k", "sentences", "fashion-50", "fashion-mnist"]  # one for each kind of index
_SCRIPT = """
import sys, time
began = time.perf_counter()
import unbend
clock = [time.perf_counter()]
import numpy
X, model = numpy.load(sys.argv[1]), unbend.UMAP(metric=sys.argv[2])
for _ in range(2):
    clock.append(time.perf_counter())
    model.fit(X)
print(clock[0] - began, clock[2] - clock[1], time.perf_counter() - clock[2])
"""


def run(setup: Setup) -> None:
    columns = "import unbend", "first fit ever", "first fit of a later process", "warm fit"
    heading("Start-up, in seconds", "data", *columns)
    for name in (name for name in _NAMES if name in setup.sets):
        data = setup.load(name)
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder) / "X.npy", data.X)
            command = [sys.executable, "-c", _SCRIPT, str(path), data.metric]
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            cold, later = (
                subprocess.check_output(command, env=environment).split() for _ in range(2)
            )
        row([name, *(f"{float(value):.3f}" for value in (later[0], cold[1], later[1], later[2]))])
