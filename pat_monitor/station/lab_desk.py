"""Take in lab values, pair them when their readings are there, and have them learned."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import isfinite

from pat_monitor.acquisition.events import LabValue, storable
from pat_monitor.lab.doubts import doubt_about
from pat_monitor.lab.pairing import span
from pat_monitor.lab.versions import Origin, Version, standing
from pat_monitor.monitoring.stream import StreamState
from pat_monitor.station.lab_habits import note_habits
from pat_monitor.station.learning import Learning
from pat_monitor.station.pairs import outlived_its_readings, pair_sample
from pat_monitor.store.readings import EARLIEST_US, LATEST_US
from pat_monitor.store.store import Store

_MOST_PAIRED = 32  # in one call, so that an export of a whole year doesn't hold up the readings


@dataclass(slots=True)
class Agenda:
    """When a stream's samples next need pairing."""

    due_us: int = EARLIEST_US  # at the first reading with this time or a later one
    due_count: float = 0  # or when `count` reaches this
    count: int = 0  # of readings
    again: dict[int, int] = field(default_factory=dict)  # by sampling time: the count at which to pair again
    backlog: bool = False


class LabDesk:
    """Its methods need an open transaction on the records."""

    def __init__(self, store: Store, learning: Learning) -> None:
        self._store, self._learning = store, learning
        self.agendas: defaultdict[str, Agenda] = defaultdict(Agenda)
        self.restored: tuple[int, int] | None = None  # when the state was last backed up, and put back

    def accept(
        self, stream: StreamState, values: Sequence[LabValue], origin: Origin, now_us: int, why: str = ""
    ) -> int:
        """Record lab values, pair what is due and learn from it. Returns how many of them were news."""
        changed: defaultdict[str, set[int]] = defaultdict(set)
        for value in values:
            if origin != "person" and not value.doubt:
                doubt = doubt_about(value, now_us, simulated=stream.clock.racing, restored=self.restored)
                value = replace(value, doubt=doubt)
            if self._record(value, origin, now_us, why):
                changed[value.property].add(value.sampled_us)
        news = sum(map(len, changed.values()))
        for name, times_us in changed.items():
            self._store.corrections.outdate(stream.name, name, min(times_us))
        if paired := self._pair(stream):
            self._store.corrections.outdate(stream.name, None, min(paired))
            for name in stream.properties:
                changed[name] |= {t for t in paired if self._store.labs.versions_of(stream.name, name, t)}
        self._learning.learn(stream, changed, now_us)
        for name in (name for name, times_us in changed.items() if times_us):
            note_habits(self._store, stream, name, now_us)
        self._store.records.after_commit(lambda: stream.judge_corrections(now_us))
        return news

    def _record(self, value: LabValue, origin: Origin, now_us: int, why: str) -> bool:
        value = replace(value, source=storable(value.source))
        reported_us = now_us if value.reported_us is None else value.reported_us
        number, text = value.value, value.text
        if number is not None and not isfinite(number):
            number, text = None, str(number)
        version = Version(
            origin=origin, value=number, text=text, unit=value.unit or "", withdrawn=value.withdrawn,
            first_us=reported_us, last_us=reported_us, sample_id=value.sample_id, source=value.source,
            doubt=value.doubt,
        )  # fmt: skip
        before, after = self._store.labs.state(value.stream, value.property, value.sampled_us, version)
        old, new = standing(before) if before else None, standing(after)
        if old and (old.content, old.serial) == (new.content, new.serial):
            return False
        if not old or old.content != new.content:
            action = "withdrawn" if new.withdrawn else "corrected" if old else "received"
            self._store.journal.write(
                now_us, value.source or origin, f"lab value {action}", value.stream, value.property, why,
                sampled_us=value.sampled_us, value=new.value, text=new.text, unit=new.unit,
                was=old and old.value,
            )  # fmt: skip
        return True

    def _pair(self, stream: StreamState) -> set[int]:
        """Returns the sampling times whose pairs changed."""
        lab, labs, agenda = stream.settings.lab, self._store.labs, self.agendas[stream.name]
        assert lab is not None
        changed, again, room, due_us, backlog = set(), {}, _MOST_PAIRED, LATEST_US, False
        for sampled_us in labs.unsettled(stream.name):
            needed_us = span(sampled_us, lab)[1]
            if stream.last_us is None or stream.last_us < needed_us:
                due_us = needed_us
                break
            if agenda.again.get(sampled_us, 0) > agenda.count:
                again[sampled_us] = agenda.again[sampled_us]
                continue
            if backlog := not room:
                break
            room -= 1
            if outlived_its_readings(self._store, stream.name, sampled_us):
                labs.mark(stream.name, sampled_us, True, (sampled_us, sampled_us), None)
                continue
            paired = pair_sample(self._store, stream, lab, sampled_us)
            labs.mark(stream.name, sampled_us, not paired.again_in, paired.span, paired.problem)
            if labs.set_pairs(stream.name, sampled_us, paired.pairs):
                changed.add(sampled_us)
            if paired.again_in:
                again[sampled_us] = agenda.count + paired.again_in

        def plan() -> None:
            agenda.due_us, agenda.again, agenda.backlog = due_us, again, backlog
            agenda.due_count = min(again.values(), default=float("inf"))

        self._store.records.after_commit(plan)
        return changed
