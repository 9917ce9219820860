"""The Triton programs without a GPU: interpreted against the CPU, and compiled for real targets."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import curved

import unbend

pytest.importorskip("torch")
triton = pytest.importorskip("triton")


def test_the_interpreted_programs_agree_with_the_cpu():
    tests = Path(__file__).with_name("test_devices.py")
    command = [sys.executable, "-m", "pytest", "-q", tests, "-m", "kernels", "-k", "not cuda"]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stdout[-5000:]
    assert "skipped" not in result.stdout


@pytest.fixture(scope="module")
def launches():
    """The arguments with which fits on a GPU would launch each form of each program."""
    from unbend.backends.device import trial
    from unbend.backends.device.kernels.fused import FusedKernels
    from unbend.backends.device.kernels.tensors import TensorKernels

    forms = {}

    def note(_, program, grid, *arguments, **constants):
        if program.__name__ == "relax":  # which is launched until it changes nothing
            arguments[4].copy_(arguments[3])
        forms[program, *constants.values()] = program, arguments, constants

    class Noting:
        def __init__(self, device):
            self.both = FusedKernels(device), TensorKernels(device)

        def __getattr__(self, name):
            return lambda *arguments: [getattr(one, name)(*arguments) for one in self.both][1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial, "tried_kernels", Noting)
        patch.setattr(FusedKernels, "launch", note)
        patch.setattr(FusedKernels, "_larger", 1)
        for kind in unbend.UMAP, unbend.ExactUMAP:
            kind(n_epochs=3, device="torch").fit(curved(200, 9)).transform(curved(5, 9, seed=1))
        unbend.UMAP(n_components=50, n_epochs=1, device="torch").fit(curved(200, 9))
        for X in curved(300, 100), curved(300, 3) + np.arange(300)[:, None] % 2 * 300:
            patch.setattr("unbend.backends.device.cells._MOST_MISLED", X.shape[1] - 4)
            unbend.nearest_neighbors(X, nn_method="approximate", device="torch")
    return list(forms.values())


@pytest.mark.parametrize("target", [("cuda", 80, 32), ("cuda", 90, 32), ("hip", "gfx942", 64)])
def test_every_program_compiles(launches, target, monkeypatch, tmp_path):
    from triton.backends.compiler import GPUTarget

    from unbend.backends.device.kernels.fused import OPTIONS

    driver = SimpleNamespace(
        get_current_device=lambda: target,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget(*target),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert {one[0].__name__ for one in launches} == {
        "scan",
        "weigh",
        "relax",
        "smooth",
        "move",
        "differentiate",
    }
    assert {one[2].get("HALF") for one in launches} == {None, True, False}
    for program, arguments, constants in launches:
        compiled = program.warmup(*arguments, grid=(1,), **constants, **OPTIONS)
        code = compiled.asm["ptx" if target[0] == "cuda" else "amdgcn"]
        assert not re.search(r"\batom\.|_atomic_", code)
        if constants.get("HALF"):
            assert {80: "mma.sync", 90: "wgmma.mma_async", "gfx942": "v_mfma"}[target[1]] in code
