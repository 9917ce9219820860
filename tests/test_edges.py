"""The command line, the data sets and the manual."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

import unbend

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", ["swiss_roll", "s_curve"])
def test_a_sheet_keeps_the_short_distances_of_its_points(name):
    X, sheet = getattr(unbend.datasets, name)(5000)
    distances, near = KDTree(X).query(X, 2)
    flat = np.linalg.norm(sheet - sheet[near[:, 1]], axis=1)
    np.testing.assert_allclose(flat, distances[:, 1], rtol=0.01)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
