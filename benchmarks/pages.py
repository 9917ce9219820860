"""Puts fresh tables into the manual, each below the heading of its title."""

import re
from pathlib import Path

from benchmarks.harness import TABLES

_PAGES = [
    Path(__file__).parents[1] / "docs" / name
    for name in ("benchmarks.md", "measurements.md", "scale.md")
]


def _markdown(table: list[list[str]]) -> str:
    filled = [i for i in range(len(table[0])) if any(row[i] for row in table[2:])]
    return "".join(f"| {' | '.join(row[i] for i in filled)} |\n" for row in table)


def update_pages() -> None:
    texts = {page: page.read_text(encoding="utf-8") for page in _PAGES}
    for title, table in TABLES.items():
        place = re.compile(rf"^### {re.escape(title)}\n\n((?:\|.*\n)*)", re.MULTILINE)
        found = {page: match for page, text in texts.items() if (match := place.search(text))}
        if not found:
            raise SystemExit(f"No page has the heading {title!r}.")
        for page, match in found.items():
            text = texts[page]
            texts[page] = text[: match.start(1)] + _markdown(table) + text[match.end(1) :]
    for page, text in texts.items():
        page.write_text(text, encoding="utf-8")
