"""The page's dots, legend, lasso and export."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from playwright.sync_api import expect
from reader import COLUMNS, MARKUP, PLACES

from unbend.plot import html
from unbend.plot.colors import MISSING


def test_it_draws_to_scale_hovers_and_changes_colour(reader):
    reader.open(PLACES, COLUMNS)
    places, colors = reader.dots()
    scale = (places[-1, 0] - places[0, 0]) / 3
    np.testing.assert_allclose(
        (places - places[0]) / scale * (1, -1), PLACES[[3, 0, 4, 2]], atol=0.02
    )
    cat, dog = reader.swatch("cat"), reader.swatch("dog")
    np.testing.assert_allclose(colors, [cat, cat, to_rgb(MISSING), dog], atol=0.02)
    assert reader.hover(places[3]) == {"row": "2", "kind": "dog", "reliability": "0.95"}

    reader.page.select_option("#color", "reliability")
    assert np.argsort(reader.dots()[1][:, 1]).tolist() == [2, 1, 3, 0]  # viridis gains green
    reader.entry("0.8 to 1").click()
    np.testing.assert_allclose(reader.dots()[0], places[1:3], atol=1)


def test_the_legend_filters_and_filters_outlast_a_change_of_colour(reader):
    reader.open(PLACES, COLUMNS)
    places, _ = reader.dots()
    reader.entry("cat").click()
    np.testing.assert_allclose(reader.dots()[0], places[2:], atol=1)
    assert reader.hover(places[2])["row"] == "4"
    reader.entry("cat").click(modifiers=["Shift"])
    reader.page.select_option("#color", "reliability")
    np.testing.assert_allclose(reader.dots()[0], places[:2], atol=1)
    reader.lasso_round(*places)
    assert reader.text("#chips button") == ["kind: only cat ×", "Selection ×"]
    assert [count for count in reader.text(".count") if count != "0 of 0"] == ["1 of 1"] * 2
    reader.page.click("#chips button")
    assert reader.text("#status") == ["4 points · 1 without a place · 2 selected"]
    assert reader.exported_rows() == [0, 3]


def test_the_lasso_takes_what_it_encloses(reader):
    reader.open(PLACES, COLUMNS)
    places, colors = reader.dots()
    # This triangle's bounding box holds the third dot too.
    reader.lasso(places[0] + (-20, 25), places[3] + (15, 15), (places[0, 0] - 20, places[3, 1]))
    assert reader.export() == [
        ["row", "map_1", "map_2", "kind", "reliability"],
        ["0", "1", "0.5", "cat", "0.1"],
        ["3", "0", "0", "cat", "1"],
    ]
    places, _ = reader.dots()  # the table has taken some of their room
    reader.lasso_round(places[3])
    assert (reader.dots()[1][0] > colors[0] + 0.1).all()  # the others fade
    reader.page.keyboard.down("Shift")
    reader.lasso_round(places[2])
    reader.page.keyboard.up("Shift")
    assert reader.exported_rows() == [2, 4]
    reader.entry("dog").click()
    assert reader.exported_rows() == [4]
    reader.page.get_by_text("Selection ×").click()
    expect(reader.page.locator("#download")).to_be_disabled()


def test_it_pans_zooms_and_still_selects_the_right_row(reader):
    reader.open(PLACES)
    places, _ = reader.dots()
    reader.drag((300, 200), (310, 190))
    np.testing.assert_allclose(reader.dots()[0], places + np.array([10, -10]), atol=1)
    reader.page.mouse.move(500, 300)
    reader.page.mouse.wheel(0, 200)
    moved, _ = reader.dots()
    assert np.ptp(moved[:, 0]) < 0.95 * np.ptp(places[:, 0])
    reader.lasso_round(moved[2])
    assert reader.exported_rows() == [4]
    reader.press("Escape")
    reader.page.click("#reset")
    np.testing.assert_allclose(reader.dots()[0], places, atol=1)


def test_markup_shows_as_text(reader):
    title = f"<!--<script>{MARKUP} $data"
    reader.open(
        [0, 1],
        {"first": [1, 2], MARKUP: [MARKUP, "&amp;"]},
        color=MARKUP,
        names=MARKUP,
        title=title,
    )
    page = reader.page
    assert page.title() == page.inner_text("h1") == title
    assert page.locator("#color option").all_inner_texts() == ["first", MARKUP]
    assert page.locator(".label").all_inner_texts() == ["&amp;", MARKUP]
    assert reader.hover(reader.dots()[0][0])[MARKUP] == MARKUP
    page.fill("#search", "<b>")
    page.click("tbody tr")
    assert all(MARKUP in reader.text(part) for part in ("th", "td", "#pinned dd", "#names span"))
    assert page.locator("b").all_text_contents() == ["Too few rows to tell what sets them apart."]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_export_is_exact_and_safe_in_a_spreadsheet(reader, frame):
    formulas = ["=1+1", "+A1", "-1+2", "@A1", "\t=1", "\r=1"]
    texts = ['a "b", c', "two\nlines", "Größe 日本 🐧", MARKUP]
    columns = {
        "=name": formulas + texts,
        "row": np.arange(10) - 2**60,
        "row_": np.r_[-1.5e-7, np.nan, np.arange(8)].astype("f4"),
        "map_1": np.arange(10) > 0,
        "day": (np.datetime64("1969-12-31") + np.arange(10)).astype("M8[us]"),
    }
    reader.open(np.arange(10.0), frame(columns))
    reader.lasso_round(*reader.dots()[0])
    header, *lines = reader.export()
    assert header == ["row", "map_1", "'=name", "row__", "row_", "map_1_", "day"]
    assert [line[2] for line in lines] == [f"'{text}" for text in formulas] + texts
    assert lines[0] == ["0", "0", "'=1+1", str(-(2**60)), "-1.5e-7", "False", "1969-12-31"]
    assert lines[1] == ["1", "1", "'+A1", str(1 - 2**60), "", "True", "1970-01-01"]


def test_the_search_finds_one_of_thousands_of_categories(reader):
    line = np.arange(5000)
    reader.open(np.c_[line, line], {"id": line, "large": line + 2**60}, categorical=["id"])
    assert reader.page.inner_text("#legend p") == "and 4,800 more"
    reader.page.fill("#category", "4321")
    reader.entry("4321").click(modifiers=["Shift"])
    (place,), _ = reader.dots()
    assert reader.hover(place) == {"row": "4321", "id": "4321", "large": str(2**60 + 4321)}


def test_the_policy_forbids_loading_anything(browser, tmp_path):
    html(PLACES, tmp_path / "map.html")
    (tmp_path / "beside.js").write_text("")
    page = browser.new_page()
    page.goto((tmp_path / "map.html").as_uri())
    outcomes = page.evaluate("""async () => {
        const load = new Promise((done) => document.body.append(Object.assign(
            document.createElement("script"),
            { src: "beside.js", onload: () => done("loaded"), onerror: () => done("refused") })));
        return [await load, await fetch("data:,x").then(() => "loaded", () => "refused")];
    }""")
    page.close()
    assert outcomes == ["refused", "refused"]


def test_a_million_sorted_points_open_with_no_class_hiding_another(reader):
    places = np.random.default_rng(1).random((1_000_000, 2), np.float32)
    reader.open(places, {"half": np.arange(len(places)) // 500_000})
    assert reader.page.inner_text("#status") == "1,000,000 points"
    middle = reader.pixels()[200:400, 250:450].mean(axis=(0, 1))
    shares = np.linalg.lstsq(1 - np.c_[reader.swatch("0"), reader.swatch("1")], 1 - middle)[0]
    assert shares.sum() > 0.5
    assert shares[0] == pytest.approx(shares[1], rel=0.1)
    reader.lasso_round((350, 300))
    rows = reader.exported_rows()
    low, high = places[rows].min(axis=0), places[rows].max(axis=0)
    assert 1000 < len(rows) < 4000
    assert rows == np.flatnonzero(((places >= low) & (places <= high)).all(axis=1)).tolist()
