"""Launches the Triton programs."""

from dataclasses import dataclass
from typing import Any

import torch
import triton
from torch import Tensor

from unbend.backends.device.edges import Edges
from unbend.backends.device.kernels import programs
from unbend.backends.device.kernels.porting import ported
from unbend.backends.device.kernels.protocol import RUN, EdgeArrays, Motion, Pairs, Runs, Turn
from unbend.backends.device.memory import Device
from unbend.layout.curve import AnyCurve, ExactCurve
from unbend.runtime.lanes.vector import WIDTH

OPTIONS = {"enable_fp_fusion": True}  # the default differs between releases
_PER_PART = 32  # rows wanted of one program's lanes; the first 15 then rarely collide
_PROGRAMS, _MOST_PARTS = 512, 32  # that keep a large GPU busy; to which few tiles are dealt out
_DEPTHS = 16, 64  # columns in one product
_SLOTS, _BLOCK_VALUES, _WEIGHED_ROWS = 16, 1024, 128
_ROUNDS = 4  # of shortest paths, between waits for the device
_INTERPRETED = 16  # times the rows to a program, since the interpreter's time goes on programs


@dataclass(frozen=True)
class FusedKernels:
    device: Device

    @property
    def _larger(self) -> int:
        return _INTERPRETED if self.device.place.type == "cpu" else 1

    def launch(
        self, program: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any
    ) -> None:
        with torch.cuda.device(self.device.place if self.device.place.type == "cuda" else -1):
            program[grid](*arguments, **constants, **OPTIONS)

    def _blocks(self, points: Tensor) -> tuple[tuple[int], dict[str, int]]:
        """Return the grid and the shape of the blocks, which must fit the registers."""
        padded = triton.next_power_of_2(points.shape[1])
        slots = max(1, min(_SLOTS, _BLOCK_VALUES // (WIDTH * padded)))
        rows = min(WIDTH, max(1, _BLOCK_VALUES // padded)) * self._larger
        shape = {"ROWS": rows, "SLOTS": slots, "COLUMNS": points.shape[1], "PADDED": padded}
        return (triton.cdiv(len(points), rows),), shape

    def candidates(
        self, queries: Tensor, origins: Tensor, rows: Tensor, runs: Runs, length: int, half: bool
    ) -> tuple[Tensor, Tensor]:
        (n, columns), tiles = queries.shape, len(origins)
        spare = min(_PROGRAMS // (tiles * self._larger**2), _MOST_PARTS)
        parts = max(triton.cdiv(length, _PER_PART), spare)
        scores = queries.new_empty((n, 2 * RUN * parts))
        listed = torch.empty_like(scores, dtype=torch.int32)
        most = _DEPTHS[1] if half else _DEPTHS[0]
        depth = min(max(triton.next_power_of_2(columns), _DEPTHS[0]), most)
        arguments = queries, origins, rows, runs, listed, scores, n, columns
        self.launch(programs.scan, (tiles, parts), *arguments, HALF=half, DEPTH=depth, num_warps=8)
        return listed, scores

    def weigh(self, gaps: Tensor, target: float) -> Tensor:
        weights, n, rows = torch.empty_like(gaps), len(gaps) * WIDTH, _WEIGHED_ROWS * self._larger
        grid = (triton.cdiv(n, rows),)
        self.launch(programs.weigh, grid, gaps, weights, n, gaps.shape[1], target, ROWS=rows)
        return weights

    def spread(
        self, edges: Edges, reach: Tensor, nearest: Tensor, sources: Tensor
    ) -> tuple[Tensor, Tensor]:
        keys = torch.stack([nearest, reach.view(torch.int32)], 1).view(torch.int64)
        other, rows, n = torch.empty_like(keys), WIDTH * self._larger, len(edges)
        graph, grid = (edges.starts, edges.targets, edges.lengths), (triton.cdiv(n, rows),)
        while True:
            for _ in range(_ROUNDS):
                self.launch(programs.relax, grid, *graph, keys, other, n, ROWS=rows, SLOTS=_SLOTS)
                keys, other = other, keys
            if torch.equal(keys, other):
                nearest, reach = keys.view(torch.int32).T.contiguous()
                return reach.view(torch.float32), nearest

    def smoothed(self, edges: Edges, points: Tensor) -> Tensor:
        (grid, shape), out = self._blocks(points), torch.empty_like(points)
        graph = EdgeArrays(edges.starts, edges.targets, edges.weights)
        self.launch(programs.smooth, grid, graph, points, out, len(points), **shape)
        return out

    def epoch(
        self,
        edges: Edges,
        moving: Tensor,
        reference: Tensor,
        curves: tuple[AnyCurve, AnyCurve],
        motion: Motion,
        turn: Turn,
    ) -> Tensor:
        (grid, shape), out = self._blocks(moving), torch.empty_like(moving)
        forces = {"PULL": ported(type(curves[0]).pull), "PUSH": ported(type(curves[1]).push)}
        arrays = (
            EdgeArrays(edges.starts, edges.targets, edges.weights),
            moving,
            reference,
            out,
            motion,
        )
        counts = len(moving), len(motion.stretches)
        self.launch(programs.move, grid, *arrays, *curves, *counts, *turn, **forces, **shape)
        return out

    def exact_terms(
        self, edges: Edges, points: Tensor, curve: ExactCurve, pairs: Pairs
    ) -> tuple[Tensor, Tensor]:
        grid, shape = self._blocks(points)
        out = (points.new_empty(len(points)), torch.empty_like(points))
        graph = EdgeArrays(edges.starts, edges.targets, edges.weights), edges.order, edges.places
        arguments = *graph, points, points[edges.order], pairs, *out, curve
        self.launch(
            programs.differentiate, grid, *arguments, len(points), len(pairs.shifts), **shape
        )
        return out
