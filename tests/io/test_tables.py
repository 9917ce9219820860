"""Tables as people save them give the clean table's features, or a message with the cause."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbend.io.features import Choice, select
from unbend.io.formats import delimited
from unbend.io.read import read, read_blocks
from unbend.io.rows import Expected, Options

pytestmark = pytest.mark.filterwarnings("ignore:(Left out|Not mapping|Kept):UserWarning")

N = 40
FEATURES = ["length", "mass", "balance"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "kind": rng.choice(["fox", "sea, urchin", 'a "b"'], N),
            "length": rng.normal(40, 5, N).round(1),
            "mass": rng.integers(900, 9000, N),
            "seen": [datetime.date(2021, 1, 1) + datetime.timedelta(3 * i) for i in range(N)],
            "balance": rng.normal(0, 2000, N).round(2),
        }
    )


def features(path, choice=None, **options):
    options = Options(say=lambda _: None, **options)
    return select(read(str(path), options), choice or Choice(), options)


def of_text(folder, text, choice=None, **options):
    (path := folder / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return features(path, choice, **options)


def spelled(frame, spell, **options):
    return frame.assign(balance=frame["balance"].map(spell)).to_csv(index=False, **options)


def plain(frame, **options):
    return frame.to_csv(index=False, **options)


def below_header(frame, line):
    return plain(frame).replace("\n", f"\n{line}\n", 1)


def summary(frame, label, statistic):
    length, mass, balance = frame[FEATURES].agg(statistic)
    return f"{label},{length:.1f},{mass:.0f},,{balance:.2f}\n"


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


WAYS = {
    "plain": plain,
    "semicolons and decimal commas": lambda f: plain(f, sep=";", decimal=","),
    "the same without a header": lambda f: plain(f, sep=";", decimal=",", header=False),
    "quoted decimal commas": lambda f: plain(f, decimal=","),
    "tabs": lambda f: plain(f, sep="\t"),
    "bars": lambda f: plain(f, sep="|"),
    "aligned": lambda f: f[FEATURES].to_string(index=False),
    "byte-order mark": lambda f: "\ufeff" + plain(f),
    "CRLF": lambda f: plain(f, lineterminator="\r\n"),
    "CR": lambda f: plain(f, lineterminator="\r"),
    "blank lines": lambda f: "\n" + plain(f).replace("\n", "\n\n") + "   \n,,,,\n",
    "title": lambda f: "Survey of 2021, second part\n\n" + plain(f),
    "padded title and notes": lambda f: "Survey,,,,\nYear,2021,,,\n,,,,\n" + plain(f),
    "title without a header": lambda f: "Survey\n" + plain(f, header=False),
    "comments": lambda f: "# made by hand\n" + below_header(f, "# checked"),
    "group names": lambda f: ",Body,Body,,Money\n" + plain(f),
    "units": lambda f: below_header(f, ",mm,g,,EUR"),
    "totals": lambda f: plain(f) + summary(f, "Total", "sum"),
    "summaries and a source": lambda f: (
        plain(f) + summary(f, "Mean", "mean") + summary(f, "SD", "std") + ",,,,\nSource: us,,,,\n"
    ),
    "a footnote": lambda f: plain(f) + "\nSource: our survey\n",
    "subtotals": lambda f: (
        plain(f[:25])
        + summary(f[:25], "Subtotal", "sum")
        + plain(f[25:], header=False)
        + summary(f[25:], "Subtotal", "sum")
        + summary(f, "Grand total", "sum")
    ),
    "a total without a label": lambda f: plain(f) + summary(f, "", "sum"),
    "settings": lambda f: "Scale,X200,,,\nGain,5,7,,\n" + plain(f),
    "empty last cells left out": lambda f: plain(f).replace("balance", "balance,notes"),
    "times as header": lambda f: plain(f[FEATURES].set_axis(["0 h", "2 h", "24 h"], axis=1)),
    "Excel's hint": lambda f: "sep=;\n" + plain(f, sep=";"),
    "R's write.csv": lambda f: f.set_axis(map(str, range(1, N + 1))).to_csv(quoting=2),
    "R's write.table": lambda f: f.set_axis(range(1, N + 1)).to_csv(sep="\t", index_label=False),
    "shuffled index": lambda f: f.set_axis(np.random.default_rng(0).permutation(N)).to_csv(),
    "no header": lambda f: plain(f, header=False),
    "numbered header": lambda f: plain(f[FEATURES].set_axis([0, 1, 2], axis=1)),
    "years as header": lambda f: plain(f[FEATURES].set_axis([2001, 2005, 2019], axis=1)),
    "NumPy's header": lambda f: (
        "# length mass balance\n" + plain(f[FEATURES], sep=" ", header=False)
    ),
    "spaces after commas": lambda f: plain(f, quoting=1).replace('","', '", "'),
    "trailing commas": lambda f: plain(f).replace("\n", ",\n"),
    "trailing commas below the header": lambda f: (
        plain(f).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "line breaks in text": lambda f: plain(f.assign(kind=f["kind"] + "\n\nsee note")),
    "thousands": lambda f: spelled(f, "{:,.2f}".format),
    "German thousands": lambda f: spelled(f, german, sep=";", decimal=","),
    "spaced thousands": lambda f: spelled(f, lambda v: f"{v:,.2f}".replace(",", "\u00a0")),
    "currency": lambda f: spelled(f, lambda v: f"(${-v:,.2f})" if v < 0 else f"${v:,.2f}"),
    "unit in each cell": lambda f: spelled(f, lambda v: f"{v} kg".replace("-", "\u2212")),
    "gzip": lambda f: gzip.compress(plain(f).encode()),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_way_of_saving_gives_the_same_features(tmp_path, frame, way):
    np.testing.assert_array_equal(of_text(tmp_path, WAYS[way](frame)).matrix, frame[FEATURES])


@pytest.mark.parametrize("way", ["plain", "line breaks in text", "German thousands", "totals"])
def test_small_blocks_give_the_same_rows(tmp_path, frame, way, monkeypatch):
    whole = of_text(tmp_path, WAYS[way](frame))
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(delimited, "HEAD_ROWS", 18)
    assert len(list(read_blocks(str(tmp_path / "table.csv"), Options()))) > 3
    cut = features(tmp_path / "table.csv")
    np.testing.assert_array_equal(cut.matrix, whole.matrix)
    np.testing.assert_array_equal(cut.numbers, whole.numbers)


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=6, max_size=6),
    st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), max_size=8),
    st.sampled_from(",;\t"),
)
def test_any_float_and_text_survive(tmp_path_factory, values, text, separator):
    frame = pd.DataFrame({"a": values, "note": f"x{text}x", "b": np.arange(6) + 0.5})
    rows = of_text(tmp_path_factory.mktemp("t"), plain(frame, sep=separator), Choice(only=["a,b"]))
    np.testing.assert_array_equal(rows.matrix, frame[["a", "b"]])
    assert [cell.split() for cell in rows.columns["note"].to_pylist()] == [f"x{text}x".split()] * 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1.5,2\n\n2.5,3\n3.5,oops\n4.5,1\n", "'oops' at line 5, column 'b'"),
        ("n,a\nx,oops\ny,2.5\nz,3.5\nw,1\n", "'oops' at line 2, column 'a'"),
        ("a,b\n1.5,2\n2.5,inf\n3.5,1\n", "'inf' at line 3, column 'b'"),
        ("a;b\n1,5;2\n2,5;7\n3.5;1\n4,5;1\n", "'3.5' at line 4"),
        ("a;b\n1.234;2\n2.345;7\n", "--decimal"),
        ('a,b\n"1,234",2\n"2,345",7\n', "--decimal"),
        ("size\n1,5\n2,5\n3,5\n", "--separator"),
        ("0,1\n5,3\n9,2\n7,1\n", "--header or --no-header"),
        ("a,b,c\n1,2,3\n4,5\n6,7,9\n", "Line 3 has 2 cell"),
        ('a,b\n1,x\n5,y\n4,y\n2,"open\n3,z\n', "Line 5 has a quotation mark"),
        ("a,b\n5%,1\n7%,2.5\noops,3\n9%,1\n", "'oops' at line 4"),
        ("a,b\n5 MW,1\n7 MW,2.5\n3 mW,3\n9 MW,1\n", "'3 mW' at line 4"),
        ("a,b\n900,1\n700,2.5\n1.2k,3\n", "'1.2k' at line 4"),
        ("a,b\n<0.1,<0.1\n1.5,2\n2.5,4\n3.5,1\n", "'<0.1' at line 2"),
        ("n,a,b\n#1,1.5,2,x\n#2,2.5,3\n#3,1.5,7\n", "Line 2 has 4 cell"),
        ("n,260,280,320\n" + "x,1.5,0.5,2.5\ny,2.5,3.5,0.5\n" * 5, "--header or --no-header"),
        ("a,b\n1.5,2\n2.5,7\n\nc,d\n3.5,1\n4.5,6\n5.5,3\n", "'c' at line 5"),
        ("a,b\nx,y\nz,w\n", "No column holds measurements"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        ("a,é\n1,2\n".encode("cp1252"), "--encoding"),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding"),
        (gzip.compress(b"a,b\n1,2\n" * 50)[:-12], "Truncated"),
    ],
)
def test_an_unclear_or_faulty_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        of_text(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a;b\n1.234;2\n2.345;7\n", {"decimal": ","}, [[1234, 2], [2345, 7]]),
        ("a;b\n1.234;2,5\n2.345;7\n", {}, [[1234, 2.5], [2345, 7]]),
        ("size\n1,5\n2\n3,5\n", {}, [[1.5], [2], [3.5]]),
        ("0,1\n5,3\n9,2\n", {"header": False}, [[0, 1], [5, 3], [9, 2]]),
        ("0,1\n5,3\n9,2\n", {"header": True}, [[5, 3], [9, 2]]),
        ("a,b\n1,2\n".encode("utf-16"), {"encoding": "utf-16"}, [[1, 2]]),
        ("7,8,9\na,b\n1,2\n5,3\n", {"skip_rows": 1}, [[1, 2], [5, 3]]),
        ("a,b\n1.5,2\n,\n\n2.5,4\n,\n", {}, [[1.5, 2], [np.nan, np.nan], [2.5, 4]]),
        ("a;b\n45,-;50%\n2,5;0\n $- ;7,5%\n", {}, [[45, 0.5], [2.5, 0], [0, 0.075]]),
        ("n,2021,2019\nx,1.5,2.5\n", {"model": Expected(["2019", "2021"], 2)}, [[1.5, 2.5]]),
        ("n,a,b\nx,NA,\ny,2,3\nz,1,9\n", {}, [[np.nan, np.nan], [2, 3], [1, 9]]),
    ],
)
def test_options_and_evidence_settle_a_doubt(tmp_path, text, options, expected):
    np.testing.assert_array_equal(of_text(tmp_path, text, **options).matrix, expected)


def test_only_measurements_are_features(tmp_path, frame):
    rng = np.random.default_rng(1)
    others = {
        "customer_id": rng.integers(10**6, size=N),
        "SUBJID": rng.permutation(10**5)[:N],
        "post": [f"{code:05}" for code in rng.integers(20_000, size=N)],
        "built": rng.integers(1990, 2020, N),
        "logged_at": rng.integers(1.6e9, 1.7e9, N),
        "visit": np.arange(N) % 20,
        "label": rng.integers(3, size=N),
        "won": rng.integers(2, size=N),
        "ticket": [f"A/{i}" if i % 3 == 0 else str(7 * i) for i in range(N)],
        "rare": [1.5] + [None] * (N - 1),
    }
    text = plain(frame.assign(**others))
    rows = of_text(tmp_path, text, Choice(color="won"))
    assert rows.names == FEATURES
    assert rows.columns["post"].to_pylist() == others["post"]
    assert of_text(tmp_path, text, Choice(use=["Built"], carry=["ma*,won"])).names == [
        "length",
        "balance",
        "built",
    ]


def test_a_workbook_is_found_among_notes_and_keeps_its_stored_numbers(tmp_path, frame):
    book, frame = openpyxl.Workbook(), frame.assign(length=1.125 + np.arange(N) / 4)
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    typed = frame.assign(balance=frame["balance"].map(german))
    for row in [["Survey"], [], list(frame), *typed.to_numpy().tolist()]:
        sheet.append([None, *row])
    book.save(path := tmp_path / "book.xlsx")
    np.testing.assert_array_equal(features(path).matrix, frame[FEATURES])

    sheet["C5"] = "1,375"
    sheet["C6"] = "1,6250"
    book.save(path)
    np.testing.assert_array_equal(features(path).matrix, frame[FEATURES])

    sheet["D9"] = "heavy"
    book.copy_worksheet(sheet).title = "More"
    book.save(path)
    with pytest.raises(ValueError, match="--part: Data, More"):
        features(path)
    with pytest.raises(ValueError, match="'heavy' at row 9, column 'mass'"):
        features(path, part="More")
