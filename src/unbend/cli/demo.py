"""`unbend demo`: two maps that need no download."""

import argparse
import time
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from sklearn.datasets import load_digits

from unbend.datasets import swiss_roll
from unbend.estimators.umap import UMAP
from unbend.quality import scores, unrolled
from unbend.runtime.archive import replacing
from unbend.runtime.jit import Array

_ROLL_ROWS = 50_000
_WARM_UP_ROWS = 500


def _map(name: str, X: Array, labels: Array | None, sheet: Array | None) -> tuple[Array, str]:
    began = time.perf_counter()
    embedding = UMAP().fit_transform(X)
    title = f"{name}, {len(X):,} x {X.shape[1]}: {time.perf_counter() - began:.2f} s"
    results = scores(X, embedding, labels)
    if sheet is not None:
        results["unrolled"] = unrolled(sheet, embedding)
    print(title, *(f"  {score:<11}{value:.3f}" for score, value in results.items()), sep="\n")
    return embedding, title


def _draw(axes: Any, points: Array, colours: Array, palette: str, size: float, title: str) -> None:
    axes.scatter(*points.T, c=colours, cmap=palette, s=size, linewidths=0)
    axes.set_title(title, fontsize=11)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()


def run(arguments: argparse.Namespace) -> None:
    if not arguments.output.lower().endswith(".png"):
        raise ValueError(f"The output must be a .png file, but is {arguments.output}.")
    with replacing(arguments.output) as file:
        digits, labels = load_digits(return_X_y=True)
        roll, sheet = swiss_roll(_ROLL_ROWS)
        print("Loading kernels. The first run compiles them, in a few seconds.", flush=True)
        for X in digits, roll:
            UMAP().fit(X[:_WARM_UP_ROWS])
        digit_map, digit_title = _map("Digits", digits, labels, None)
        roll_map, roll_title = _map("Swiss roll", roll, None, sheet)

        figure = Figure(figsize=(12, 4), layout="constrained")
        left, middle, right = figure.subplots(1, 3, width_ratios=(4, 3, 5))
        _draw(left, digit_map, labels, "tab10", 5, digit_title)
        halo = [withStroke(linewidth=3, foreground="white")]
        for digit in np.unique(labels):
            centre = np.median(digit_map[labels == digit], axis=0)
            left.text(*centre, digit, ha="center", va="center", weight="bold", path_effects=halo)
        oblique = roll[:, [0, 2]] + roll[:, [1]] * (0.35, 0.2)
        far_first = np.argsort(-roll[:, 1])
        _draw(middle, oblique[far_first], sheet[far_first, 0], "viridis", 1, "The roll in 3-D")
        _draw(right, roll_map, sheet[:, 0], "viridis", 0.6, roll_title)
        figure.savefig(file, format="png", dpi=110)
    print(f"Wrote {arguments.output}")
