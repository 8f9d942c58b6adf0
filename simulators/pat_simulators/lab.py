"""A lab that is late, noisy and sometimes wrong."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pat_simulators.dynamics import generator
from pat_simulators.records import HOUR_US, SECOND_US, Block, Floats, LabResult
from pat_simulators.scenario import LateLabs, Scenario, WrongLabs


class Sampler:
    """Draws a sample at the first reading of each lab period, and analyses it."""

    def __init__(self, scenario: Scenario, properties: tuple[str, ...], usual_error: float) -> None:
        self._scenario = scenario
        self._lab = scenario.lab
        self._properties = properties
        self._error = usual_error if scenario.lab.error is None else scenario.lab.error
        self._random = generator(scenario.seed, "lab")
        self._round = 0.0

    def draw(self, block: Block, hours: Floats) -> Iterator[LabResult]:
        rounds = np.floor(np.round(hours / self._lab.every_h, 9))
        due = np.diff(rounds, prepend=self._round) > 0
        self._round = rounds[-1]
        for row in np.flatnonzero(due & block.gate & ~self._scenario.during("cleaning", hours)):
            found = block.truth[row] + self._error * self._random.standard_normal(len(self._properties))
            delay_s = round(self._lab.delay_h * 3600 * self._random.uniform(0.8, 1.2))
            values = {
                name: v for name, v in zip(self._properties, found.tolist(), strict=True) if np.isfinite(v)
            }
            if values:
                sampled_us = int(block.times_us[row])
                yield LabResult(
                    sampled_us=sampled_us, reported_us=sampled_us + delay_s * SECOND_US, values=values
                )


class Reports:
    """Holds results until their reported time, and does to them what the scenario says."""

    def __init__(self, scenario: Scenario, start_us: int) -> None:
        self._scenario = scenario
        self._start_us = start_us
        self._random = generator(scenario.seed, "lab faults")
        self._waiting: list[tuple[int, int, LabResult]] = []
        self._order = itertools.count()

    def add(self, result: LabResult) -> None:
        hour = np.array([(result.sampled_us - self._start_us) / HOUR_US])
        if self._scenario.during("missing_labs", hour)[0]:
            return
        for wrong in self._scenario.all_of(WrongLabs):
            if wrong.during(hour)[0] and self._random.random() < wrong.share:
                factor = 1 + wrong.size * float(self._random.choice([-1, 1]))
                result = replace(result, values={k: v * factor for k, v in result.values.items()}, wrong=True)
        for late in self._scenario.all_of(LateLabs):
            if late.during(hour)[0] and self._random.random() < late.share:
                result = replace(result, reported_us=result.reported_us + round(late.delay_h * HOUR_US))
        heapq.heappush(self._waiting, (result.reported_us, next(self._order), result))

    def before(self, time_us: float) -> Iterator[LabResult]:
        """Give out what was reported before `time_us`, earliest first."""
        while self._waiting and self._waiting[0][0] < time_us:
            yield heapq.heappop(self._waiting)[2]
