"""Draws images/methods.png: every method on every known shape."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import unbend
from unbend import datasets

SHAPES = {
    "Swiss roll": datasets.swiss_roll(5000),
    "Thick roll, 7-D": datasets.thick_roll(10_000),
    "S-curve": datasets.s_curve(5000),
    "Branching tree, 7-D": datasets.branching_tree(3000, noise=0.03),
}
METHODS = {
    "UMAP": unbend.UMAP(),
    "ExactUMAP": unbend.ExactUMAP(),
    "Eigenmaps": unbend.LaplacianEigenmaps(),
    "Eigenmaps, skip_harmonics": unbend.LaplacianEigenmaps(skip_harmonics=True),
    "Isomap": unbend.Isomap(),
    "Manifold Sculpting": unbend.ManifoldSculpting(),
}

figure = Figure(figsize=(16, 8), layout="constrained")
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
figure.savefig(Path(__file__).parent / "images" / "methods.png", dpi=90)
