"""Play a script, and gather what came of it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pat_monitor.acquisition.events import LabValue
from pat_monitor.chemometrics.status import UNUSABLE, Status
from pat_monitor.files.times import time_text
from pat_monitor.monitoring.lane import Lane
from pat_monitor.monitoring.results import FROZEN, offset
from pat_monitor.replay.player import Player
from pat_monitor.replay.script import Script
from pat_monitor.replay.timing import Timing
from pat_monitor.report.replay_findings import Comparison, Episode, Findings, LaneFindings, Trend
from pat_monitor.store.lab_log import LabEntry, lab_entries
from pat_monitor.store.lab_words import FAR, general_reason
from pat_monitor.store.readings import Row
from pat_monitor.store.store import Store


class Run:
    """`scratch` is an empty store. Take all the `results`, and then the `findings`."""

    def __init__(self, script: Script, scratch: Store) -> None:
        self._script, self._store = script, scratch
        scratch.readings.add_gaps(script.gaps)
        self._player = Player(script.setup, scratch, script.first_us)
        self.lanes = self._player.stream.lanes
        self._statuses: dict[str, Counter[int]] = {id: Counter() for id in self.lanes}
        self._trends = {
            id: Trend(script.first_us, script.last_us, offset(len(lane.calibration.properties)))
            for id, lane in self.lanes.items()
        }
        lab, values = self._player.stream.settings.lab, defaultdict[str, dict[int, float]](dict)
        for _, what, _ in script.events:
            if lab and isinstance(what, LabValue) and what.value is not None:
                values[what.property][what.sampled_us - round(lab.lag_s * 1e6)] = what.value
        self._timings = {name: Timing(own) for name, own in values.items()}

    def results(self) -> Iterator[list[Row]]:
        for rows in self._player.play(self._script.blocks, self._script.events):
            for id, lane in self.lanes.items():
                if own := [row for row in rows if row.calibration == id]:
                    self._gather(lane, own)
            yield rows

    def _gather(self, lane: Lane, rows: Sequence[Row]) -> None:
        times_us = np.array([row.time_us for row in rows])
        numbers = np.frombuffer(b"".join([row.numbers for row in rows]), "<f8").reshape(len(rows), -1)
        self._trends[lane.id].add(times_us, numbers)
        self._statuses[lane.id].update([row.status for row in rows])
        for column, known in enumerate(lane.calibration.properties):
            if known.name in self._timings and not lane.shadow:
                self._timings[known.name].add(times_us, numbers[:, offset(column) + FROZEN])

    def findings(self) -> Findings:
        script, stream = self._script, self._player.stream
        names = stream.properties if stream.settings.lab else ()
        entries = {name: list(lab_entries(self._store, stream.name, name)) for name in names}
        outcomes = Counter((name, why) for name in names for why in self._reasons(entries[name]))
        lanes = [
            LaneFindings(
                name=lane.name, calibration=lane.calibration, shadow=lane.shadow, statuses=self._statuses[id],
                trend=self._trends[id], comparisons=_comparisons(lane, entries),
            )
            for id, lane in self.lanes.items()
        ]  # fmt: skip
        return Findings(
            stream=stream.name, settings=stream.settings, source=script.source,
            first_us=script.first_us, last_us=script.last_us, statuses=stream.statuses, lanes=lanes,
            lab_outcomes=outcomes, episodes=self._episodes(),
            notes=[*self._doubts(entries, outcomes), *script.notes],
        )  # fmt: skip

    def _reasons(self, entries: Sequence[LabEntry]) -> list[str]:
        """For each sample: why it was held back, or "". A live calibration's word comes before a shadow's."""
        by_rank = sorted(entries, key=lambda one: one.calibration in self._player.stream.calibration_set.live)
        held = {one.sampled_us: one.held or "" for one in by_rank}
        return [general_reason(why) for why in held.values()]

    def _doubts(
        self, entries: dict[str, list[LabEntry]], outcomes: Counter[tuple[str, str]]
    ) -> Iterator[str]:
        script, stream = self._script, self._player.stream
        unusable = sum(count for status, count in stream.statuses.items() if status & UNUSABLE)
        if (
            any(status & (Status.WRONG_AXIS | Status.WRONG_LENGTH) for status in stream.statuses)
            and stream.misfit
        ):
            yield f"Some readings don't suit a calibration: {stream.misfit}"
        elif unusable == sum(stream.statuses.values()):
            yield f"No reading could be used. {stream.misfit or 'Their status says why.'}"
        sampled_us = [one.sampled_us for found in entries.values() for one in found]
        if not sampled_us:
            yield from ["There are no lab values in this period, so nothing was corrected."] * bool(entries)
            return
        far = sum(count for (_, why), count in outcomes.items() if why == FAR)
        if 2 * far > outcomes.total():
            yield (
                f"{far} of {outcomes.total()} lab values have no reading near their sampling time. They were "
                f"drawn from {time_text(min(sampled_us))} to {time_text(max(sampled_us))}, and the readings "
                f"run from {time_text(script.first_us)} to {time_text(script.last_us)}. "
                "Check the time zone and the date order of each."
            )
        for name, found in entries.items():
            if not any(one.outcome and one.outcome.valid for one in found):
                yield f"No lab value of {name} could be used, so it was not corrected."
            elif name in self._timings and (shift_h := self._timings[name].better_shift_h()):
                yield (
                    f"The lab values of {name} suit the readings of {abs(shift_h):g} h "
                    f"{'later' if shift_h > 0 else 'earlier'} much better than their own. "
                    "Check the time zone of the sampling times, and the lag."
                )

    def _episodes(self) -> list[Episode]:
        self._player.station.storage.write_alarms()
        episodes: list[Episode] = []
        open_at: dict[tuple[str, str], int] = {}
        for entry in self._store.journal.entries(self._player.stream.name):
            if entry.action in ("alarm raised", "alarm cleared"):
                detail = json.loads(entry.detail)
                kind, subject = key = detail["alarm"], entry.subject
                if entry.action == "alarm raised":
                    open_at[key] = len(episodes)
                    episodes.append(
                        Episode(
                            kind=kind, subject=subject, message=detail["message"], raised_us=entry.time_us
                        )
                    )
                elif (place := open_at.pop(key, None)) is not None:
                    episodes[place] = replace(episodes[place], cleared_us=entry.time_us)
        return episodes


def _comparisons(lane: Lane, entries: dict[str, list[LabEntry]]) -> list[Comparison]:
    return [_comparison(lane, entries[known.name]) for known in lane.calibration.properties if entries]


def _comparison(lane: Lane, entries: Sequence[LabEntry]) -> Comparison:
    own = [one for one in entries if one.calibration in ("", lane.id) and not one.version.withdrawn]
    outcomes = [one.outcome if one.outcome and one.outcome.valid else None for one in own]
    frozen, corrected, half_width, proposed = (
        np.array([getattr(one, name, None) for one in outcomes], np.float64)
        for name in ("frozen", "corrected", "corrected_half_width", "proposed")
    )
    return Comparison(
        sampled_us=np.array([one.sampled_us for one in own], np.int64),
        values=np.array([one.version.value for one in own], np.float64),
        valid=np.array([one is not None for one in outcomes], bool),
        frozen=frozen, corrected=corrected, half_width=half_width, proposed=proposed,
    )  # fmt: skip
