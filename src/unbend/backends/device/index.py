"""The index of rows that were given on a device, and have no copy on the host."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbend.backends.device.exact import nearest
from unbend.backends.device.memory import Device, on_host
from unbend.index.exact import ExactIndex
from unbend.index.protocol import Index
from unbend.runtime.arrays import Array
from unbend.runtime.threads import Workers


@dataclass(frozen=True)
class DeviceIndex(Index):
    """It searches exactly. In a model file or a pickle it becomes the index for a CPU."""

    dense = False
    for_cpu: Any  # an index whose `rows` are `DeviceRows`
    device: Device

    def __post_init__(self) -> None:
        vars(self).update(rows=self.for_cpu.rows, kind=self.for_cpu.kind)

    def query(self, queries: Any, k: int, workers: Workers) -> tuple[Array, Array]:
        indices, squared = nearest(self.device, self.rows, queries, k)
        return on_host(indices), on_host(squared)

    def among(self, targets: Array) -> Index:
        return replace(self, for_cpu=ExactIndex(self.rows[targets]))

    def extended(self, rows: Any, workers: Workers) -> tuple[Index, Array]:
        return replace(self.for_cpu, rows=np.asarray(self.rows)).extended(rows, workers)

    def entries(self) -> dict[str, Any]:
        return self.for_cpu.entries()

    def __reduce__(self) -> Any:
        return copy.copy, (replace(self.for_cpu, rows=np.asarray(self.rows)),)
