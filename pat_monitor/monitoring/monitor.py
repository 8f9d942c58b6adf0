"""Readings in; results and alarms out."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, repeat

import numpy as np

from pat_monitor.acquisition.events import Now, Reading
from pat_monitor.chemometrics.scores import Scores
from pat_monitor.chemometrics.status import OUTLIER, UNUSABLE, Status
from pat_monitor.monitoring.alarms import AlarmBoard
from pat_monitor.monitoring.correcting import correct
from pat_monitor.monitoring.lane import Lane, Result
from pat_monitor.monitoring.results import Layout, Scored, Taken, offset
from pat_monitor.monitoring.scoring import Bank, Banks, tabulate
from pat_monitor.monitoring.stream import BACKFILLED, StreamState
from pat_monitor.monitoring.troubles import Troubles

_NO_CALIBRATION = int(Status.NO_CALIBRATION)
_STUCK_TAG, _OTHER_OUTLIER = int(Status.STUCK_TAG), int(Status.OTHER_OUTLIER)
_make = tuple.__new__  # a named tuple, without the Python call of its own constructor


# One reading under one calibration: the reading's index, the lane, the status before scoring, the place in
# the bank, and the slot among all jobs. A plain tuple is made several times faster than a named one.
_Job = tuple[int, Lane | None, int, int, int]
# Its result: the statuses of its block, its numbers, the block's scores, and its row in the block.
_Row = tuple[list[int], list[float], Scores | None, int]


class Monitor:
    def __init__(self, board: AlarmBoard) -> None:
        self.board = board
        self.streams: dict[str, StreamState] = {}
        self.troubles = Troubles(board, self.streams)
        self.banks = Banks()

    def tick(self, now: Now) -> None:
        self.troubles.tick(now)
        for stream in self.streams.values():
            stream.tick(now)
        self.board.expire_shelves(now.wall_us)

    def take(self, readings: Sequence[Reading], now: Now | None) -> Taken:
        """Score and judge readings of known streams. With no `now`, each arrives at its own time."""
        # Jobs that can't be scored are grouped by their count of properties instead of by a bank.
        groups: defaultdict[Bank | int, list[_Job]] = defaultdict(list)
        layouts: list[Layout] = []
        data: list[bytes] = []
        plans: list[tuple[StreamState, tuple[Lane, ...], int, int]] = []
        slot = 0
        for index, reading in enumerate(readings):
            stream = self.streams[reading[0]]
            packed, status = stream.admission.admit(reading)
            layout = stream.admission.layout
            if now:
                status |= stream.clock.judge(reading.time_us, status, now)
            if reading.tags and not status & UNUSABLE and reading.time_us > (stream.last_us or 0):
                stuck = stream.stuck_tags.observe(
                    layout.tags, reading.tags, reading.tag_ages_s, reading.time_us
                )
                status |= _STUCK_TAG * stuck
            lanes = stream.active if reading[6] == stream.batch else stream.lanes_for(reading[6])
            if not lanes or lanes[0].shadow:
                unmatched = status if status & UNUSABLE else status | _NO_CALIBRATION
                groups[0].append((index, None, unmatched, 0, -1))
                plans.append((stream, lanes, unmatched, slot))
            else:
                plans.append((stream, lanes, status, slot))
            for lane in lanes:
                bank, place, misfit = None, 0, 0
                if not status & UNUSABLE:
                    if lane.layout is not layout:
                        lane.layout, resample = layout, stream.settings.resample
                        lane.binding = self.banks.binding(lane.calibration, layout, resample=resample)
                    bank, place, misfit, problem = lane.binding
                    if misfit and not lane.shadow:
                        stream.misfit = problem
                group = bank or len(lane.calibration.properties)
                groups[group].append((index, lane, status | misfit, place, slot))
                slot += 1
            layouts.append(layout)
            data.append(packed)

        results: list[_Row] = [([], [], None, 0)] * slot
        scored, joined = [], b"".join(data)
        for group, jobs in groups.items():
            alone = len(groups) == 1 and len(jobs) == len(readings)
            block, scores = _score(
                group, jobs, readings, joined if alone else b"".join([data[job[0]] for job in jobs])
            )
            scored.append(block)
            rows = zip(repeat(block.status), block.numbers.tolist(), repeat(scores), range(len(jobs)))
            for job, result in zip(jobs, rows, strict=True):
                if job[4] >= 0:
                    results[job[4]] = result

        for reading, (stream, lanes, status, slot) in zip(readings, plans, strict=True):
            time_us = reading[1]
            arrival = now or Now.at(time_us)
            live = not status & BACKFILLED
            if live and now is None:
                stream.tick(arrival)
            if live and reading[6] != stream.batch:
                stream.enter_batch(reading[6], arrival.wall_us)
            if len(lanes) > 1:
                _share_outliers(lanes, results[slot : slot + len(lanes)])
            for lane in lanes:
                statuses, numbers, scores, row = results[slot]
                own, slot = statuses[row], slot + 1
                if not lane.shadow:
                    status |= own
                if live:
                    lane.take(_make(Result, (time_us, own, numbers, arrival[1], scores, row)), arrival[0])
                else:
                    for specification, place, _ in lane.specifications:
                        specification.count(numbers[place])
            stream.statuses[status] += 1
            if stream.last_us is None or time_us > stream.last_us:
                stream.last_us = time_us
            if live:
                stream.observe(status, time_us, arrival)
            else:
                stream.backfilled_s = arrival.steady_s
        return Taken(readings, layouts, joined, [*accumulate(map(len, data[:-1]), initial=0)], scored)


def _share_outliers(lanes: Sequence[Lane], rows: Sequence[_Row]) -> None:
    """A reading that is a clear outlier to one live calibration is flagged under the others too."""
    live = [(lane.checks, row) for lane, row in zip(lanes, rows, strict=True) if lane.checks]
    if any(checks.clearly_past(statuses[row], numbers) for checks, (statuses, numbers, _, row) in live):
        for _, (statuses, _, _, row) in live:
            if not statuses[row] & (OUTLIER | UNUSABLE):
                statuses[row] |= _OTHER_OUTLIER


def _score(
    group: Bank | int, jobs: list[_Job], readings: Sequence[Reading], data: bytes
) -> tuple[Scored, Scores | None]:
    indexes, lanes, before, places, _ = map(list, zip(*jobs, strict=True))
    ids = [lane.id if lane else "" for lane in lanes]
    shadow = [lane.shadow if lane else False for lane in lanes]
    if isinstance(group, int):
        return Scored(indexes, ids, shadow, before, np.full((len(jobs), offset(group)), np.nan)), None
    scores = group.score(data, places)
    numbers, status = tabulate(scores), scores.status | before
    corrected: dict[Lane, list[int]] = {}
    for row, lane in enumerate(lanes):
        if lane.corrected:
            corrected.setdefault(lane, []).append(row)
    if corrected:
        correct(corrected, scores, np.array([readings[index][1] for index in indexes]) / 1e6, numbers, status)
    return Scored(indexes, ids, shadow, status.tolist(), numbers), scores
