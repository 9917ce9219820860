"""Random numbers as pure functions of a key and a counter, so no thread owns a state."""

from typing import Any

import numpy as np

from unbend.runtime.arrays import Array
from unbend.runtime.jit import inline


def generator(random_state: Any) -> np.random.Generator:
    """Make the generator of one call from a seed, `None`, a `RandomState` or a `Generator`."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**32, size=4, dtype=np.uint32)
    return np.random.default_rng(random_state)


def new_key(rng: np.random.Generator) -> np.uint64:
    return np.uint64(rng.integers(2**63))


@inline
def mix(key: Any, counter: Any) -> Any:
    """Return output number `counter` of the SplitMix64 stream that starts at `key`."""
    z = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def below(bits: Any, bound: Any) -> Any:
    """Turn 64 random bits into an integer in `range(bound)`."""
    return np.int64(((bits >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


def noise(rng: np.random.Generator, shape: tuple[int, ...], deviation: float = 1.0) -> Array:
    """Return centred, uniform float32. Normal draws use the processor's own logarithm."""
    values = rng.random(shape, np.float32)
    values -= np.float32(0.5)
    values *= np.float32(12**0.5 * deviation)
    return values
