"""Reads a page in a real browser. Points are found by their pixels, as a person finds them."""

import csv
import io
import re

import numpy as np
from matplotlib.image import imread
from playwright.sync_api import expect
from scipy import ndimage

from unbend.plot import html

MARKUP = "</script><b>x"
# From left to right, the rows are 3, 0, 4 and 2.
PLACES = np.array([[1, 0.5], [np.nan, 0], [3, 1.5], [0, 0], [2, -0.1]], np.float32)
COLUMNS = {"kind": ["cat", "dog", "dog", "cat", None], "reliability": [0.1, 0.5, 0.95, 1.0, 0.0]}


class Reader:
    def __init__(self, page, path):
        self.page, self.path = page, path

    def open(self, *arguments, **options):
        html(arguments[0], self.path, *arguments[1:], **options)
        self.page.goto(self.path.as_uri())
        self.settle()

    def settle(self):
        self.page.evaluate("() => new Promise(requestAnimationFrame)")  # a resize is seen by then
        self.page.wait_for_selector("body[aria-busy=false]")

    def text(self, selector):
        self.settle()
        return self.page.locator(selector).all_text_contents()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def pinned(self):
        """The number of the pinned row."""
        self.settle()
        title = self.page.locator("#pinned h2").first
        return int(title.inner_text().split()[1]) if title.is_visible() else None

    def pixels(self):
        """The window, with everything but the map blanked."""
        self.page.mouse.move(0, 0)
        self.settle()
        box = {side: round(at) for side, at in self.page.locator("#map").bounding_box().items()}
        shot = self.page.screenshot(style="#tip, #chips, #names, #aim { visibility: hidden }")
        image = imread(io.BytesIO(shot))[..., :3]
        image[: box["y"] + 1] = image[:, box["width"] - 1 :] = 1
        image[box["y"] + box["height"] - 1 :] = 1
        return image

    def dots(self):
        """The place and the colour of each dot, from left to right."""
        image = self.pixels()
        boxes = ndimage.find_objects(ndimage.label(image.min(axis=2) < 0.97)[0])
        places = sorted(((x.start + x.stop) // 2, (y.start + y.stop) // 2) for y, x in boxes)
        return np.array(places), np.array([image[y, x] for x, y in places])

    def entry(self, label):
        return self.page.locator("#legend").get_by_title(label, exact=True)

    def swatch(self, label):
        style = self.entry(label).locator(".swatch").get_attribute("style")
        return np.array(re.findall(r"\d+", style)[:3], float) / 255

    def drag(self, *corners):
        self.page.mouse.move(*map(float, corners[0]))
        self.page.mouse.down()
        for corner in corners[1:]:
            self.page.mouse.move(*map(float, corner), steps=2)
        self.page.mouse.up()
        self.settle()

    def lasso(self, *corners):
        self.page.click("#lasso")
        self.drag(*corners)

    def lasso_round(self, *places):
        (left, top), (right, bottom) = np.min(places, 0) - 12, np.max(places, 0) + 12
        self.lasso((left, top), (right, top), (right, bottom), (left, bottom))

    def hover(self, place):
        self.page.mouse.move(*map(float, place))
        expect(self.page.locator("#tip")).to_be_visible()
        names, values = (
            self.page.locator(f"#tip {tag}").all_text_contents() for tag in ("dt", "dd")
        )
        return dict(zip(names, values, strict=True))

    def export(self):
        self.settle()
        with self.page.expect_download() as download:
            self.page.click("#download")
        with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))

    def exported_rows(self):
        return [int(line[0]) for line in self.export()[1:]]
