"""UMAP's fit: time, stages, memory and quality."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import data as data_sets
from benchmarks import tools
from benchmarks.data import DataSet, Setup
from benchmarks.harness import heading, isolated, number, peak_megabytes, row, timed, without_avx512

SCORES = ["recall", "trust", "triplet", "accuracy", "silhouette", "radii"]
_WARM_UP_ROWS = 5000  # enough for umap-learn to take the path that it takes on the whole
_TOOLS_RUN = {"fashion-50": 4, "fashion-mnist": 3}  # elsewhere two: the others take minutes
_TORN, _TORN_SEEDS = 0.1, 10  # of a class, drawn as a second cluster; maps of MNIST to look at
_RECALL_SAMPLE = 2000
_NOISE = 0.005  # scores differ this much between seeds


def _measure(tool: str, data: DataSet, seeds: int) -> dict[str, Any]:
    parameters = {"metric": data.metric, "n_components": data.n_components}
    parameters |= {"densmap": True} if data.densmap else {}
    y = data.labels if data.supervised else None
    # unbend picks its search by size, so only the whole set is sure to load the same kernels.
    some = slice(None if tool == "unbend" else _WARM_UP_ROWS)
    tools.make(tool, 0, **parameters).fit(data.X[some], None if y is None else y[some])
    runs = []
    for seed in range(seeds):
        model = tools.make(tool, seed, **parameters)
        seconds, embedding = timed(model.fit_transform, data.X, y)
        embedding = np.nan_to_num(embedding)  # umap-learn gives isolated rows no position
        runs.append((seconds, tools.stage_seconds(model), embedding))
        del model
    seconds, stages, _ = sorted(runs, key=lambda run: run[0])[seeds // 2]
    maps = [run[2] for run in runs]
    return {"seconds": seconds, "stages": stages, "memory": peak_megabytes(), "maps": maps}


def _radii(*spaces: np.ndarray) -> float:
    """Correlate the logarithms of the mean squared distance to the 14 nearest, in two spaces."""
    from unbend import nearest_neighbors

    found = (nearest_neighbors(points, nn_method="exact").distances for points in spaces)
    return np.corrcoef([np.log((one**2).mean(axis=1) + 1e-12) for one in found])[0, 1]


def _scores(data: DataSet, maps: list[np.ndarray]) -> dict[str, Any]:
    from unbend.quality import scores, sprawl, torn

    each = [scores(data.X, embedding, data.labels, metric=data.metric) for embedding in maps]
    if data.densmap:
        each = [one | {"radii": _radii(data.X, Y)} for one, Y in zip(each, maps, strict=True)]
    result: dict[str, Any] = {name: float(np.mean([one[name] for one in each])) for name in each[0]}
    if data.whole:
        result["torn"] = f"{sum(torn(Y, data.labels) >= _TORN for Y in maps)} of {len(maps)}"
    return result | {"sprawl": max(map(sprawl, maps))}


def _neighbor_recall(data: DataSet, seeds: int) -> float:
    """Return the lowest share of true neighbours, over the seeds, that the default search finds."""
    from sklearn.neighbors import NearestNeighbors

    from unbend import nearest_neighbors

    X, sample = (
        data.X.astype(float),
        np.random.default_rng(0).permutation(data.X.shape[0])[:_RECALL_SAMPLE],
    )
    X = X.toarray() > 0 if data.metric == "jaccard" else X
    radii = NearestNeighbors(metric=data.metric).fit(X).kneighbors(X[sample], 15)[0][:, -1:] + 1e-6
    found = (nearest_neighbors(data.X, metric=data.metric, random_state=s) for s in range(seeds))
    return min(float(np.mean(one.distances[sample, 1:] <= radii * 1.00001)) for one in found)


def run(setup: Setup) -> None:
    for title, names in ("Dense data", data_sets.NAMES), ("Other inputs", data_sets.OTHER_NAMES):
        if chosen := [name for name in names if name in setup.sets]:
            table(title, setup.load, chosen, setup.tools, setup.seeds)


def table(
    title: str, load: Callable[[str], DataSet], names: list[str], tool_names: list[str], seeds: int
) -> None:
    columns = "seconds", "x unbend", *tools.STAGES, "peak MB", *SCORES, "torn", "sprawl"
    heading(title, "data", "tool", *columns)
    results: dict[str, dict[str, Any]] = {}
    recalls = {}
    for name in names:
        data, results[name] = load(name), {}
        for tool in [t for t in tool_names if t in tools.NAMES[: _TOOLS_RUN.get(name, 2)]]:
            result = isolated(_measure, tool, data, _TORN_SEEDS if name == "mnist-50" else seeds)
            if tool in tools.NAMES[:2] and (held := without_avx512(_measure, tool, data, seeds)):
                if tool == "unbend":
                    result["held"] = held["seconds"]
                elif held["seconds"] < result["seconds"]:
                    result |= {key: held[key] for key in ("seconds", "stages", "memory")}
            result = results[name][tool] = result | isolated(_scores, data, result.pop("maps"))
            ours = results[name].get("unbend")
            row(
                [
                    name,
                    tool,
                    f"{result['seconds']:.3f}",
                    ours and f"{result['seconds'] / ours['seconds']:.1f}",
                    *(number(result["stages"].get(stage) or None, ".3f") for stage in tools.STAGES),
                    f"{result['memory']:.0f}",
                    *(number(result.get(score), ".4f") for score in SCORES),
                    result.get("torn"),
                    f"{result['sprawl']:.2f}",
                ]
            )
        recalls[name] = isolated(_neighbor_recall, data, seeds)
    if {"unbend", "peer"} <= set(tool_names):
        _compare(title, results, recalls)


def _compare(title: str, results: dict[str, dict[str, Any]], recalls: dict[str, float]) -> None:
    heading(
        f"{title}, against the peer",
        "data",
        "lead",
        "lead without AVX-512",
        "search recall",
        "recall ratio",
        *SCORES[1:],
        "unbend loses on",
    )
    lines = []
    for name, by_tool in results.items():
        ours, peer = by_tool["unbend"], by_tool["peer"]
        gaps = [ours.get(score, np.nan) - peer.get(score, np.nan) for score in SCORES[1:]]
        leads = [peer["seconds"] / ours.get(time, np.nan) for time in ("seconds", "held")]
        lines.append((name, [*leads, recalls[name], ours["recall"] / peer["recall"], *gaps]))
    means = np.ma.masked_invalid([values for _, values in lines]).mean(axis=0).filled(np.nan)
    for name, (lead, held, found, ratio, *gaps) in [*lines, ("mean", means)]:
        signed = (None if np.isnan(gap) else f"{gap:+.4f}" for gap in gaps)
        pairs = zip(SCORES, [ratio - 1, *gaps], strict=True)
        losses = ", ".join(score for score, gap in pairs if gap < -_NOISE)
        held = None if np.isnan(held) else f"{held:.1f}"
        row([name, f"{lead:.1f}", held, f"{found:.3f}", f"{ratio:.3f}", *signed, losses])
