"""The command loses no row of a table, guesses little, and maps categories."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import points, vote
from sklearn.neighbors import KNeighborsClassifier

import unbend
from unbend.cli import plot
from unbend.io.formats import delimited

N = 150


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.normal(size=(N, 4)), columns=list("abcd"))


@pytest.fixture
def survey(run, rng):
    """Three groups, each with its usual answer to twelve questions."""
    words, groups = np.array(["never", "rarely", "often", "always"]), np.arange(300) % 3
    answers = rng.integers(4, size=(3, 12))[groups]
    answers = np.where(
        rng.random(answers.shape) < 0.25, rng.integers(4, size=answers.shape), answers
    )
    frame = pd.DataFrame(words[answers]).add_prefix("q").assign(age=rng.normal(40, 9, 300).round())
    frame.assign(group=np.array(list("xyz"))[groups]).to_csv("survey.csv", index=False)
    return frame, groups


def test_a_survey_of_words_parts_its_groups(run, survey):
    run("embed survey.csv -q -o m.csv")
    assert "Most of the table is categories" in run.warnings
    assert "--use" in run.warnings
    assert vote(points("m.csv"), survey[1]) < 0.5
    run("embed survey.csv --use 'q*' -o m.csv")
    assert vote(points("m.csv"), survey[1]) > 0.95
    assert "q3=" in run("score survey.csv m.csv --use 'q*' --markers q3=often").split("Features")[1]


def test_new_answers_take_labels_and_report_what_is_unseen(run, survey, monkeypatch):
    frame, groups = survey
    pd.read_csv("survey.csv")[:200].to_csv("old.csv", index=False)
    assert "keeps the labels group" in run("embed old.csv --use 'q*' --save-model m.unbend")
    frame.loc[250, "q1"] = "no idea"
    frame.loc[200:219] = None
    frame[200:].assign(who=range(100)).to_csv("new.csv", index=False)
    monkeypatch.setattr(delimited, "HEAD_ROWS", 12)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 100)
    run("transform m.unbend new.csv --labels group -q -o t.parquet")
    result = pd.read_parquet("t.parquet")
    assert "not seen: no idea" in run.warnings
    assert list(np.flatnonzero(result["unseen_categories"])) == [50]
    assert result["group"][:20].isna().all()
    assert np.mean(result["group"][20:] == np.array(list("xyz"))[groups[220:]]) > 0.95
    assert 0.9 < result["group_confidence"].mean() <= 1
    run("embed old.csv --use 'q*' --keep-labels '' --save-model m.unbend")
    assert "no labels" in run("transform m.unbend new.csv --labels group -o t.csv", fails=True)


@pytest.mark.parametrize("name", ["Max", "Total", "Total protein", "Mean", "Subtotal gastrectomy"])
def test_a_row_is_dropped_for_its_numbers_and_never_for_its_name(run, table, name):
    table.insert(0, "name", [f"p{i}" if i % 50 < 49 else name for i in range(N)])
    table.to_csv("t.csv", index=False)
    run("embed t.csv -o m.csv")
    assert len(points("m.csv")) == N
    table.loc[N] = ["All", *table[list("abcd")].abs().sum()]
    table.set_index("name").abs().to_csv("t.csv")
    run("embed t.csv -q -o m.csv")
    assert len(points("m.csv")) == N
    assert f"Left out line {N + 2}" in run.warnings


def test_annotations_join_by_their_key_even_when_nearly_in_order(run, table):
    names, order = np.array([f"s{i}" for i in range(N)]), np.r_[:10, 11, 10, 12:N]
    table.assign(sample=names).to_csv("t.csv", index=False)
    pd.DataFrame({"sample": names[order], "owner": names[order]})[:-1].to_csv("a.csv", index=False)
    run("embed t.csv --annotations a.csv -q -o m.csv")
    assert list(pd.read_csv("m.csv")["owner"].fillna("")) == [*names[:-1], ""]
    assert "149 of 150 rows match" in run.warnings


def test_rows_with_gaps_lie_among_their_kind(run, rng):
    kinds, holed = rng.integers(2, size=600), rng.random(600) < 0.2
    values = rng.normal(size=(600, 10)) + 6 * kinds[:, None]
    values[holed, 2:] = np.nan
    pd.DataFrame(values).add_prefix("x").to_csv("t.csv", index=False)
    run("embed t.csv -q -o m.csv")
    assert "Filled gaps" in run.warnings
    found = points("m.csv")
    voters = KNeighborsClassifier(1).fit(found[~holed], kinds[~holed])
    assert voters.score(found[holed], kinds[holed]) > 0.95
    assert vote(found, holed.astype(int)) < 0.85  # chance is 0.8


def test_a_model_remembers_its_files_decimal_mark_and_missing_header(run, rng):
    rows = [f"{1 + i % 4}.{rng.integers(1000):03}\t{i % 9},{i}\t{i * i % 50}\n" for i in range(N)]
    Path("t.tsv").write_text("".join(rows))
    run("embed t.tsv -o m.csv --save-model m.unbend")
    Path("one.tsv").write_text("2.500\t5\t10\n")
    Path("two.tsv").write_text("2500\t5,0\t10\n" + rows[0])
    for name in "one", "two":
        run(f"transform m.unbend {name}.tsv -o {name}.csv")
    np.testing.assert_array_equal(points("two.csv"), [points("one.csv")[0], points("m.csv")[0]])


def test_colour_says_what_it_leaves_out_and_a_mapped_label_gets_no_score(run, table, rng):
    table.assign(won=rng.integers(2, size=N)).to_csv("t.csv", index=False)
    run("embed t.csv -q --color won -o m.csv")
    assert "won (label). --color" in run.warnings
    run("score t.csv m.csv --labels won")
    run("embed t.csv -o m.csv")
    assert "--carry 'won'" in run("score t.csv m.csv --labels won", fails=True)


def test_carried_cells_reach_the_output_and_the_page_as_typed(run, table, monkeypatch):
    cells = {"v": ["1.10", "1.1"], "phone": ["+4917012", "+1555"], "land": ["NA", "DE"]}
    cells |= {"genotype": ["+/+", "-/-"], "note": ["=1+1", "x"], "digit": ["8", "9"]}
    table.assign(**{n: pair * (N // 2) for n, pair in cells.items()}).to_csv("t.csv", index=False)
    run("embed t.csv --carry v,phone,digit -o m.csv")
    result = pd.read_csv("m.csv", dtype=str, keep_default_na=False)[list(cells)][:2]
    assert result.to_dict("list") == cells | {"note": ["'=1+1", "x"]}
    seen = {}
    monkeypatch.setattr(plot.unbend.plot, "html", lambda *a, texts, **_: seen.update(a[2] | texts))
    run("plot m.csv -o m.html")
    assert {name: list(map(str, seen[name][:2])) for name in cells} == cells
    assert seen["digit"].dtype.kind == "i"


def test_a_target_that_is_locked_does_not_cost_the_result(run, table, tmp_path, monkeypatch):
    table.to_csv("t.csv", index=False)
    Path("m.csv").write_text("old")
    replace = Path.replace

    def as_windows_does(draft, target):
        if target.name == "m.csv":
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", as_windows_does)
    said = run("embed t.csv -o m.csv --save-model m.unbend", fails=True)
    (spare,) = tmp_path.glob("m-*.csv")
    assert spare.name in said
    assert Path("m.csv").read_text() == "old"
    np.testing.assert_array_equal(points(spare), unbend.load("m.unbend").embedding_)


def test_termination_leaves_no_draft(run, table, tmp_path):
    table.to_csv("t.csv", index=False)
    run("embed t.csv --save-model m.unbend")
    command = [sys.executable, "-m", "unbend", "transform", "m.unbend", "-", "-o", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        sightings = 0
        while sightings < 5:  # the probe's draft is gone at once
            assert process.poll() is None
            sightings = sightings + 1 if any(tmp_path.glob(".unbend-*")) else 0
            time.sleep(0.02)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert {path.name for path in tmp_path.iterdir()} == {"t.csv", "m.unbend"}


def test_a_name_with_a_number_does_not_make_spaces_the_separator(run, table):
    names = [f"Sample {i}" for i in range(N)]
    (100 + 10 * table).astype(int).set_axis(pd.Index(names, name="sample name")).to_csv("t.csv")
    run("embed t.csv -o m.csv")
    assert list(pd.read_csv("m.csv")["sample name"]) == names


@pytest.mark.parametrize("key", ["two columns", "beside row numbers", "other heading", "ids"])
def test_annotations_join_by_the_real_key(run, table, key):
    names = np.array([f"s{i}" for i in range(N)])
    ours = {
        "two columns": {"subject": names[np.arange(N) // 2], "visit": ["u", "v"] * (N // 2)},
        "ids": {"id": 1000 + 7 * np.arange(N)},
    }.get(key, {"sample": names, "batch": "b"})
    notes = pd.DataFrame(ours).assign(truth=names).sample(frac=1, random_state=0)
    counted = key in ("two columns", "beside row numbers")
    notes = notes if counted else notes.rename(columns={"sample": "name", "id": "patient"})
    pd.concat([pd.DataFrame(ours), table], axis=1).to_csv("t.csv", index=counted)
    notes.reset_index(drop=True)[:-1].to_csv("a.csv", index=counted)
    run("embed t.csv --annotations a.csv -o m.csv")
    assert np.sum(pd.read_csv("m.csv")["truth"] == names) == N - 1


def test_zeros_prove_no_total_and_row_numbers_hide_none(run, table):
    films = table[["a"]].assign(**dict.fromkeys("uvwxyz", 0), drama=np.isin(range(N), (1, 6)) * 1)
    films.set_axis(["Total Recall" if i == 6 else f"F{i}" for i in range(N)]).to_csv("t.csv")
    run("embed t.csv -o m.csv")
    assert len(points("m.csv")) == N
    shops = table.abs().assign(shop="s")
    shops.loc[N] = [*table.abs().sum(), "All"]
    shops.to_csv("t.csv")
    run("embed t.csv -o m.csv")
    assert len(points("m.csv")) == N


def test_a_query_in_another_unit_is_refused(run, table):
    for name, unit in ("t.csv", " kg"), ("q.csv", " g"):
        table.assign(a=table["a"].round(2).astype(str) + unit).to_csv(name, index=False)
    run("embed t.csv --save-model m.unbend")
    assert "is in g, but the model's is in kg" in run("transform m.unbend q.csv -o m.csv", True)


def test_clusters_beside_a_map_are_no_axis_and_votes_no_other_order(run, table, rng):
    table.assign(kind=rng.choice(list("xyz"), N)).to_csv("t.csv", index=False)
    run("embed t.csv --save-model m.unbend")
    run("transform m.unbend t.csv --labels kind -o m.csv")
    foreign = pd.read_csv("m.csv")[["map_1", "map_2"]].set_axis(["u", "v"], axis=1)
    foreign.assign(seurat_clusters=rng.integers(12, size=N)).to_csv("f.csv", index=False)
    assert run("score t.csv m.csv -q") == run("score t.csv f.csv -q")
