"""t-SNE beside openTSNE, with and without the anchor, and as the rows grow."""

import numpy as np

import unbend
from benchmarks.data import Setup, shifted_fashion
from benchmarks.harness import heading, isolated, peak_megabytes, row, timed, without_avx512

_SETS = "paul15", "mammoth10k", "flowsom", "thymus", "fashion-50"
_TREE_ROWS = 30_000  # beyond these, openTSNE's grid is surely faster than its tree
_EXACT_COLUMNS = 10  # up to here, its exact search is the faster one
_WARM_UP_ROWS = 20_000
_OURS = {
    "t-SNE": lambda seed: unbend.TSNE(random_state=seed),
    "anchored": lambda seed: unbend.TSNE(anchor_strength=1, random_state=seed),
    "UMAP": lambda seed: unbend.UMAP(random_state=seed),
}


def _figures(X: np.ndarray, seconds: float, points: np.ndarray) -> list[float]:
    scores = unbend.quality.scores(X, np.asarray(points))
    return [seconds, scores["recall"], scores["triplet"]]


def _ours(setup: Setup, name: str, tool: str) -> list[float]:
    X = setup.load(name).X
    _OURS[tool](0).fit(X[:_WARM_UP_ROWS])
    runs = [_figures(X, *timed(_OURS[tool](seed).fit_transform, X)) for seed in range(setup.seeds)]
    return [np.median(runs, axis=0)[0], *np.mean(runs, axis=0)[1:]]


def _theirs(setup: Setup, name: str) -> list[float]:
    import openTSNE

    X = setup.load(name).X
    search = "exact" if X.shape[1] <= _EXACT_COLUMNS else "auto"
    models = (
        openTSNE.TSNE(negative_gradient_method=method, neighbors=search, n_jobs=-1, random_state=0)
        for method in ("fft", "bh")[: 1 + (len(X) <= _TREE_ROWS)]
    )
    return min(_figures(X, *timed(model.fit, X)) for model in models)


def _large(setup: Setup, n: int) -> list[str]:
    X = shifted_fashion(setup.fashion_folder, n).X
    unbend.TSNE().fit(X[:_WARM_UP_ROWS])
    seconds, points = timed(unbend.TSNE().fit_transform, X)
    peak = peak_megabytes()
    return [f"{seconds:.1f}", f"{peak:,.0f}", f"{_figures(X, seconds, points)[1]:.3f}"]


def run(setup: Setup) -> None:
    seconds = "seconds", "openTSNE, s", "lead", "lead, unbend without AVX-512"
    order = f"{', '.join(_OURS)}, openTSNE"
    heading("t-SNE beside openTSNE", "data", *seconds, f"recall: {order}", "triplet")
    for name in (name for name in _SETS if name in setup.sets):
        ours = [isolated(_ours, setup, name, tool) for tool in _OURS]
        held, theirs = without_avx512(_ours, setup, name, "t-SNE"), isolated(_theirs, setup, name)
        leads = (one and f"{theirs[0] / one[0]:.0f}" for one in (ours[0], held))
        scores = (", ".join(f"{one[at]:.3f}" for one in (*ours, theirs)) for at in (1, 2))
        row([name, f"{ours[0][0]:.2f}", f"{theirs[0]:.1f}", *leads, *scores])
    heading("t-SNE of shifted images", "rows", "seconds", "peak MB", "recall")
    for n in 100_000, 1_000_000:
        row([f"{n:,}", *isolated(_large, setup, n)])
