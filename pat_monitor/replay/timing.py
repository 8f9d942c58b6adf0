"""Whether lab values would suit the predictions better at other times, as when their time zone is wrong."""

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints

_SHIFTS_H = np.arange(-28, 29) / 2
_FEWEST, _MOST = 12, 1000  # lab values
_NEAR_US = 900_000_000
_CLEARLY = 0.6  # the scatter at another time, as a share of that at the stated one


class Timing:
    """Gathers one property's frozen predictions at each half hour around its lab samples."""

    def __init__(self, values: dict[int, float]) -> None:
        """`values` are by the time at which the probe saw each sample."""
        times_us = sorted(values)[-_MOST:]
        self._values = np.array([values[time_us] for time_us in times_us])
        wanted_us = (np.array(times_us, np.int64)[:, None] + (_SHIFTS_H * 3.6e9).astype(np.int64)).ravel()
        self._order = np.argsort(wanted_us)
        self._wanted_us = wanted_us[self._order]
        self._predicted = np.full(len(wanted_us), np.nan)

    def add(self, times_us: Ints, predicted: Floats) -> None:
        """Take readings in time order. Each wanted time gets the last one up to it."""
        first, last = np.searchsorted(self._wanted_us, [times_us[0], times_us[-1] + _NEAR_US])
        wanted_us = self._wanted_us[first:last]
        rows = np.searchsorted(times_us, wanted_us, side="right") - 1
        near = wanted_us - times_us[rows] < _NEAR_US
        self._predicted[self._order[first:last][near]] = predicted[rows[near]]

    def better_shift_h(self) -> float | None:
        """What to add to the sampling times for a clearly better fit, if anything."""
        errors = self._predicted.reshape(-1, len(_SHIFTS_H)) - self._values[:, None]
        # From one sample to the next, drift cancels. Each shift is compared on the samples that both have.
        steps = np.abs(np.diff(errors, axis=0))
        stated, best, found = steps[:, len(_SHIFTS_H) // 2], _CLEARLY, None
        for shift_h, own in zip(_SHIFTS_H.tolist(), steps.T, strict=True):
            both = np.isfinite(own + stated)
            if both.sum() < _FEWEST or not np.median(stated[both]) > 0:
                continue
            share = float(np.median(own[both]) / np.median(stated[both]))
            # A sign test at 3.3 sigma, because one of so many shifts may look good by chance.
            lead = np.sign(stated[both] - own[both]).sum()
            if share < best and lead > 3.3 * np.sqrt(both.sum()):
                best, found = share, shift_h
        return found
