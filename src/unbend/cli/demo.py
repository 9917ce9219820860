"""`unbend demo`: two maps that need no download."""

import argparse
import time

from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from unbend.datasets import swiss_roll
from unbend.estimators.umap import UMAP
from unbend.plot import scatter
from unbend.quality import scores, unrolled
from unbend.runtime.arrays import Array
from unbend.runtime.drafts import replacing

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


def run(arguments: argparse.Namespace) -> None:
    if not arguments.output.lower().endswith(".png"):
        raise ValueError(f"The output must be a .png file, but is {arguments.output}.")
    with replacing(arguments.output) as file:
        digits, labels = load_digits(return_X_y=True)
        roll, sheet = swiss_roll(_ROLL_ROWS)
        print("Loading kernels. The first run compiles them, which takes a while.", flush=True)
        for X in digits, roll:
            UMAP().fit(X[:_WARM_UP_ROWS])
        digit_map, digit_title = _map("Digits", digits, labels, None)
        roll_map, roll_title = _map("Swiss roll", roll, None, sheet)

        figure = Figure(figsize=(12, 4), layout="constrained")
        left, middle, right = figure.subplots(1, 3, width_ratios=(4, 3, 5))
        scatter(digit_map, labels, ax=left, legend="on map", title=digit_title)
        oblique = roll[:, [0, 2]] + roll[:, [1]] * (0.35, 0.2)
        scatter(oblique, sheet[:, 0], ax=middle, legend="none", title="The roll in 3-D")
        scatter(roll_map, sheet[:, 0], ax=right, legend="none", title=roll_title)
        figure.savefig(file, format="png", dpi=110)
    print(f"Wrote {arguments.output}")
