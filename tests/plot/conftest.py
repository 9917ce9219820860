import shutil

import pytest
from playwright.sync_api import sync_playwright
from reader import Reader


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def reader(browser, tmp_path):
    """Every test also checks that the page asks for nothing but itself, and reports no error."""
    page, path = (
        browser.new_page(viewport={"width": 1000, "height": 600}, has_touch=True),
        tmp_path / "map.html",
    )
    page.set_default_timeout(30_000)
    requests, errors = set(), []
    page.on("request", lambda request: requests.add(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    yield Reader(page, path)
    page.close()
    assert requests == {path.as_uri()}
    assert not errors
