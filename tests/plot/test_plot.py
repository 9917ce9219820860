"""Figures, and the reading of columns and choice of colours that pages share with them."""

import datetime
import subprocess
import sys
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

from unbend.plot import html, palette, save, scatter
from unbend.plot.colors import MISSING, PLAIN
from unbend.plot.columns import read_column

DAY = datetime.date(2024, 2, 29)
NOON_IN_TOKYO = pd.Timestamp("2024-02-29 12:00", tz="Asia/Tokyo")


def cloud(n):
    return np.random.default_rng(1).random((n, 2))


def draw(color, embedding=None, **options):
    embedding = cloud(len(color)) if embedding is None else embedding
    return scatter(embedding, color, ax=Figure().subplots(), **options)


def listed(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def colors_by_row(ax):
    """For a map whose first coordinate rises with the row."""
    dots = ax.collections[0]
    return dots.get_facecolors()[np.argsort(dots.get_offsets()[:, 0].data), :3]


@pytest.mark.parametrize(
    ("color", "labels"),
    [
        (["c10", "c2", None, "C3", "", np.nan], ["c2", "C3", "c10", "missing"]),
        (np.array([b"b", b"a"]), ["a", "b"]),
        ([True, None, False], ["False", "True", "missing"]),
        (np.array([10, -1, 2]), ["-1", "2", "10"]),
        (np.array([2, np.nan, 1]), ["1", "2", "missing"]),
        (np.ma.array([4, 5, 6], mask=[0, 1, 0]), ["4", "6", "missing"]),
        ([1, "one"], ["1", "one"]),
        ([2**70, 1], ["1", str(2**70)]),
        ([0.5, 0.5], ["0.5"]),
        ([None, None], ["missing"]),
        ([DAY, pd.NaT], ["2024-02-29", "missing"]),
        (pd.Series([2**60 + 1, None], dtype="Int64"), [str(2**60 + 1), "missing"]),
        (pd.Series(["a", pd.NA], dtype="string"), ["a", "missing"]),
        (pd.Categorical(["high", "low"], ["low", "unused", "high"]), ["low", "high"]),
        (pd.Series([0.5, 0.25], dtype="category"), ["0.25", "0.5"]),
        (pd.Series([NOON_IN_TOKYO]), ["2024-02-29T03:00:00"]),
        (pl.Series([NOON_IN_TOKYO.to_pydatetime()]), ["2024-02-29T03:00:00"]),
        (
            pl.Series(["high", None, "low"], dtype=pl.Enum(["low", "high"])),
            ["low", "high", "missing"],
        ),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ["a", "b"]),
        (pl.Series([True, None]), ["True", "missing"]),
    ],
)
def test_categories_are_recognised_and_listed_in_order(color, labels):
    assert listed(draw(color)) == labels


@pytest.mark.parametrize(
    ("color", "categorical"),
    [
        (np.arange(40), None),
        (np.arange(40) * 1e-30, None),
        (np.arange(5), False),
        (np.arange(5, dtype="f2"), None),
        ([-np.inf, 1, 2, 3, 4, np.inf], None),
        (np.datetime64("1960-01-01") + np.arange(40), None),
        (pd.Series(pd.to_timedelta(np.arange(40), unit="h")), None),
    ],
)
def test_amounts_get_a_scale_that_brightens_with_them(color, categorical):
    ax = draw(color, np.arange(len(color)), categorical=categorical)
    assert ax.get_legend() is None
    assert len(ax.figure.axes) == 2
    green = colors_by_row(ax)[:, 1]
    assert (np.diff(green) >= 0).all()
    assert green[-1] - green[0] > 0.7


def test_the_keys_show_the_colours_that_the_rows_have():
    ax = draw([0.5, 2.5, 0.5, 1.5], np.arange(4), categorical=True)
    key = dict(zip(listed(ax), ax.get_legend().legend_handles, strict=True))
    expected = [to_rgb(key[label].get_color()) for label in ("0.5", "2.5", "0.5", "1.5")]
    np.testing.assert_allclose(colors_by_row(ax), expected)
    assert len(set(expected)) == 3

    ax = draw(np.linspace(0, 1, 101), np.arange(101))
    ticks = [float(text.get_text()) for text in ax.figure.axes[1].get_yticklabels()]
    np.testing.assert_allclose(ticks, np.linspace(0, 1, len(ticks)))
    viridis = matplotlib.colormaps["viridis"](np.linspace(0, 1, 101))[:, :3]
    np.testing.assert_allclose(colors_by_row(ax), viridis, atol=0.03)


def test_an_outlier_does_not_take_the_scale_but_a_rare_signal_does():
    values = np.r_[np.linspace(0, 1, 49), 1e9]
    assert np.ptp(colors_by_row(draw(values, np.arange(50)))[:49, 1]) > 0.8
    rare = np.r_[np.zeros(998), 50, 100]
    assert len(np.unique(colors_by_row(draw(rare, np.arange(1000))), axis=0)) == 3


def test_missing_values_are_grey_and_underneath():
    colors = draw(["a", None] * 50).collections[0].get_facecolors()[:, :3]
    assert (colors == to_rgb(MISSING)).all(axis=1).tolist() == [True] * 50 + [False] * 50


def test_among_a_million_sorted_rows_no_class_hides_another(tmp_path):
    save(cloud(1_000_000), tmp_path / "map.png", np.arange(1_000_000) // 500_000, legend="none")
    middle = imread(tmp_path / "map.png")[400:800, 600:1000, :3].mean(axis=(0, 1))
    inks = 1 - colors_by_row(draw([0, 1], [0, 1]))
    shares = np.linalg.lstsq(inks.T, 1 - middle)[0]
    assert shares.sum() > 0.5
    assert shares[0] == pytest.approx(shares[1], rel=0.1)


def test_a_label_on_the_map_lies_on_the_larger_piece_of_its_category():
    pieces = np.repeat([[0, 0], [20, 0], [0, 20], [40, 40]], [120, 90, 90, 100], axis=0)
    ax = draw(["split"] * 300 + ["whole"] * 100, pieces + cloud(400), legend="on map")
    places = {text.get_text(): np.floor(text.xy).tolist() for text in ax.texts}
    assert places == {"split": [0, 0], "whole": [40, 40]}
    assert ax.get_legend() is None


def test_labels_on_the_map_do_not_overprint_at_any_size():
    labels = [f"category {i % 12}" for i in range(600)]
    ax = draw(labels, np.random.default_rng(0).normal(size=(600, 2)), legend="on map")
    for size in (8, 6), (3, 2):
        ax.figure.set_size_inches(size)
        ax.figure.draw_without_rendering()
        boxes = [Text.get_window_extent(text) for text in ax.texts if text.get_visible()]
        assert len(boxes) >= 3
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_a_category_keeps_its_colour_in_a_panel_that_lacks_others():
    kinds = pd.Series(list("abcd"))
    whole = colors_by_row(draw(kinds, np.arange(4)))
    for color, colors in (kinds.astype("category"), None), (kinds, palette(kinds)):
        part = draw(color[2:], np.arange(2), palette=colors)
        np.testing.assert_array_equal(colors_by_row(part), whole[2:])
        assert listed(part) == ["c", "d"]


@pytest.mark.parametrize(
    ("color", "colors", "expected"),
    [
        (list("abc"), ["red", "blue"], ["red", "blue", "red"]),
        ([7, 8], {8: "red"}, [PLAIN, "red"]),
        (list("ab"), "tab10", ["tab:blue", "tab:orange"]),
        ([0.0, 0.5, 1.0], ["black", "white"], ["black", "grey", "white"]),
    ],
)
def test_a_palette_sets_the_colours(color, colors, expected):
    found = colors_by_row(draw(color, np.arange(len(color)), palette=colors))
    np.testing.assert_allclose(found, list(map(to_rgb, expected)), atol=0.01)


def test_many_categories_go_on_the_map_only_where_they_have_room():
    labels = np.arange(10_000) % 50
    grid = 5 * np.c_[labels % 7, labels // 7]
    apart = draw(labels, grid + cloud(10_000), categorical=True)
    assert len(apart.texts) == len(np.unique(colors_by_row(apart), axis=0)) == 50
    mixed = np.random.default_rng(0).normal(size=(10_000, 2))
    assert len(listed(draw(labels, mixed, categorical=True))) == 50


def test_of_thousands_of_categories_the_largest_are_listed():
    names = listed(draw([f"id{i}" for i in range(5000)] + ["id4321"]))
    assert names[-2:] == ["id4321", "and 4,950 more"]


@pytest.mark.parametrize("legend", ["side", "on map"])
def test_the_callers_text_is_drawn_as_it_is(tmp_path, legend):
    labels = ["_hidden", r"$\nonsense$", "</script><b>x"]
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        save(cloud(3), tmp_path / "a.svg", labels, legend=legend, title="$a_$", color_name="$b^$")
        save(cloud(3), tmp_path / "b.svg", pd.Series([0.1, 0.2, 0.3], name="$c^$"))
    texts = {
        text for name in "ab" for text in ET.parse(tmp_path / f"{name}.svg").getroot().itertext()
    }
    assert {"$a_$", "$c^$"} <= texts
    if legend == "side":
        assert {*labels, "$b^$"} <= texts
    else:  # a halo turns text into outlines; a formula would have failed to parse above
        assert {text.get_text() for text in draw(labels, legend=legend).texts} == set(labels)


def test_rows_without_a_place_are_left_out_and_further_columns_ignored():
    ax = draw(["a", "b", "c"], [[0, 1, np.nan], [np.nan, 3, 0], [4, 5, 6]])
    assert sorted(ax.collections[0].get_offsets().tolist()) == [[0, 1], [4, 5]]
    assert listed(ax) == ["a", "c"]
    assert ax.get_aspect() == 1


@pytest.mark.parametrize(
    ("suffix", "start"), [("PNG", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_a_large_map_makes_a_small_file_of_the_format_named(tmp_path, suffix, start):
    save(np.random.default_rng(0).normal(size=(50_000, 2)), tmp_path / f"map.{suffix}")
    written = (tmp_path / f"map.{suffix}").read_bytes()
    assert written.startswith(start)
    assert len(written) < 700_000


@pytest.mark.parametrize(
    ("write", "name", "arguments", "message"),
    [
        (save, "a.jpg", {}, r"\.png, \.svg or \.pdf"),
        (save, "a.png", {"embedding": np.zeros((0, 2))}, "shape"),
        (save, "a.png", {"embedding": [["a", "b"]]}, "real numbers"),
        (save, "a.png", {"embedding": [[0, 0], [0, np.inf]]}, "Row 1 .* infinite"),
        (save, "a.png", {"embedding": [[0, np.nan]]}, "nothing to draw"),
        (save, "a.png", {"color": [1, 2]}, "each of the 3 rows"),
        (save, "a.png", {"color": np.ones(3, complex)}, "real numbers, text"),
        (save, "a.png", {"color": list("abc"), "categorical": False}, "along a scale"),
        (save, "a.png", {"legend": "top"}, "legend must be"),
        (save, "a.png", {"size": 0}, "size must be"),
        (save, "a.png", {"color": list("abc"), "palette": "nope"}, "not one of matplotlib's"),
        (save, "a.png", {"color": list("abc"), "palette": ["nope"]}, "must hold colours"),
        (html, "a.html", {"neighbors": [[1], [2], [3]]}, "row numbers below 3"),
        (html, "a.html", {"names": ["a", "b"]}, "names must have one value for each"),
        (html, "a.html", {"columns": [1, 2, 3]}, "mapping"),
        (html, "a.html", {"columns": {"a": [1]}}, "column 'a' must have"),
        (html, "a.html", {"columns": {1: [1, 2, 3], "1": [1, 2, 3]}}, "Several columns"),
        (html, "a.html", {"color": "b"}, "no column named 'b'"),
        (html, "a.html", {"categorical": ["c"]}, "no column named 'c'"),
    ],
)
def test_bad_input_is_explained_and_leaves_the_old_file(tmp_path, write, name, arguments, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        write(path=tmp_path / name, **{"embedding": cloud(3)} | arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_figures_and_pyplot_load_only_when_needed(tmp_path):
    code = """
import sys, unbend
unbend.plot.html([0, 1], "map.html", {"a": [0.5, 1.5]})
unbend.quality.cluster_markers([[0], [1]], [0, 1])
assert not {"sklearn", "scipy.stats", "matplotlib.figure"} & set(sys.modules)
unbend.plot.save([0, 1], "map.png", [0.5, 1.5])
assert "matplotlib.pyplot" not in sys.modules
import matplotlib
matplotlib.use("agg")
ax = unbend.plot.scatter([0, 1])
assert sys.modules["matplotlib.pyplot"].gcf() is ax.figure
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("container", [pd.array, pd.Index, pd.Categorical, pd.Series])
def test_large_ids_beside_a_gap_keep_their_digits(container):
    ids = pd.array([2**60 + 1, 2**60 + 2, None], dtype="Int64")
    assert read_column(container(ids), 3, "color").values.tolist() == [2**60 + 1, 2**60 + 2]
