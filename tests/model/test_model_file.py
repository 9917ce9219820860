import copy
import json
import os
import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, curved, run_python, same_bits, searching
from sklearn.exceptions import NotFittedError

import unbend
from unbend.runtime import archive

FIXTURES = Path(__file__).parents[1] / "fixtures"
PATHS = {"kd_tree": 3, "brute_force": 12, "approximate": 140}


def saved(folder, estimator=unbend.UMAP, method="approximate"):
    X = curved(500, PATHS[method], latent=3)
    X[1] = X[0]
    model = searching(estimator, method).fit(X[:400])
    model.save(folder / "model.unbend")
    return model, X, folder / "model.unbend"


def assert_same_attributes(model, loaded):
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    for name, value in vars(model).items():
        if hasattr(value, "nnz"):
            assert (value != getattr(loaded, name)).nnz == 0
        elif not name.startswith("_") and name != "map_":
            np.testing.assert_equal(getattr(loaded, name), value, err_msg=name)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("method", PATHS)
def test_a_model_opens_whole_and_gives_the_same_bits_in_a_new_process(tmp_path, estimator, method):
    model, X, path = saved(tmp_path, estimator, method)
    assert_same_attributes(model, unbend.load(path))
    np.save(tmp_path / "X.npy", X)
    code = """
import sys, numpy, unbend
model, X = unbend.load(sys.argv[1]), numpy.load(sys.argv[2])
print(model.transform(X).tobytes().hex(), model.novelty(X).tobytes().hex())
"""
    expected = [result.tobytes().hex() for result in (model.transform(X), model.novelty(X))]
    assert run_python(code, path, tmp_path / "X.npy").split() == expected


def test_every_kind_of_parameter_is_kept(tmp_path):
    frame = pd.DataFrame(curved(100, 3), columns=["a", "größe", "=c"])
    found = unbend.nearest_neighbors(frame)
    model = unbend.UMAP(
        np.int64(9),
        init=frame.to_numpy()[:, :2],
        precomputed_knn=(found.indices, found.distances),
        spread=0.3,
        min_dist=np.float32(0.25),
        random_state=2**32 - 1,
    )
    model.set_output(transform="pandas").fit(frame).save(tmp_path / "m")
    loaded = unbend.load(tmp_path / "m")
    assert_same_attributes(model, loaded)
    pd.testing.assert_frame_equal(
        *(m.transform(frame + 0.1) for m in (model, loaded)), check_exact=True
    )


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_pickle_joblib_and_deepcopy_work(tmp_path, estimator):
    model, X, _ = saved(tmp_path, estimator)
    joblib.dump(model, tmp_path / "joblib")
    mapped = joblib.load(tmp_path / "joblib", mmap_mode="r")
    for twin in pickle.loads(pickle.dumps(model)), copy.deepcopy(model), mapped:
        assert same_bits(twin.transform(X), model.transform(X))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.unbend")), ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_files_of_every_format_version_open(path):
    model, expected = unbend.load(path), np.load(path.with_suffix(".npz"))
    positions, n = model.transform(expected["X"]), len(model.embedding_)
    assert same_bits(model.embedding_, expected["positions"][:n])
    assert same_bits(positions[:n], model.embedding_)
    # Another processor rounds differently, so new rows need only be close.
    np.testing.assert_allclose(positions, expected["positions"], 0, 1e-3 * positions.std())
    np.testing.assert_allclose(model.novelty(expected["X"]), expected["novelty"], rtol=1e-3)


def test_truncated_and_altered_files_are_refused(tmp_path):
    model, X, path = saved(tmp_path, method="kd_tree")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for length in 100, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:length])
        with pytest.raises(unbend.ModelFileError, match="cut short"):
            unbend.load(path)
    refused = 0
    for at in np.r_[rng.integers(len(whole), size=100), :60, len(whole) - 200 : len(whole)]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            loaded = unbend.load(path)
        except unbend.ModelFileError:
            refused += 1
        else:  # the bit was one of the zip's own, such as a date
            assert same_bits(loaded.transform(X), model.transform(X))
    assert refused > 150


def rezip(path, **changes):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members["model.json"] = json.dumps(json.loads(members["model.json"]) | changes)
    with zipfile.ZipFile(path, "w") as new:
        for name, content in members.items():
            new.writestr(name, content)


def test_edited_newer_and_foreign_files_are_refused(tmp_path):
    model, _, path = saved(tmp_path)
    rezip(path, n_others=3)
    with pytest.raises(unbend.ModelFileError, match="digest"):
        unbend.load(path)
    rezip(path, version=archive.VERSION + 1)
    with pytest.raises(unbend.ModelFileError, match="Upgrade unbend"):
        unbend.load(path)
    np.savez(tmp_path / "other.npz", X=np.zeros(3))
    for foreign in b"", b"a,b\n1,2\n", pickle.dumps(model), (tmp_path / "other.npz").read_bytes():
        path.write_bytes(foreign)
        with pytest.raises(unbend.ModelFileError, match="not an unbend model"):
            unbend.load(path)


def wrong_versions(value):
    if isinstance(value, np.ndarray):
        yield from (
            None,
            value[None],
            value.astype(np.float16 if value.dtype.kind == "f" else "u1"),
        )
        yield np.full_like(
            value, np.nan if value.dtype.kind == "f" else min(np.iinfo(value.dtype).max, 2**31 - 1)
        )
        yield from (value[:-1], value[..., :0])
    else:
        yield from (None, "x", -1, 10**30, np.nan)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("method", ["kd_tree", "approximate"])
def test_wrong_entries_behind_a_good_digest_never_reach_a_kernel(tmp_path, estimator, method):
    _, X, path = saved(tmp_path, estimator, method)
    entries = archive.Archive(path)._entries
    outcomes = []
    for name in (name for name in entries if not name.startswith("parameters.")):
        for wrong in wrong_versions(entries[name]):
            archive.write_archive(path, entries | {name: wrong})
            try:
                loaded = unbend.load(path)
            except unbend.ModelFileError:
                outcomes.append("refused")
            else:
                outcomes.append("harmless")
                assert np.isfinite(loaded.transform(X[-20:])).all(), name
    assert outcomes.count("refused") > 0.8 * len(outcomes)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    model, _, path = saved(tmp_path)
    before = path.read_bytes()

    def disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        model.set_params(verbose=True).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(FileNotFoundError, match="does not exist"):
        model.save(tmp_path / "missing" / "model")
    with pytest.raises(NotFittedError):
        unbend.UMAP().save(path)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("others/*.unbend")), ids=lambda p: p.stem)
def test_aligned_and_compact_files_open(path):
    expected = np.load(path.with_suffix(".npz"))
    positions = unbend.load(path).transform(expected["X"])
    np.testing.assert_allclose(positions, expected["positions"], 0, 1e-3 * positions.std())
