"""The pen's movement at an even pace, free of the device's rate and of the ink's place and size."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from biokey.arrays import Floats
from biokey.ink.model import Ink

STEP_MS = 10.0
LEAST_STEPS, MOST_STEPS = 32, 3000  # Past 30 seconds the steps grow, which bounds the cost.
SMOOTHING = 1.2  # In steps.
SHORTEST_LIFT_MS, LONGEST_LIFT_MS = 20.0, 400.0  # A pause for thought is not part of the hand.
TINY = 1e-9

Complexes = NDArray[np.complex128]
Signal = TypeVar("Signal", Floats, Complexes)


class Trace(NamedTuple):
    """One value a step. Points are x + iy. Between strokes the pen flies straight."""

    position: Complexes
    movement: Complexes
    air: Floats  # The share of the step during which the pen is lifted.
    step_ms: float
    clock: Floats  # When each of the ink's points falls in the trace, in milliseconds.
    ticks: Floats  # When each step starts, and its middle, on that clock.

    @classmethod
    def of(cls, ink: Ink) -> Trace:
        x, y, t = ink.points[:, :3].T
        z = (x - x[0]) + 1j * (y - y[0])
        z /= np.abs(z).max() or 1.0
        landings = ink.starts[1:]
        steps, lifts = np.zeros((2, len(t)))
        steps[1:] = t[1:] - t[:-1]
        shortened = LONGEST_LIFT_MS * np.tanh(steps[landings] / LONGEST_LIFT_MS)
        steps[landings] = lifts[landings] = np.maximum(shortened, SHORTEST_LIFT_MS)
        t = steps.cumsum()
        count = min(max(int(t[-1] / STEP_MS + 0.5), LEAST_STEPS), MOST_STEPS)
        # Smoothing at twice the final rate keeps a fast device's jitter from aliasing.
        ticks = np.linspace(0, t[-1], 2 * count + 1)
        z = smoothed(np.interp(ticks, t, z), 2 * SMOOTHING)[::2]
        step = float(t[-1] / count)
        lifted = np.interp(ticks[::2], t, lifts.cumsum())
        air = (lifted[1:] - lifted[:-1]) / step
        return cls((z[1:] + z[:-1]) / 2, z[1:] - z[:-1], air.clip(0, 1), step, t, ticks)

    def at_steps(self, values: Floats) -> Floats:
        """A channel of the ink, smoothed as its position is, in the middle of each step."""
        return smoothed(np.interp(self.ticks, self.clock, values), 2 * SMOOTHING)[1::2]


def smoothed(values: Signal, deviation: float) -> Signal:
    """A Gaussian blur, with the first and last values held beyond the ends."""
    kernel = _gaussian(deviation)
    reach = len(kernel) // 2
    padded = values.take(np.arange(-reach, len(values) + reach), mode="clip")
    blurred: Signal = np.convolve(padded, kernel, "valid")
    return blurred


@lru_cache(maxsize=16)
def _gaussian(deviation: float) -> Floats:
    reach = int(3 * deviation + 0.5)
    kernel = np.exp(-((np.arange(-reach, reach + 1) / deviation) ** 2) / 2)
    shares: Floats = kernel / kernel.sum()
    return shares
