"""ExactUMAP beside the same loss under PyTorch's autograd, both on the CPU."""

import time
from typing import Any

import numpy as np

import unbend
from benchmarks.data import Setup
from benchmarks.harness import heading, isolated, row, timed
from unbend.layout.curve import LEAST_GAP

_ROWS = 10_000


def _autograd(X: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The plain way, given the graph and the start for free."""
    import torch

    model = unbend.ExactUMAP(n_epochs=1, learning_rate=1e-9).fit(X)  # with no epoch, none gathers
    defaults, graph, n = unbend.ExactUMAP(), model.graph_.tocoo(), len(X)
    first, second = (torch.tensor(ends, dtype=torch.int64) for ends in graph.coords)
    weights, is_edge = torch.tensor(graph.data).double(), torch.eye(n, dtype=torch.bool)
    is_edge[first, second] = True
    points = torch.tensor(model.embedding_, requires_grad=True)
    adam = torch.optim.Adam([points], lr=defaults.learning_rate, betas=(0.9, 0.95))

    def distances(first: Any, second: Any) -> Any:
        offsets = points.index_select(0, first) - points.index_select(0, second)
        return (offsets.square().sum(1) + 1e-12).sqrt()

    torch.manual_seed(0)
    began = time.perf_counter()
    for _ in range(defaults.n_epochs):
        pairs = torch.randint(n, (2, defaults.negative_sample_rate * graph.nnz))
        gaps = distances(*pairs[:, ~is_edge[pairs[0], pairs[1]]])
        tangent = (LEAST_GAP - gaps).clamp(min=0) / np.expm1(LEAST_GAP)
        repulsion = tangent - torch.log(1 - torch.exp(-gaps.clamp(min=LEAST_GAP)))
        loss = (weights * distances(first, second)).sum() / weights.sum() + repulsion.mean()
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(points, 1)
        adam.step()
    return time.perf_counter() - began, loss.item(), points.detach().numpy()


def _unbend(X: np.ndarray, repeats: int) -> tuple[float, float, np.ndarray]:
    seconds, model = timed(unbend.ExactUMAP().fit(X).fit, X, repeats=repeats)
    return seconds, model.loss_, model.embedding_


def run(setup: Setup) -> None:
    heading(
        "ExactUMAP on 10,000 rows of Fashion-50",
        "tool",
        "seconds",
        "x unbend",
        "loss",
        "recall",
        "trust",
    )
    X = setup.load("fashion-50").X[:_ROWS]
    results = {
        "unbend, whole fit": isolated(_unbend, X, setup.seeds),
        "autograd, layout only": isolated(_autograd, X),
    }
    for tool, (seconds, loss, embedding) in results.items():
        scores, ratio = (
            unbend.quality.scores(X, embedding),
            seconds / results["unbend, whole fit"][0],
        )
        figures = (f"{value:.4f}" for value in (loss, scores["recall"], scores["trust"]))
        row([tool, f"{seconds:.3f}", f"{ratio:.1f}", *figures])
