"""The manual's examples run, its links lead somewhere, and every public name is documented."""

import gzip
import importlib.util
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
from matplotlib.image import imread

import unbend
from unbend.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def write_cells(folder):
    """Two kinds of 200 cells, of which only the first expresses G0."""
    rng, kinds = np.random.default_rng(0), np.arange(400) % 2
    rates = rng.gamma(0.5, 1, 2500) * rng.lognormal(0, 0.5, (2, 2500))
    rates[:, 0] = 5, 0
    folder.mkdir(exist_ok=True)
    with gzip.open(folder / "matrix.mtx.gz", "wb", compresslevel=1) as file:
        scipy.io.mmwrite(file, sp.coo_array(rng.poisson(rates[kinds]).T))
    lines = {
        "barcodes": [f"c{i}" for i in range(400)],
        "features": [f"E{i}\tG{i}\tGene Expression" for i in range(2500)],
    }
    for name, rows in lines.items():
        (folder / f"{name}.tsv.gz").write_bytes(gzip.compress("\n".join(rows).encode()))


def write_stand_ins(folder):
    """Files of the same form as the public ones that the tutorials use."""
    write_cells(folder / "pbmc3k")
    kinds = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=(300, 20)) + 6 * np.eye(20)[kinds]
    species = np.array(["Adelie", "Gentoo", "Chinstrap"])[kinds]
    texts = [f"a note on {name}" for name in species]
    pd.DataFrame({"text": texts, "vector": list(X)}).to_parquet(folder / "texts.parquet")
    table = pd.DataFrame(X[:, :4]).add_prefix("size").assign(species=species, sex=["m", "f"] * 150)
    table.to_csv(folder / "penguins.csv", index=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    script = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    shell = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    commands = [shlex.split(line, comments=True) for line in re.findall(r"(?m)^unbend (.*)", shell)]
    if page.name.startswith("tutorial"):
        write_stand_ins(tmp_path)
        assert not any(map(main, commands))
    exec(script, {"__name__": "__main__"})
    if page.name == "command-line.md":
        assert commands
        assert not any(map(main, commands))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def public_callables():
    names = "datasets", "quality", "plot", "anndata", "dask", "preprocessing", "stages"
    for home in unbend, *(getattr(unbend, name) for name in names):
        for name in getattr(home, "__all__", None) or vars(home):
            value = getattr(home, name)
            ours = getattr(value, "__module__", "").startswith(
                "unbend" if hasattr(home, "__all__") else home.__name__
            )
            if callable(value) and ours and not name.startswith("_"):
                yield value
                for method, function in inspect.getmembers(value, inspect.isroutine):
                    if (
                        method[0] != "_"
                        and method not in ("add_to", "pull", "push")  # only the engine calls these
                        and (
                            function.__module__ if hasattr(function, "__module__") else ""
                        ).startswith("unbend")
                    ):
                        yield function


@pytest.mark.parametrize(
    "function", dict.fromkeys(public_callables()), ids=lambda f: f.__qualname__
)
def test_a_public_name_documents_each_parameter(function):
    text = inspect.getdoc(function)
    assert text
    if not (inspect.isclass(function) and issubclass(function, Exception)):
        names = [n for n in inspect.signature(function).parameters if n != "self" and n[0] != "_"]
        headers = " ".join(
            line.split(" : ")[0]
            for line in text.partition("---\n")[2].splitlines()
            if line[:1].strip()
        )
        assert not set(names) - set(re.findall(r"\w+", headers))


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_single_cell_example_runs(tmp_path):
    write_cells(tmp_path)
    printed = example("single_cell.py", tmp_path, "--marker", "G0", "-o", tmp_path / "cells.png")
    assert "200 of 400 cells" in printed
    assert imread(tmp_path / "cells.png")[..., :3].std() > 0.02


@pytest.mark.skipif(not importlib.util.find_spec("bertopic"), reason="needs BERTopic and its model")
def test_the_topics_example_runs(tmp_path):
    rng = np.random.default_rng(0)
    themes = (
        "piano violin chord melody song",
        "bread butter cheese soup oven",
        "rain snow wind cloud storm",
    )
    texts = [" ".join(rng.choice(themes[i % 3].split(), 6)) for i in range(240)]
    (tmp_path / "texts.tsv").write_text("\n".join(["text", *texts]))
    printed = example("topics.py", tmp_path / "texts.tsv")
    assert all(any(word in printed for word in theme.split()) for theme in themes)
