"""Redraws the pictures of the manual: python docs/draw_pictures.py [DATA_FOLDER]

Those of the page and of single cells need the benchmarks' data folder, and Chromium.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_digits

import unbend
from unbend import cli, datasets

IMAGES = Path(__file__).parent / "images"
SHAPES = {
    "Swiss roll": datasets.swiss_roll(5000),
    "Thick roll, 7-D": datasets.thick_roll(10_000),
    "S-curve": datasets.s_curve(5000),
    "Branching tree, 7-D": datasets.branching_tree(3000, noise=0.03),
}
METHODS = {
    "UMAP": unbend.UMAP(),
    "ExactUMAP": unbend.ExactUMAP(),
    "t-SNE": unbend.TSNE(),
    "Eigenmaps": unbend.LaplacianEigenmaps(),
    "Eigenmaps, skip_harmonics": unbend.LaplacianEigenmaps(skip_harmonics=True),
    "Isomap": unbend.Isomap(),
    "Manifold Sculpting": unbend.ManifoldSculpting(),
}


def draw_methods():
    figure = Figure(figsize=(18, 8), layout="constrained")
    grid = figure.subplots(len(SHAPES), 1 + len(METHODS))
    for panels, (shape, (X, sheet)) in zip(grid, SHAPES.items(), strict=True):
        colours = np.linalg.norm(sheet, axis=1) if "tree" in shape else sheet[:, 0]
        maps = {f"{shape}\nthe truth": sheet}
        for method, model in METHODS.items():
            points = model.fit_transform(X)
            maps[f"{method}\nunrolled {unbend.quality.unrolled(sheet, points):.2f}"] = points
        for axes, (title, points) in zip(panels, maps.items(), strict=True):
            axes.scatter(*points.T, c=colours, s=1.5, linewidths=0)
            axes.set_title(title, fontsize=10, weight="bold" if points is sheet else "normal")
            axes.set_aspect("equal", adjustable="datalim")
            axes.set_axis_off()
    figure.savefig(IMAGES / "methods.png", dpi=90)


def draw_slices():
    X, labels = load_digits(return_X_y=True)
    windows = [np.arange(first, first + 800) for first in (0, 400, 800)]
    maps = unbend.AlignedUMAP().fit([X[rows] for rows in windows], ids=windows).embeddings_
    unbend.plot.slices(maps, [labels[rows] for rows in windows]).savefig(IMAGES / "slices.png")


def draw_cells(data):
    example = IMAGES.parents[1] / "examples" / "single_cell.py"
    command = [sys.executable, example, data / "pbmc3k", "-o", IMAGES / "single-cell.png"]
    subprocess.run(command, check=True)


def draw_page(data, folder):
    vectors = np.load(data / "debian_packages_minilm.npz")
    texts = pd.read_csv(data / "debian_packages.tsv.gz", sep="\t", keep_default_na=False)
    table = pd.DataFrame({"id": vectors["id"], "vector": list(vectors["X"].astype("f4"))})
    table.merge(texts.drop_duplicates("id")).to_parquet(source := folder / "packages.parquet")
    options = ["--metric", "cosine", "--cluster", "--title", "Debian's packages"]
    cli.main(["embed", str(source), *options, "--plot", str(path := folder / "map.html")])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1300, "height": 720})

        def shoot(name):
            page.wait_for_selector("body[aria-busy=false]")
            page.screenshot(path=IMAGES / name)

        page.goto(path.as_uri())
        shoot("page.png")
        page.fill("#search", "font")
        page.click("tbody tr")
        shoot("page-search.png")


draw_methods()
draw_slices()
if data := next(map(Path, sys.argv[1:]), None):
    draw_cells(data)
    with tempfile.TemporaryDirectory() as folder:
        draw_page(data, Path(folder))
