"""Each container of a table gives the same rows, and keeps the cells beside them."""

import bz2
import io
import json
import lzma
import subprocess
import sys
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import curved, same_bits

import unbend
from unbend.io.formats import json_lines

X = curved(120, 20).astype(float)
NAMES = [f"n{i}" for i in range(len(X))]
WIDE = pd.DataFrame(X).add_prefix("x").assign(name=NAMES)
CSV = WIDE.to_csv(index=False).encode()


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def arrow_stream(file, table):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, 50)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def with_vectors(column):
    return pa.table({"name": NAMES, "tokens": np.arange(len(X)) % 7 * 3, "vector": column})


def as_text(spell):
    return with_vectors(list(map(spell, X))).to_pandas().to_csv(index=False).encode()


TENSORS = pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(-1, 4, 5))
FILES = {
    "t.csv.bz2": lambda: bz2.compress(CSV),
    "t.csv.xz": lambda: lzma.compress(CSV),
    "t.csv.zst": lambda: pa.compress(CSV, "zstd", asbytes=True),
    "t.zip": lambda: zipped(**{"d/t.csv": CSV, "README.txt": "Hello", "__MACOSX/._t.csv": "x"}),
    "t.feather": lambda: written(WIDE.to_feather),
    "t.arrows": lambda: written(lambda file: arrow_stream(file, pa.table(WIDE))),
    "t.jsonl": lambda: lines(WIDE.to_dict("records")),
    "t.npz": lambda: written(lambda f: np.savez(f, X=X, name=NAMES, columns=list(WIDE)[:-1])),
    "lists.jsonl": lambda: lines(with_vectors(X.tolist()).to_pylist()),
    "nested.jsonl": lambda: lines(
        {"name": name, "data": {"vector": list(row)}} for name, row in zip(NAMES, X, strict=True)
    ),
    "json.csv": lambda: as_text(lambda row: json.dumps(row.tolist())),
    "numpy.csv": lambda: as_text(lambda row: np.array2string(row, precision=20)),
    "lists.zip": lambda: zipped(**{"v.jsonl": FILES["lists.jsonl"]()}),
    "lists.parquet": lambda: written(lambda f: pq.write_table(with_vectors(X.tolist()), f)),
    "tensors.parquet": lambda: written(lambda f: pq.write_table(with_vectors(TENSORS), f)),
    "tensors.arrows": lambda: written(lambda f: arrow_stream(f, with_vectors(TENSORS))),
}


@pytest.fixture(scope="module")
def expected():
    return unbend.UMAP().fit_transform(X)


def check(path, expected):
    result = pd.read_csv(path)
    assert list(result["name"]) == NAMES
    assert same_bits(result[["map_1", "map_2"]].to_numpy(np.float32), expected)


@pytest.mark.parametrize("name", FILES)
def test_a_format_gives_the_librarys_map(run, tmp_path, expected, name, monkeypatch):
    (tmp_path / name).write_bytes(FILES[name]())
    run(f"embed {name} -o m.csv --save-model m.unbend")
    check("m.csv", expected)
    monkeypatch.setattr(json_lines, "_BLOCK_CHARACTERS", 5000)
    run(f"transform m.unbend {name} -o t.csv")
    check("t.csv", expected)


@pytest.mark.parametrize("name", ["t.zip", "t.feather", "lists.parquet"])
def test_a_pipe_may_carry_a_binary_format(expected, name):
    command = [sys.executable, "-m", "unbend", "embed", "-", "-o", "-"]
    result = subprocess.run(command, input=FILES[name](), capture_output=True, check=True)
    check(io.BytesIO(result.stdout), expected)


def test_a_folder_of_parts_is_read_in_order_with_its_partitions(run, tmp_path, expected):
    for part in range(12):
        (folder := tmp_path / "parts" / f"site={'ab'[part // 11]}").mkdir(
            exist_ok=True, parents=True
        )
        WIDE[10 * part : 10 * part + 10].to_parquet(folder / f"part-{part}.parquet", index=False)
    (tmp_path / "parts" / "_SUCCESS").touch()
    run("embed parts -o m.csv")
    check("m.csv", expected)
    assert list(pd.read_csv("m.csv")["site"][109:111]) == ["a", "b"]
    assert "also an input" in run("embed parts -o parts/map.parquet", fails=True)
    WIDE[:5].drop(columns="x3").to_parquet(folder / "part-99.parquet", index=False)
    assert "differ in the columns x3" in run("embed parts -o m.csv", fails=True)


def test_an_index_and_newer_arrow_types_are_carried(run):
    visits = pd.Index(np.random.default_rng(0).permutation(900)[:120], name="visit")
    table, ids = pa.table(WIDE.set_axis(visits)), [uuid.UUID(int=i) for i in range(120)]
    table = table.append_column("view", pa.array(NAMES, pa.string_view()))
    if hasattr(pa, "json_"):
        table = table.append_column("key", pa.array([one.bytes for one in ids], pa.uuid()))
        table = table.append_column("more", pa.array(['{"a": 1}'] * 120, pa.json_()))
    with open("t.arrows", "wb") as file:
        arrow_stream(file, table)
    run("embed t.arrows -o m.csv --save-model m.unbend")
    assert unbend.load("m.unbend").n_features_in_ == 20
    result = pd.read_csv("m.csv")
    assert (list(result["visit"]), list(result["view"])) == (list(visits), NAMES)
    if hasattr(pa, "json_"):
        assert (result["key"][3], result["more"][3]) == (str(ids[3]), '{"a": 1}')


def test_an_npz_names_its_features(run, tmp_path):
    (tmp_path / "t.npz").write_bytes(FILES["t.npz"]())
    run("embed t.npz --carry x3 -o m.csv --save-model m.unbend")
    assert list(unbend.load("m.unbend").feature_names_in_[2:4]) == ["x2", "x4"]
    np.testing.assert_allclose(pd.read_csv("m.csv")["x3"], X[:, 3])


def test_a_row_without_a_vector_keeps_its_line(run, tmp_path):
    vectors = [None if i == 4 else row for i, row in enumerate(X.tolist())]
    (tmp_path / "t.jsonl").write_bytes(lines(with_vectors(vectors).to_pylist()))
    run("embed t.jsonl -o m.csv")
    assert list(np.flatnonzero(pd.read_csv("m.csv")["map_1"].isna())) == [4]
    assert "without a place" in run.warnings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x02\x80\x08\x06", "a binary file"),
        (b'[{"a": 1.5},\n{"a": 2.5}]', "Each line must be one JSON object"),
        (b'{"a": 1.5}\n{"a": "x"}\n', "must keep its type"),
        (b'{"v": [1.5, 2, 3]}\n{"v": [1.5, 2]}\n', "record 2, column 'v' has 2 values"),
        (b'{"v": [1.5, 2], "w": [1.5, 3]}\n', "--part: v, w"),
        (zipped(**{"a.csv": CSV, "b.csv": CSV}), "--part: a.csv, b.csv"),
        (zipped(**{"notes.pdf": "x"}), "no data file"),
        (bz2.compress(CSV)[:-40], "runcated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_names_the_cause(run, tmp_path, content, message):
    (tmp_path / "data").write_bytes(content)
    said = run("embed data -o m.csv", fails=True)
    assert message in said
    assert "--encoding" not in said


def test_a_vast_sheet_is_passed_over_or_refused(run):
    book = openpyxl.Workbook()
    for row in [list(WIDE), *WIDE.to_numpy().tolist()]:
        book.active.append(row)
    book.create_sheet("notes")["XFD1048576"] = "x"
    book.save("t.xlsx")
    run("embed t.xlsx -o m.csv")
    assert "'notes' has a stray cell" in run.warnings
    assert "Ctrl-End" in run("embed t.xlsx --sheet notes -o m.csv", fails=True)
