"""Rows that lie on a GPU, such as a CUDA tensor or a CuPy array. They stay there."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from unbend.runtime.arrays import Array
from unbend.runtime.lanes.ops import fold

_BLOCK_VALUES = 1 << 24
_HOST_MEMORY = 1, 3  # in the codes of DLPack: plain, and pinned
_SHIFTED = 2**35 - 1  # what a shift by 29 leaves of 64 bits without a sign


def is_tensor(X: Any, device: str = "cuda") -> bool:
    """Whether `X` lies on a GPU, and is to be worked on there. For "torch", the CPU plays one."""
    if device == "cpu" or isinstance(X, np.ndarray) or not hasattr(X, "__dlpack_device__"):
        return False
    return device == "torch" or X.__dlpack_device__()[0] not in _HOST_MEMORY


@dataclass(frozen=True, eq=False)
class DeviceRows:
    """Indexing gives rows on the device, and `np.asarray` a copy on the host."""

    tensor: Any

    @classmethod
    def of(cls, X: Any) -> "DeviceRows":
        import torch

        tensor = X.detach() if isinstance(X, torch.Tensor) else torch.from_dlpack(X)
        return cls(tensor.float() if tensor.dtype == torch.bfloat16 else tensor)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self.tensor.dtype).removeprefix("torch."))

    def __len__(self) -> int:
        return len(self.tensor)

    def __getitem__(self, some: Any) -> "DeviceRows":
        return DeviceRows(
            self.tensor[some.astype(np.int64) if isinstance(some, np.ndarray) else some]
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.tensor.cpu().numpy(), dtype, copy=copy)

    def __reduce__(self) -> Any:
        """A pickle must open without the device."""
        return np.asarray, (np.asarray(self),)

    def _blocks(self) -> Iterator[slice]:
        step = max(1, _BLOCK_VALUES // self.shape[1])
        return (slice(lo, lo + step) for lo in range(0, len(self), step))

    def standardised(
        self, name: str, centre: Array, scale: float, largest: float
    ) -> tuple["DeviceRows", Array]:
        """Store the rows as `DenseSpace` does. List those out of range."""
        import torch

        rows = self.tensor.new_empty((len(self), len(centre)), dtype=torch.float32)
        fits = rows.new_empty(len(rows), dtype=torch.bool)
        origin = torch.tensor(centre, device=rows.device)
        for at in self._blocks():
            values = self.tensor[at].double()
            if name == "cosine":
                values = values / 2.0 ** values.abs().amax(1, True).clip(1e-300).log2().floor()
                values = torch.cat([values, ~values.any(1, True)], 1)
                values = values * (1 / fold(values * values, 1).sqrt())
            values = (values - origin) * scale
            rows[at], fits[at] = values.float() + 0.0, (values.abs() <= largest).all(1)
        return DeviceRows(rows), (~fits).nonzero()[:, 0].cpu().numpy()

    def salted_sums(self, salts: Array) -> Array:
        """The first step of `row_hashes`."""
        import torch

        factors, sums = torch.tensor(salts.view(np.int64), device=self.tensor.device), []
        for at in self._blocks():
            spread = (self.tensor[at].view(torch.int32).long() & 2**32 - 1) * factors
            sums.append((spread ^ (spread >> 29 & _SHIFTED)).sum(1))
        return torch.cat(sums).cpu().numpy().view(np.uint64)

    def equals(self, other: Any) -> Array:
        """Return whether each row equals the same row of `other`, wherever that lies."""
        theirs = (
            other.tensor.to(self.tensor.device)
            if isinstance(other, DeviceRows)
            else self.tensor.new_tensor(other)
        )
        return (self.tensor == theirs).all(1).cpu().numpy()


def can_store(place: Any, metric: Any) -> bool:
    """Whether a device can standardise rows, which takes float64."""
    return metric in ("euclidean", "l2", "sqeuclidean", "cosine") and place.type != "mps"


def kept_on_device(X: Any, metric: Any) -> Any:
    """Copy rows to the host, unless they can be stored where they lie."""
    if isinstance(X, DeviceRows) and not can_store(X.tensor.device, metric):
        return np.asarray(X)
    return X
