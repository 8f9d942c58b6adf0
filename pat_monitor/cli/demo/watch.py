"""Set what the monitor publishes beside what the simulator knows to be true."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import AsyncGenerator, Iterator

import aiohttp
from pat_simulators.records import HOUR_US, SECOND_US, Block, LabResult
from pat_simulators.simulation import Simulation
from prometheus_client.parser import text_string_to_metric_families

from pat_monitor.cli.demo.view import PROPERTY, Snapshot

_EVERY_S = 0.2
_TRUTHS_KEPT = 100_000  # far more than can be on their way to the monitor


class Observer:
    """Matches each scrape of the monitor's metrics with the simulator's true value at that time."""

    def __init__(self, simulation: Simulation, start_us: int) -> None:
        self._simulation, self._start_us = simulation, start_us
        self._truths: deque[tuple[int, float]] = deque(maxlen=_TRUTHS_KEPT)

    def events(self) -> Iterator[Block | LabResult]:
        """The simulation's events, with a note taken of each reading's truth."""
        column = self._simulation.layout.truths.index(PROPERTY)
        for event in self._simulation.events(self._start_us):
            if isinstance(event, Block):
                self._truths += zip(event.times_us.tolist(), event.truth[:, column].tolist(), strict=True)
            yield event

    async def snapshots(self, address: str) -> AsyncGenerator[Snapshot, None]:
        """Scrape the monitor at `address`, and yield each time that it has a newer reading."""
        async with aiohttp.ClientSession(address, raise_for_status=True) as session:
            while True:
                text = ""
                with contextlib.suppress(aiohttp.ClientConnectionError):  # the caller notices its exit
                    async with session.get("metrics") as answer:
                        text = await answer.text()
                if snapshot := self._snapshot(text):
                    yield snapshot
                await asyncio.sleep(_EVERY_S)

    def _snapshot(self, text: str) -> Snapshot | None:
        samples = [
            sample
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.labels.get("property", PROPERTY) == PROPERTY
        ]
        # Each limit has a warning and an alarm level under one name. The view shows the alarm level.
        values = {one.name: one.value for one in samples if one.labels.get("level") != "warning"}
        time_us = round(values.get("pat_last_reading_timestamp_seconds", 0)) * SECOND_US
        truth = None
        while self._truths and self._truths[0][0] <= time_us:
            _, truth = self._truths.popleft()
        if truth is None:
            return None
        return Snapshot(
            hours=(time_us - self._start_us) / HOUR_US,
            truth=truth,
            frozen=values.get("pat_prediction_frozen", math.nan),
            corrected=values.get("pat_prediction", math.nan),
            residual=values.get("pat_residual_q", math.nan) / values["pat_residual_q_limit"],
            lab_values=round(values.get("pat_correction_pairs", 0)),
            alarms=tuple(one.labels["alarm"] for one in samples if one.name == "pat_alarm_annunciated"),
        )
