"""The commands, from files to files."""

import gzip
import json
import re
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from helpers import cell_counts, curved, points, run_python, same_bits, vote
from matplotlib.image import imread
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness

import unbend
from unbend.cli.arguments import METHODS
from unbend.io import rows
from unbend.io.formats import arrow, delimited

AXES = ["map_1", "map_2"]


@pytest.fixture
def wine(run):
    """Columns in unlike units, of which one would decide the map."""
    data = load_wine(as_frame=True)
    frame = data.data.assign(grape=data.target_names[data.target])
    frame.to_csv("wine.csv", index=False)
    return frame


def test_a_table_becomes_a_map_a_picture_and_a_page(run, wine, tmp_path):
    said = run("embed wine.csv --color grape --plot m.png --plot m.html -o m.csv")
    assert all(word in said for word in ("alcohol", "grape (categories)", "Standardised"))
    assert list(pd.read_csv("m.csv")) == ["grape", *AXES]
    grapes = pd.factorize(wine["grape"])[0]
    run("embed wine.csv --no-scale -o raw.csv")
    assert vote(points("m.csv"), grapes) > 0.93 > 0.8 > vote(points("raw.csv"), grapes)
    assert imread("m.png")[..., :3].std() > 0.02
    assert "reliability" in (tmp_path / "m.html").read_text()
    run("plot m.csv --annotations wine.csv --color proline -o again.png")
    assert imread("again.png")[..., :3].std() > 0.02


@pytest.mark.parametrize("kind", ["pixels", "components"])
def test_columns_of_one_unit_are_mapped_as_the_library_maps_them(run, digits, kind):
    X = digits[0][:400] if kind == "pixels" else PCA(40).fit_transform(digits[0][:400])
    np.savetxt("X.csv", X, delimiter=",")
    run("embed X.csv -o m.npy")
    assert same_bits(np.load("m.npy"), unbend.UMAP().fit_transform(X))


@pytest.mark.parametrize("name", ["npy", "npz", "parquet", "vectors.parquet", "mtx", "h5ad"])
def test_every_format_gives_the_librarys_map_and_streams(run, name, monkeypatch):
    X = curved(300, 6)
    np.save("X.npy", X)
    np.savez("X.npz", data=X, y=np.arange(300))
    pd.DataFrame(X).rename(columns=str).to_parquet("X.parquet")
    pd.DataFrame({"text": "a", "vector": list(X)}).to_parquet("X.vectors.parquet")
    scipy.io.mmwrite("X.mtx", X.astype(float))
    anndata.AnnData(X).write_h5ad("X.h5ad")
    run(f"embed X.{name} -o m.parquet --n-neighbors 9 --seed 3 --save-model m.unbend")
    expected = unbend.UMAP(9, random_state=3).fit_transform(X)
    assert same_bits(pd.read_parquet("m.parquet")[AXES].to_numpy(), expected)
    for module in rows, arrow:
        monkeypatch.setattr(module, "BLOCK_VALUES", 500)
    for ending, reader in ("npy", np.load), ("csv.gz", points):
        run(f"transform m.unbend X.{name} -o t.{ending}")
        assert same_bits(reader(f"t.{ending}"), expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_model_repeats_the_preparation(run, wine, method, monkeypatch):
    wine.iloc[::9, 2] = np.nan
    wine.iloc[5, :-1] = np.nan
    wine[:150].to_csv("old.csv", index=False)
    wine.iloc[::-1, ::-1].assign(extra=1.5).to_csv("new.csv", sep=";", decimal=",")
    run(f"embed old.csv --method {method} -o old_map.csv --save-model m.unbend")
    monkeypatch.setattr(delimited, "HEAD_ROWS", 20)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 2000)
    run("transform m.unbend new.csv -o new_map.csv --novelty")
    old, new = points("old_map.csv"), points("new_map.csv")[::-1]
    np.testing.assert_array_equal(new[:150], old)
    assert np.flatnonzero(np.isnan(new[:, 0])).tolist() == [5]
    assert pd.read_csv("old_map.csv")["missing_values"].tolist() == list(
        wine[:150].isna().sum(axis=1)
    )
    in_python = unbend.load("m.unbend").transform(wine.drop(columns="grape")[150:])
    np.testing.assert_allclose(in_python, new[150:], rtol=1e-6)


def test_rows_with_gaps_can_be_left_unplaced(run, wine):
    wine.iloc[::9, 2] = np.nan
    wine.to_csv("gaps.csv", index=False)
    run("embed gaps.csv --missing skip -o m.csv --save-model m.unbend")
    run("transform m.unbend gaps.csv -o t.csv")
    for path in "m.csv", "t.csv":
        np.testing.assert_array_equal(np.isnan(points(path)[:, 0]), wine["ash"].isna())
    wine.drop(columns="ash").to_csv("less.csv")
    assert "lacks: ash" in run("transform m.unbend less.csv -o t.csv", fails=True)


@pytest.fixture
def cells(run, tmp_path):
    counts, kinds = cell_counts()
    (folder := tmp_path / "tenx").mkdir()
    with gzip.open(folder / "GSM1_matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, counts.T)
    (folder / "GSM1_barcodes.tsv").write_text("".join(f"c{i}\n" for i in range(240)))
    (folder / "GSM1_genes.tsv").write_text("".join(f"E{i}\tG{i}\n" for i in range(2500)))
    labels = pd.DataFrame(
        {"cell": [f"c{i}" for i in range(240)], "kind": np.array(list("abc"))[kinds]}
    )
    labels[::-1].to_csv("kinds.csv", index=False)
    return counts, kinds


def test_a_10x_folder_is_mapped_and_its_model_finds_genes_by_name(run, cells):
    counts, kinds = cells
    run(
        "embed tenx --annotations kinds.csv -o m.h5ad --save-model m.unbend --color G7 --plot m.png"
    )
    result = anndata.read_h5ad("m.h5ad")
    assert (counts != result.X).nnz == 0
    assert (result.obs_names[1], result.var_names[1], result.obs["kind"].iloc[1]) == (
        "c1",
        "G1",
        "b",
    )
    assert vote(result.obsm["X_umap"], kinds) > 0.98

    with pytest.raises(ValueError, match="do not lead back"):
        unbend.load("m.unbend").inverse_transform(result.obsm["X_umap"])

    result[:, ::-1].copy().write_h5ad("reversed.h5ad")
    run("transform m.unbend reversed.h5ad -o t.npy")
    assert same_bits(np.load("t.npy"), result.obsm["X_umap"])
    anndata.AnnData(counts.log1p(), var=result.var).write_h5ad("logs.h5ad")
    assert "normalised" in run("transform m.unbend logs.h5ad -o t.npy", fails=True)
    result[:, 20:].copy().write_h5ad("fewer.h5ad")
    run("transform m.unbend fewer.h5ad -o t.npy")
    assert "20 genes" in run.warnings
    assert vote(np.load("t.npy"), kinds) > 0.98
    assert re.search(r"difference\)\n +G7 +higher", run("score tenx m.h5ad --markers kind=a"))


def test_a_table_of_genes_by_cells_can_be_transposed(run, cells):
    counts, kinds = cells
    pd.DataFrame(counts.T.toarray()[:300]).add_prefix("c").add_prefix("G", axis=0).to_csv("t.csv")
    run("embed t.csv --transpose --counts -o m.csv")
    assert pd.read_csv("m.csv")["name"][2] == "c2"
    assert vote(points("m.csv"), kinds) > 0.9


def test_an_h5ad_keeps_all_that_it_held(run):
    adata = anndata.AnnData(
        curved(100, 60),
        obs=pd.DataFrame({"g": pd.Categorical([1, 2] * 50)}, index=map(str, range(100))),
    )
    adata.obsm["X_pca"], adata.uns["note"] = curved(100, 5), "kept"
    adata.write_h5ad("a.h5ad")
    run("embed a.h5ad --method isomap -o b.h5ad")
    result = anndata.read_h5ad("b.h5ad")
    assert result.uns["note"] == "kept"
    assert result.obs.equals(adata.obs)
    assert same_bits(result.obsm["X_isomap"], unbend.Isomap().fit_transform(adata.obsm["X_pca"]))
    run("plot b.h5ad --color 17 -o b.svg")


def test_scores_are_those_of_the_prepared_features(run, wine):
    run("embed wine.csv -o m.csv --save-model m.unbend")
    X = wine.drop(columns="grape")
    units = unbend.load("m.unbend").preprocessor_.scale_
    np.testing.assert_allclose(units, X.std(), rtol=0.15)
    expected = trustworthiness(X / units, points("m.csv"), n_neighbors=15)
    pd.DataFrame({"row": np.flatnonzero(X["hue"] > 1)}).to_csv("chosen.csv", index=False)
    for flags in "-o scored.csv", "--model m.unbend":
        found = json.loads(
            run(f"score wine.csv m.csv --labels grape --json -q --markers chosen.csv {flags}")
        )
        assert found["trustworthiness"]["value"] == pytest.approx(expected, abs=1e-4)
        assert found["label_accuracy"]["value"] > 0.9
        assert (found["markers"][0]["name"], found["markers"][0]["auc"]) == ("hue", 1)
    assert pd.read_csv("scored.csv")["reliability"].between(0, 1).all()


def test_annotations_and_maps_are_lined_up_by_their_ids(run):
    table = pd.DataFrame(curved(60, 3)).add_prefix("x").assign(name=[f"n{i}" for i in range(60)])
    table.to_csv("t.csv", index=False)
    notes = pd.DataFrame({"group": [f"g{i}" for i in range(60)], "name": table["name"]})
    notes[::-1].to_csv("notes.csv", index=False)
    run("embed t.csv --annotations notes.csv -o m.csv")
    assert pd.read_csv("m.csv")["group"].equals(notes["group"])
    notes.replace("n3", "n4")[::-1].to_csv("notes.csv", index=False)
    assert "does not tell" in run("embed t.csv --annotations notes.csv -o m.csv", fails=True)
    pd.read_csv("m.csv").sort_values("map_1").to_csv("sorted.csv", index=False)
    assert "order" in run("score t.csv sorted.csv", fails=True)


@pytest.mark.parametrize("kind", ["falling", "outliers"])
def test_unlike_columns_are_standardised_whatever_they_resemble(run, kind):
    X = np.random.default_rng(0).random((100, 8)) * 10.0 ** np.arange(7, -1, -1)
    if kind == "outliers":
        X = X[:, -3:] / (1, 10, 1)
        X[0, 1] = X[1, 2] = 100
    np.savetxt("X.csv", X, delimiter=",")
    run("embed X.csv --save-model m.unbend")
    spreads = X[2:].std(axis=0) / unbend.load("m.unbend").preprocessor_.scale_
    np.testing.assert_allclose(spreads, 1, atol=0.1)


def test_text_stays_text_in_a_spreadsheet(run):
    notes = ["=1+1", "@me", "-2+3", "+x", "-5", "007", 'a, "b"\nc', "ünï"] * 5
    pd.DataFrame({"=n": notes, "map_1": "x", "a": curved(40, 1)[:, 0]}).to_csv("t.csv", index=False)
    run("embed t.csv -o m.csv")
    result = pd.read_csv("m.csv")
    assert list(result) == ["'=n", "input_map_1", *AXES]
    assert result["'=n"].tolist() == [f"'{n}" if i % 8 < 4 else n for i, n in enumerate(notes)]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("embed wine.csv -o ./wine.csv", "also an input"),
        ("embed wine.csv -o link.csv", "also an input"),
        ("embed wine.csv -o m.csv --save-model m.csv", "also another output"),
        ("embed wine.csv -o m.csv --plot no/m.png", "does not exist"),
        ("embed wine.csv -o m.doc", "must end in"),
        ("embed wine.csv", "-o, --plot"),
        ("embed none.csv -o m.csv", "none.csv: No such file"),
        ("embed . -o m.csv", "10x"),
        ("embed wine.csv -o m.csv --color grap", "no column 'grap'"),
        ("embed wine.csv -o m.csv --method isomap --min-dist 0", "does not take --min-dist"),
        ("embed wine.csv -o m.csv --n-neighbors 0", "n_neighbors"),
        ("transform wine.csv wine.csv -o m.csv", "not an unbend model"),
        ("plot wine.csv -o m.png", "Name its coordinates"),
        ("demo -o no/demo.png", "does not exist"),
        *(
            (f"embed bad.{e} -o m.csv", f"bad.{e}: ")
            for e in ("npy", "npz", "parquet", "mtx", "h5ad", "xlsx")
        ),
    ],
)
def test_a_mistake_is_one_line_before_any_fit(run, wine, tmp_path, monkeypatch, command, message):
    (tmp_path / "link.csv").symlink_to("wine.csv")
    for name in re.findall(r"bad\.\w+", command):
        (tmp_path / name).write_bytes(b"PK\x03\x04 and no more")
    monkeypatch.setattr(unbend.UMAP, "fit", None)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in run(command, fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_late_fault_in_a_stream_leaves_the_old_output(run, wine, tmp_path, monkeypatch):
    run("embed wine.csv -o m.csv --save-model m.unbend")
    before = (tmp_path / "m.csv").read_bytes()
    monkeypatch.setattr(delimited, "HEAD_ROWS", 20)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1000)
    wine.astype(str).replace("560.0", "high").to_csv("late.csv", index=False)
    assert "'high' at line" in run("transform m.unbend late.csv -o m.csv", fails=True)
    assert (tmp_path / "m.csv").read_bytes() == before


def test_pipes_carry_only_data(run, wine, tmp_path):
    run("embed wine.csv -o m.csv")
    command = [sys.executable, "-m", "unbend", "embed", "-", "-o", "-", "-q"]
    piped = gzip.compress((tmp_path / "wine.csv").read_bytes())
    result = subprocess.run(command, input=piped, capture_output=True, check=True)
    assert (result.stdout, result.stderr) == ((tmp_path / "m.csv").read_bytes(), b"")


def test_help_loads_no_heavy_library():
    code = (
        "import sys, unbend.cli; unbend.cli.parser().format_help(); print('numpy' in sys.modules)"
    )
    assert run_python(code).strip() == "False"


def test_mapping_a_table_loads_no_library_that_it_does_not_use(run, wine):
    code = """
import sys, unbend.cli
sys.argv[1:] = "embed", "wine.csv", "-q", "-o", "m.csv"
unbend.cli.program()
unused = {"sklearn", "pandas", "matplotlib", "scipy.optimize", "scipy.spatial", "numpy.f2py.f2py2e"}
print("loaded:", *unused & set(sys.modules))
print(sys.modules["numpy"].testing.assert_equal.__name__)
"""
    assert run_python(code).split() == ["loaded:", "assert_equal"]
    assert len(points("m.csv")) == len(wine)


@pytest.mark.parametrize("status", [0, 3])
def test_the_process_ends_with_its_status_after_the_libraries_have_tidied_up(status):
    code = f"""
import atexit, sys
from unbend.cli.process import run_as_process

def main():
    atexit.register(print, "tidied")
    return {status}

sys.exit(run_as_process(main))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (status, "tidied\n")


def test_the_demo_prints_scores_and_draws(run):
    assert float(re.search(r"unrolled +(\S+)", run("demo -o demo.png"))[1]) > 0.95
    assert imread("demo.png")[..., :3].std() > 0.05


def test_a_model_of_some_columns_of_a_bare_matrix_takes_that_matrix_again(run):
    np.save("X.npy", curved(60, 5))
    run("embed X.npy --carry column_2 -o map.csv --save-model model")
    run("transform model X.npy -o again.csv")
    assert same_bits(points("again.csv"), points("map.csv"))


def test_metric_params_are_saved_and_scored_with(run):
    X, keywords = curved(120, 4), {"V": np.array([1e-3, 1, 1e3, 1e3])}
    model = unbend.TSNE(metric="seuclidean", metric_params=keywords, max_iter=20).fit(X)
    model.save("m.unbend")
    np.testing.assert_equal(unbend.load("m.unbend").metric_params, keywords)
    np.save("x.npy", X)
    np.save("m.npy", model.embedding_)
    scores = json.loads(run("score x.npy m.npy --model m.unbend --json -q"))
    expected = unbend.quality.report(X / np.sqrt(keywords["V"]), model.embedding_).recall.value
    assert scores["recall"]["value"] == pytest.approx(expected, abs=0.005)
