"""Notice a measured tag that has stopped moving. A set point may stand still."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan, nan
from typing import Literal

import numpy as np

from pat_monitor.chemometrics.calibration import Calibration

Habit = Literal["measured", "set point", "unknown"]

_FEWEST_CHANGES = 10  # before a tag's own longest rest counts
_TIMES_LONGER = 10  # than that rest, in readings and in time
_FIRST_REST_READINGS, _FIRST_REST_S = 30, 3600.0  # for a measured tag of which less has been seen
_OLDEST_S = 86_400.0  # no time zone makes a timestamp this old
_MOST_LEVELS = 10


def tag_habits(calibration: Calibration) -> dict[str, Habit]:
    """What a calibration's samples show of each tag. A set point has few levels, or mostly stands still."""
    habits: dict[str, Habit] = dict.fromkeys(calibration.tags, "unknown")
    samples = calibration.samples
    if samples is not None and samples.tag_values is not None:
        for name in habits.keys() & samples.tags:
            values = samples.tag_values[:, samples.tags.index(name)]
            few = len(np.unique(values)) <= min(_MOST_LEVELS, len(values) / 2)
            resting = np.mean(values[1:] == values[:-1]) > 0.9
            habits[name] = "set point" if few or resting else "measured"
    return habits


@dataclass(slots=True)
class _Rest:
    """How long a tag has had its value, and the longest that it kept one before."""

    habit: Habit
    value: float = nan
    since_us: int = 0
    readings: int = 0
    changes: int = 0
    longest_readings: int = 1
    longest_us: int = 0
    stuck: bool = False

    def observe(self, value: float, time_us: int, age_s: float) -> bool:
        rest_us = time_us - self.since_us
        if value != self.value:
            if not (self.stuck or isnan(self.value)):
                self.changes += 1
                self.longest_readings = max(self.longest_readings, self.readings)
                self.longest_us = max(self.longest_us, rest_us)
            self.value, self.since_us, self.readings, self.stuck, rest_us = value, time_us, 0, False, 0
        self.readings += 1
        if self.changes >= _FEWEST_CHANGES:
            long = self.readings > _TIMES_LONGER * self.longest_readings
            self.stuck |= long and rest_us > _TIMES_LONGER * self.longest_us
        elif self.habit == "measured":
            long = self.readings > max(_FIRST_REST_READINGS, _TIMES_LONGER * self.longest_readings)
            self.stuck |= long and rest_us > _FIRST_REST_S * 1e6
        self.stuck |= age_s > _OLDEST_S and not self.changes
        return self.stuck


class StuckTags:
    """Watches the tags that one stream's calibrations use."""

    def __init__(self) -> None:
        self._rests: dict[str, _Rest] = {}
        self._were_stuck: dict[str, float] = {}
        self.names: list[str] = []  # those that were stuck, when last any was

    @property
    def watching(self) -> bool:
        return bool(self._rests)

    def remember(self, values: Mapping[str, float]) -> None:
        """Recall the values at which tags were stuck, so that a restart doesn't free them."""
        self._were_stuck = dict(values)

    def stuck_values(self) -> dict[str, float]:
        return {name: rest.value for name, rest in self._rests.items() if rest.stuck}

    def configure(self, habits: Mapping[str, Habit]) -> None:
        before, self._rests = self._rests, {}
        for name, habit in habits.items():
            if habit != "set point":
                value = self._were_stuck.pop(name, nan)
                self._rests[name] = before.get(name) or _Rest(habit, value, stuck=not isnan(value))

    def observe(
        self, names: Sequence[str], values: Sequence[float], ages_s: Sequence[float], time_us: int
    ) -> bool:
        """Take the next usable reading's tags, and say whether any is stuck."""
        stuck = [
            name
            for place, (name, value) in enumerate(zip(names, values, strict=False))
            if (rest := self._rests.get(name))
            and not isnan(value)
            and rest.observe(value, time_us, ages_s[place] if ages_s else 0.0)
        ]
        self.names = stuck or self.names
        return bool(stuck)
