"""Finding things on the page: names, search, pinned rows, keys, touch and a notebook."""

import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from reader import COLUMNS, PLACES

from unbend.plot import explore, html

GROUPS = np.arange(400) % 4
NOISE = np.random.default_rng(0).normal(size=(400, 3))
BLOBS = np.array([[0, 0], [30, 0], [0, 15], [30, 15]])[GROUPS] + NOISE[:, :2]
SUBJECTS = np.array(["Chess", "fonts", "audio", "café"])[GROUPS]
TABLE = {
    "shelf": np.array(["games", "other"])[GROUPS.clip(max=1)],
    "text": [f"the tool no{i} for {subject}" for i, subject in enumerate(SUBJECTS)],
    "size": np.float32(np.where(GROUPS == 0, 0.7, 10.7) + np.arange(400) // 200),
    "noise": NOISE[:, 2],
}


def test_names_grow_finer_with_the_zoom_follow_filters_and_never_overprint(reader):
    fine = [f"part {i % 200} of a long name" for i in range(400)]
    reader.open(BLOBS, TABLE, names=[SUBJECTS, fine])
    assert sorted(reader.text("#names span")) == sorted(SUBJECTS[:4])
    chess = reader.page.locator("#names").get_by_text("Chess").bounding_box()
    reader.entry("games").click()
    assert "Chess" not in reader.text("#names span")
    reader.entry("games").click()
    reader.page.mouse.move(chess["x"], chess["y"])
    reader.page.mouse.wheel(0, -600)
    names = reader.text("#names span")
    assert len(names) > 3
    assert all(int(name.split()[1]) % 4 == 0 for name in names)  # they are the chess group's
    boxes = [
        list(span.bounding_box().values()) for span in reader.page.locator("#names span").all()
    ]
    corners, sizes = np.hsplit(np.array(boxes), 2)
    reaches = (corners[:, None] < corners + sizes).all(axis=2)
    assert (reaches & reaches.T).sum() == len(boxes)


def test_a_search_marks_counts_and_explains_its_matches(reader):
    reader.open(BLOBS, TABLE)
    reader.page.fill("#search", "0.7")
    reader.page.select_option("#scope", "in size (50)")
    assert reader.text("#status") == ["400 points · 50 matches"]
    reader.page.fill("#search", "")
    for query, count in ("CAFE", 100), ("for no39", 11), ("nothing", 0), ("chess", 100):
        reader.page.fill("#search", query)
        assert reader.text("#status") == [f"400 points · {count} matches"]
    assert reader.text("#legend .count") == ["100 of 100", "0 of 300"]
    assert sorted(reader.text("#apart span")) == [
        "shelf = games (100%, elsewhere 0%)",
        "size is lower (mean 1.2, elsewhere 11.2)",
        "text has chess 100%",
    ]
    assert reader.text("td:first-child") == list(map(str, range(0, 200, 4)))
    reader.page.click("#more")
    assert len(reader.text("tbody tr")) == 100
    assert reader.exported_rows() == list(range(0, 400, 4))
    rows, columns = np.nonzero(reader.pixels().min(axis=2) < 0.5)
    assert rows.min() > 250  # only the lower left group keeps its colour
    assert columns.max() < 300


def test_findings_follow_ranks_and_gaps_and_tell_close_numbers_apart(reader):
    ours = GROUPS == 0
    income = np.where(ours, 60.0, 50.0) + NOISE[:, 2] + 1e5 * (np.arange(400) == 1)
    columns = {"income": income.round(), "lat": 52.52 + 1e-4 * (ours + NOISE[:, 2] / 9)}
    reader.open(BLOBS, columns | {"age": np.where(ours, np.nan, NOISE[:, 0]), "of": SUBJECTS})
    reader.page.fill("#search", "chess")
    assert {
        "income is higher (median 60, elsewhere 50)",
        "lat is higher (mean 52.5201, elsewhere 52.52)",
        "age = missing (100%, elsewhere 0%)",
    } <= set(reader.text("#apart span"))


def test_a_pinned_row_shows_its_whole_text_and_its_true_neighbours(reader):
    long = {f"text {i}": ["word " * 400 + "end", "b", "c", "d", "e"] for i in range(15)}
    neighbors = [[0, 2, 3], [1, -1, -1], [2, 0, 1], [3, 0, 4], [4, 0, 2]]
    reader.open(PLACES, COLUMNS | long, neighbors=neighbors, notes={"kind": "What it is."})
    assert reader.text("#note") == ["What it is."]
    places, _ = reader.dots()
    tip = reader.hover(places[1])
    assert tip["text 0"].endswith("…")
    assert f"{18 - len(tip)} more columns" in reader.text("#tip p")[0]
    box = reader.page.locator("#tip").bounding_box()
    assert 0 <= box["y"] <= box["y"] + box["height"] <= 600
    reader.page.mouse.click(*map(float, places[1]))
    assert reader.pinned() == 0
    assert long["text 14"][0] in reader.text("#pinned dd")
    assert reader.text("#neighbors .count") == ["3", "1"]
    image = reader.pixels().min(axis=2)
    halfway = [image[y - 2 : y + 3, x - 2 : x + 3].min() for x, y in (places + places[1]) // 2]
    assert [ink < 0.7 for ink in halfway] == [True, True, False, True]
    reader.page.click("#neighbors button")
    assert reader.pinned() == 2
    assert reader.text("#neighbors .count")[1] == "no place"


def test_keys_move_zoom_read_select_and_reach_every_row_of_a_pile(reader):
    reader.open([[-1, -1], [0, 0], [0, 0], [0, 0], [1, 1]], {"id": list("abcde")})
    places, _ = reader.dots()
    reader.press("ArrowLeft")
    np.testing.assert_allclose(reader.dots()[0] - places, [[60, 0]] * 3, atol=1)
    reader.press("0", "-", "-")
    np.testing.assert_allclose(np.ptp(reader.dots()[0], axis=0), np.ptp(places, axis=0) / 2, atol=2)
    reached = []
    for key in "Enter", "n", "n", "n", "p":
        reader.press(key)
        reached.append(reader.pinned())
    assert reached == [1, 2, 3, 1, 3]
    reader.press("Escape", "0", "+", "+", "s")
    assert (reader.pinned(), reader.exported_rows()) == (None, [1, 2, 3])
    reader.press("Escape")
    assert reader.text("#status") == ["5 points"]
    reader.press("Control+z", "/", "s")  # which is typed, and selects nothing
    assert reader.text("#status") == ["5 points · 3 selected · 0 matches among them"]


def test_a_tap_pins_a_finger_pans_and_a_pinch_zooms(reader):
    reader.open(PLACES, COLUMNS)
    places, _ = reader.dots()
    touches = reader.page.context.new_cdp_session(reader.page)

    def move(starts, ends):
        for kind, points in ("touchStart", starts), ("touchMove", ends), ("touchEnd", []):
            fingers = [{"x": x, "y": y} for x, y in points]
            touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    move([(200, 300), (500, 300)], [(250, 300), (450, 300)])
    pinched = (350, 300) + (places - (350, 300)) * 2 / 3
    np.testing.assert_allclose(reader.dots()[0], pinched, atol=2)
    move([(200, 300)], [(230, 340)])
    np.testing.assert_allclose(moved := reader.dots()[0], np.add(pinched, (30, 40)), atol=2)
    reader.page.touchscreen.tap(*map(float, moved[2] + 10))
    assert reader.pinned() == 4


def test_a_lasso_takes_no_row_out_of_view_and_a_slip_loses_nothing(reader):
    reader.open(PLACES, COLUMNS)
    reader.drag((300, 200), (400, 200))  # row 2 now lies under the legend
    reader.lasso((500, 80), (990, 80), (990, 590), (500, 590))
    assert reader.exported_rows() == [4]
    reader.drag((100, 100), (108, 101), (109, 106))
    reader.lasso_round((60, 150))
    assert reader.exported_rows() == [4]
    reader.lasso_round(reader.dots()[0][0])
    assert reader.exported_rows() == [3]
    reader.page.click("#undo")
    assert reader.exported_rows() == [4]


def test_a_narrow_window_and_the_back_button_leave_the_page_whole(reader):
    reader.open(PLACES, COLUMNS | {"a name " * 20: [1] * 5}, title="A long title " * 9)
    page, (places, _) = reader.page, reader.dots()
    reader.press("s")
    page.set_viewport_size({"width": 360, "height": 640})
    for control in page.locator("header > :visible").all():
        box = control.bounding_box()
        assert 0 <= box["x"] <= box["x"] + box["width"] <= 360
    assert reader.exported_rows() == [0, 2, 3, 4]
    reader.press("Escape")
    page.set_viewport_size({"width": 1000, "height": 600})
    np.testing.assert_allclose(reader.dots()[0], places, atol=1)
    page.select_option("#color", "reliability")
    page.goto("about:blank")
    page.go_back()
    is_kind = page.input_value("#color") == "kind"
    assert ("cat" in reader.text(".label")) == is_kind
    assert (len(np.unique(reader.dots()[1], axis=0)) == 3) == is_kind


def test_a_crowd_is_darker_than_a_sheet_that_is_covered_too(reader):
    places = np.random.default_rng(0).random((300_000, 2)) * (0.4, 0.2)
    places[100_000:] = places[100_000:] / 4 + (0.5, 0.075)
    reader.open(places, left_out=["gene A", "gene B"])
    ink = 1 - reader.pixels()[310:340, :, 0].mean(axis=0)
    assert ink[640:690].mean() > 1.5 * ink[100:400].mean() > 0.2
    assert reader.text("#left-out > *")[1] == "gene A, gene B"


def test_a_notebook_reads_the_selection(browser):
    widget = explore(BLOBS, TABLE, height=500)
    page = browser.new_page()
    page.evaluate(
        """async (state) => {
            const url = URL.createObjectURL(new Blob([state._esm], { type: "text/javascript" }));
            const save_changes = () => (window.sent = [...new Uint8Array(state.selection.buffer)]);
            const model = { get: (k) => state[k], set: (k, v) => (state[k] = v), save_changes };
            (await import(url)).default.render({ model, el: document.body });
        }""",
        widget.get_state(["_esm", "_page", "height"]),
    )
    page.frame_locator("iframe").locator("#search").fill("audio")
    page.wait_for_function("window.sent?.length")
    assert not len(widget.selection)
    widget.set_state({"selection": memoryview(bytes(page.evaluate("sent")))})
    page.close()
    assert widget.selection.tolist() == list(range(2, 400, 4))


def test_firefox_draws_the_map(tmp_path):
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on PATH")
    page, shot, colors = tmp_path / "map.html", tmp_path / "map.png", ["#ff0000", "#00ff00"]
    html(BLOBS, page, TABLE, names=SUBJECTS, palette={"shelf": colors})
    options = "--headless", "--offline", "--profile", tmp_path, "--window-size=1000,600"
    command = [firefox, *options, "--screenshot", shot, page.as_uri()]
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    image = imread(shot)[60:, :740, :3]
    red, green = (np.argwhere(np.abs(image - to_rgb(c)).max(axis=2) < 0.4) for c in colors)
    assert 2 < len(green) / len(red) < 5
    assert (np.abs(red - (430, 80)) < 100).all()
    assert (image.max(axis=2) < 0.3).sum() > 50  # the names
