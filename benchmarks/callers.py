"""unbend where umap-learn is used today: metrics, the inverse, scanpy and BERTopic."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import KNeighborsClassifier

import unbend
from benchmarks import tools
from benchmarks.data import Setup, debian_packages
from benchmarks.harness import heading, isolated, number, row, timed

_METRIC_ROWS, _SAMPLE, _WARM_UP_ROWS, _TEXTS = 20_000, 300, 10_000, 15_000


def _metrics(setup: Setup) -> None:
    heading("Approximate search of 20,000 rows, by metric", "metric", "rows", "seconds", "recall")
    pixels = setup.load("fashion-mnist").X[:_METRIC_ROWS].astype(float)
    components = setup.load("fashion-50").X[:_METRIC_ROWS].astype(float)
    shape = setup.load("mammoth50k").X[:_METRIC_ROWS, :2].astype(float)
    signed = "euclidean sqeuclidean cosine correlation manhattan chebyshev minkowski"
    cases = [
        (name, "fashion-50", components) for name in f"{signed} seuclidean mahalanobis".split()
    ]
    cases += [(name, "fashion-mnist", pixels) for name in ("canberra", "braycurtis", "hellinger")]
    cases += [
        (name, "fashion-mnist > 127", pixels > 127) for name in ("hamming", "jaccard", "dice")
    ]
    cases += [("haversine", "mammoth, as angles", shape / np.abs(shape).max())]
    for name, source, X in cases:
        keywords = {"p": 3} if name == "minkowski" else {}
        search = unbend.NeighborsTransformer(
            14, metric=name, metric_kwds=keywords, nn_method="approximate"
        )
        seconds, _ = timed(search.fit(X).fit, X)
        if name == "haversine":
            true = haversine_distances(X[:_SAMPLE], X)
        elif name == "hellinger":
            roots = np.sqrt(X / X.sum(axis=1, keepdims=True))
            true = cdist(roots[:_SAMPLE], roots)
        else:
            true = cdist(X[:_SAMPLE], X, name.replace("manhattan", "cityblock"), **keywords)
        found = np.take_along_axis(true, search.neighbors_.indices[:_SAMPLE, 1:], axis=1)
        row(
            [
                name,
                source,
                f"{seconds:.3f}",
                f"{np.mean(found <= np.sort(true)[:, 14:15] * 1.00001):.3f}",
            ]
        )


def _inverse(tool: str, seeds: int) -> float:
    X = load_digits().data.astype(np.float32)
    old, new = X[np.arange(len(X)) % 5 > 0], X[::5]
    models = (tools.make(tool, seed).fit(old) for seed in range(seeds))
    return np.mean([(model.inverse_transform(model.transform(new)) - new) ** 2 for model in models])


def _scanpy(tool: str, X: np.ndarray, labels: np.ndarray) -> tuple[float, float, dict[str, float]]:
    import scanpy as sc
    from pynndescent import PyNNDescentTransformer as Search

    # scanpy 1.11 fails on the sparse array that pynndescent 0.8 returns.
    as_array = Search.fit_transform
    Search.fit_transform = lambda *args: sp.csr_matrix(as_array(*args))
    steps = (
        (sc.pp.neighbors, sc.tl.umap)
        if tool == "scanpy"
        else (unbend.anndata.neighbors, unbend.anndata.umap)
    )
    for rows in X[:_WARM_UP_ROWS] if tool == "scanpy" else X, X:
        adata = sc.AnnData(rows)
        seconds = [timed(step, adata)[0] for step in steps]
    return *seconds, unbend.quality.scores(X, adata.obsm["X_umap"], labels)


def _pbmc3k(folder: Path, withheld: str) -> tuple[Any, Any, np.ndarray]:
    """Return a reference without some type, a fifth of all cells mapped on it, and their labels."""
    import pandas as pd
    import scanpy as sc

    cells = sc.read_10x_mtx(folder / "pbmc3k")
    labels = pd.read_csv(folder / "pbmc3k_labels.csv", index_col=0).iloc[:, 0]
    cells.obs["label"] = labels.reindex(cells.obs_names)
    cells = cells[cells.obs["label"].notna()].copy()
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    held_out = np.arange(cells.n_obs) % 5 == 0
    lacking = cells.obs["label"].str.endswith(withheld).to_numpy()
    reference, query = cells[~held_out & ~lacking].copy(), cells[held_out].copy()
    sc.pp.highly_variable_genes(reference, n_top_genes=2000)
    sc.pp.pca(reference)
    unbend.anndata.neighbors(reference)
    unbend.anndata.umap(reference)
    truth = query.obs.pop("label").to_numpy(str)
    unbend.anndata.ingest(query, reference, "label")
    return reference, query, truth


def _ingest(folder: Path, withheld: str) -> list[str | None]:
    reference, query, truth = _pbmc3k(folder, withheld)
    vote = KNeighborsClassifier(15).fit(reference.obsm["X_pca"], reference.obs["label"].to_numpy())
    known, unmatched = ~np.char.endswith(truth, withheld), query.obs["unmatched"].to_numpy()
    shares = (
        np.mean(query.obs["label"].to_numpy()[known] == truth[known]),
        vote.score(query.obsm["X_pca"][known], truth[known]),
        None if known.all() else unmatched[~known].mean(),
        unmatched[known].mean(),
        np.mean(query.obs["novelty"][known] > 1),
    )
    return [number(share, ".3f") for share in shares]


def _bertopic(tool: str, folder: Path, seeds: int) -> Any:
    from bertopic import BERTopic

    stored = np.load(folder / "debian_packages_minilm.npz")
    texts = {package["id"]: package["text"] for package in debian_packages(folder)}
    documents = [texts[name] for name in stored["id"][:_TEXTS]]
    vectors, sections, runs = stored["X"][:_TEXTS].astype(np.float32), stored["y"][:_TEXTS], []
    for seed in range(seeds):
        mapper = tools.make(
            tool, seed, n_components=5, min_dist=0.0, metric="cosine", low_memory=False
        )
        model = BERTopic(umap_model=mapper)
        topics, _ = model.fit_transform(documents, vectors)
        runs.append((adjusted_mutual_info_score(sections, topics), max(topics) + 1))
    with tempfile.TemporaryDirectory() as scratch:
        model.save(f"{scratch}/topics")
        again, _ = BERTopic.load(f"{scratch}/topics").transform(documents[:1000], vectors[:1000])
    return *np.mean(runs, axis=0), np.mean(np.equal(again, topics[:1000]))


def run(setup: Setup) -> None:
    _metrics(setup)
    heading("Inverse of held-out digits", "tool", "mean squared error")
    for tool in "unbend", "peer":
        row([tool, f"{isolated(_inverse, tool, setup.seeds):.2f}"])

    scores = "recall", "trust", "accuracy"
    heading("AnnData of Fashion-50", "tool", "neighbors", "umap", "x unbend", *scores)
    data = setup.load("fashion-50")
    results = {tool: isolated(_scanpy, tool, data.X, data.labels) for tool in ("unbend", "scanpy")}
    for tool, (first, second, quality) in results.items():
        ratio = (first + second) / sum(results["unbend"][:2])
        row(
            [
                tool,
                f"{first:.3f}",
                f"{second:.3f}",
                f"{ratio:.1f}",
                *(f"{quality[s]:.4f}" for s in scores),
            ]
        )

    columns = "right labels", "15-neighbour vote in PCA", "withheld cells unmatched"
    title = "A held-out fifth of pbmc3k, mapped on the rest"
    heading(title, "the reference lacks", *columns, "other cells unmatched", "other cells novel")
    for withheld in "nothing", "B", "NK", "Mono":
        row([withheld, *isolated(_ingest, setup.folder, withheld)])

    columns = "adjusted mutual information", "topics", "same topic after save and load"
    heading("BERTopic on 15,000 Debian texts", "tool", *columns)
    for tool in "unbend", "peer", "umap-learn":
        match, count, same = isolated(_bertopic, tool, setup.folder, setup.seeds)
        row([tool, f"{match:.4f}", f"{count:.0f}", f"{same:.3f}"])
