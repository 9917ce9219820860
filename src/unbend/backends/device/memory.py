"""A PyTorch device: getting arrays onto it, and sizing batches to its memory."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unbend.runtime.arrays import Array

_SHARE_OF_FREE = 0.5
_ROWS_SHARE = 0.3  # of the memory; the rows are held twice while they are sorted
TEMPORARIES = 16  # tensors of a batch's size that a formula holds at once
_CPU_BYTES = 1 << 27  # small enough to stay near the cache
_DIRECT_BYTES, _BLOCK_BYTES = 1 << 22, 1 << 25  # of one plain transfer, and of a pinned block
_SURELY_FREE = 1 << 26  # bytes; asking a GPU takes a millisecond, which is longer than such a job
_resident: dict[tuple[int, str], torch.Tensor] = {}


def _as_tensor(array: Array) -> torch.Tensor:
    return torch.from_numpy(np.require(array, None, ["C", "W"]))


def _blocks(array: Any) -> Iterator[slice]:
    step = max(1, _BLOCK_BYTES * len(array) // array.nbytes)
    return (slice(lo, lo + step) for lo in range(0, len(array), step))


@dataclass(frozen=True)
class Device:
    place: torch.device

    @classmethod
    def named(cls, name: str) -> "Device":
        place = torch.device("cpu" if name == "torch" else name)
        count = {
            "cpu": lambda: 1,
            "cuda": torch.cuda.device_count,
            "mps": lambda: int(torch.backends.mps.is_available()),
        }[place.type]()
        if (place.index or 0) >= count:
            raise ValueError(
                f"device={name!r} is not available: PyTorch {torch.__version__} sees {count} "
                f"{place.type} device(s). Install a build and driver that support it, or "
                "choose another device, such as 'cpu'."
            )
        return cls(torch.empty(0, device=place).device)  # which has its number

    def put(self, array: Any) -> torch.Tensor:
        """Return a contiguous tensor that must not be written to."""
        if not isinstance(array := getattr(array, "tensor", array), torch.Tensor):
            if self.place.type == "cuda" and array.nbytes > _DIRECT_BYTES:
                return self._uploaded(array)
            array = _as_tensor(array)
        return array.to(self.place).contiguous()

    def _uploaded(self, array: Array) -> torch.Tensor:
        """Threads fill pinned blocks, which travel several times as fast as ordinary memory."""
        out = torch.empty(array.shape, dtype=_as_tensor(array[:0]).dtype, device=self.place)
        for at in _blocks(array):
            out[at].copy_(_as_tensor(array[at]).pin_memory(), non_blocking=True)
        return out

    def holds(self, rows: Any) -> bool:
        """Whether rows are on the device, or would leave room there for their graph."""
        return not isinstance(rows, np.ndarray) or rows.nbytes <= self._room_for_rows()

    def parts(self, rows: Any) -> Iterator[tuple[int, torch.Tensor]]:
        """Yield rows on the device, with the number of the first: all at once, if it holds them."""
        size = (
            len(rows) if self.holds(rows) else max(1, int(self._room_for_rows() / rows[0].nbytes))
        )
        return ((lo, self.put(rows[lo : lo + size])) for lo in range(0, len(rows), size))

    def _room_for_rows(self) -> float:
        """It follows the size of the memory and not what is free, since parts change the bits."""
        if self.place.type == "cuda":
            return _ROWS_SHARE * torch.cuda.get_device_properties(self.place).total_memory
        return (
            _ROWS_SHARE * torch.mps.recommended_max_memory() if self.place.type == "mps" else np.inf
        )

    def keep(self, array: Any) -> Any:
        """Put a model's array on the device once, for as long as the array lives, if it fits."""
        if not self.holds(array):
            return array
        if self.place.type == "cpu" or not isinstance(array, np.ndarray):
            return self.put(array)
        key = id(array), str(self.place)
        if key not in _resident:
            _resident[key] = self.put(array)
            weakref.finalize(array, _resident.pop, key, None)
        return _resident[key]

    def _free_bytes(self) -> float:
        if self.place.type == "cuda":
            cached = torch.cuda.memory_reserved(self.place) - torch.cuda.memory_allocated(
                self.place
            )
            return _SHARE_OF_FREE * (torch.cuda.mem_get_info(self.place)[0] + cached)
        if self.place.type == "mps":
            used = torch.mps.current_allocated_memory()
            return _SHARE_OF_FREE * (torch.mps.recommended_max_memory() - used)
        return _CPU_BYTES

    def batches(self, n: int, bytes_each: float, most: int | None = None) -> Iterator[slice]:
        """Cut `range(n)` into batches that fit. No result may depend on where."""
        room = _SURELY_FREE if n * bytes_each <= _SURELY_FREE else self._free_bytes()
        size = max(1, min(int(room / max(bytes_each, 1)), most or n))
        return (slice(lo, min(lo + size, n)) for lo in range(0, n, size))


def on_host(tensor: torch.Tensor) -> Array:
    if not tensor.is_cuda or tensor.nbytes <= _DIRECT_BYTES:
        return tensor.cpu().numpy()
    out = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    for at in _blocks(tensor):
        out[at].copy_(torch.empty_like(out[at], pin_memory=True).copy_(tensor[at]))
    return out.numpy()


def counting(n: int, like: torch.Tensor) -> torch.Tensor:
    return torch.arange(n, device=like.device)
