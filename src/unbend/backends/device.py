"""A PyTorch device: getting arrays onto it, and sizing batches to its memory."""

import weakref
from collections.abc import Iterator

import numpy as np
import torch

from unbend.runtime.jit import Array

_SHARE_OF_FREE = 0.5
_CPU_BYTES = 1 << 27  # small enough to stay near the cache
_resident: dict[tuple[int, str], torch.Tensor] = {}


class Device:
    def __init__(self, name: str) -> None:
        self.place = torch.device("cpu" if name == "torch" else name)
        count = {
            "cpu": lambda: 1,
            "cuda": torch.cuda.device_count,
            "mps": lambda: int(torch.backends.mps.is_available()),
        }[self.place.type]()
        if (self.place.index or 0) >= count:
            raise ValueError(
                f"device={name!r} is not available: PyTorch {torch.__version__} sees {count} "
                f"{self.place.type} device(s). Install a build and driver that support it, or "
                "choose another device, such as 'cpu'."
            )

    def put(self, array: Array) -> torch.Tensor:
        """Return a tensor that must not be written to. Integers become indices."""
        array = np.require(array, np.int64 if array.dtype.kind in "iu" else None, ["C", "W"])
        return torch.from_numpy(array).to(self.place)

    def keep(self, array: Array) -> torch.Tensor:
        """Put a model's array on the device once, for as long as the array lives."""
        if self.place.type == "cpu":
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
        size = max(1, min(int(self._free_bytes() / max(bytes_each, 1)), most or n))
        return (slice(lo, min(lo + size, n)) for lo in range(0, n, size))
