"""How soon the page of a million rows answers, in headless Chromium without a graphics card."""

import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import unbend
from benchmarks.data import Setup
from benchmarks.harness import heading, row, timed

_ROWS, _KINDS, _STEPS = 1_000_000, 30, 5
_CORNER = {"x": 300, "y": 300, "width": 8, "height": 8}  # a screenshot waits for the picture


def _write(path: Path) -> float:
    rng = np.random.default_rng(0)
    kinds = rng.integers(_KINDS, size=_ROWS)
    points = np.float32(8 * rng.normal(size=(_KINDS, 2))[kinds] + rng.normal(size=(_ROWS, 2)))
    texts = [f"item {i} of kind {kind}" for i, kind in enumerate(kinds)]
    columns = {"kind": kinds, "value": rng.random(_ROWS, np.float32), "text": texts}
    return timed(lambda: unbend.plot.html(points, path, columns, names="kind"))[0]


def run(setup: Setup) -> None:
    heading("The page of a million rows", "step", "median, s", "slowest, s")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        seconds = _write(path := Path(folder, "map.html"))
        row([f"writing it ({path.stat().st_size / 1e6:.0f} MB)", f"{seconds:.2f}", None])
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1200, "height": 750})
        page.mouse.move(400, 300)

        def answer(act, step: int) -> None:
            act(step)
            page.wait_for_selector("body[aria-busy=false]")
            page.screenshot(clip=_CORNER)

        for name, act in {
            "opening it": lambda _: page.goto(path.as_uri()),
            "a zoom step": lambda _: page.mouse.wheel(0, -100),
            "a change of colour": lambda i: page.select_option("#color", index=(i + 1) % 2),
            "a search": lambda i: page.fill("#search", "item 4321"[: 5 + i]),
        }.items():
            times = [timed(answer, act, step)[0] for step in range(_STEPS)]
            row([name, f"{statistics.median(times):.2f}", f"{max(times):.2f}"])
