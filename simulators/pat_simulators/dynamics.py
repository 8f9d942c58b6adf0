"""First-order dynamics and seeded noise, a block at a time."""

from collections.abc import Sequence

import numpy as np

from pat_simulators.records import Floats


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Return random numbers for one purpose, so that adding a fault changes none of the other noise."""
    return np.random.default_rng([seed, *purpose.encode()])


def recur(keep: Floats, add: Floats, before: Floats | float) -> Floats:
    """Solve x[n] = keep[n] * x[n-1] + add[n] down the first axis, by doubling (a prefix scan)."""
    keep, add = np.broadcast_to(keep, add.shape).copy(), add.copy()
    step = 1
    while step < len(add):
        add[step:] += keep[step:] * add[:-step]
        keep[step:] = keep[step:] * keep[:-step]
        step *= 2
    return keep * before + add


class Wander:
    """Independent disturbances with unit variance, each with its own memory (Ornstein-Uhlenbeck)."""

    def __init__(self, random: np.random.Generator, memory_h: Sequence[float], step_h: float) -> None:
        self._random = random
        self._keep = np.exp(-step_h / np.array(memory_h))
        self._last = random.standard_normal(len(memory_h))

    def advance(self, steps: int) -> Floats:
        """Return the next (steps, disturbances)."""
        kicks = self._random.standard_normal((steps, len(self._keep))) * np.sqrt(1 - self._keep**2)
        path = recur(self._keep, kicks, self._last)
        self._last = path[-1]
        return path
