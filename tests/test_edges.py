"""The command line, the data sets and the manual."""

import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.spatial import KDTree

import unbend
from unbend.cli import main

ROOT = Path(__file__).parents[1]


def test_the_demo_prints_scores_and_draws(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path / "demo.png")]) == 0
    assert float(re.search(r"unrolled +(\S+)", capsys.readouterr().out)[1]) > 0.95
    assert imread(tmp_path / "demo.png")[..., :3].std() > 0.05


def test_a_bad_output_path_is_one_line(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path / "missing" / "demo.png")]) == 1
    out, error = capsys.readouterr()
    assert not out
    assert re.fullmatch(r"unbend: .*does not exist\.\n", error)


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
