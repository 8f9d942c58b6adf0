"""What people can do to a running monitor. Each action is journalled with who did it and why."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from pat_monitor.acquisition.events import LabValue, Now
from pat_monitor.errors import InputError
from pat_monitor.lab.correction import BEGINNING_US, OVERRULED, Control
from pat_monitor.monitoring.alarms import AlarmBoard
from pat_monitor.monitoring.calibration_set import CalibrationSet
from pat_monitor.monitoring.lane import Lane
from pat_monitor.monitoring.stream import StreamState
from pat_monitor.station import calibration_sets
from pat_monitor.station.station import Station
from pat_monitor.store.corrections import Revision
from pat_monitor.store.notes import Notes

Done = Literal["done", "needs_second_person"]
_ENDORSEMENT_US = 86_400_000_000  # how long the first of two people's word stands
_CLOCK_SLACK_US = 300_000_000


def open_requests(notes: Notes, stream: str, now_us: int) -> dict[str, tuple[str, int]]:
    """By request: who asked for it and when, if that still waits for a second person."""
    asked = notes.get("endorsements", stream) or {}
    return {text: (who, at) for text, (who, at) in asked.items() if 0 <= now_us - at < _ENDORSEMENT_US}


@dataclass(frozen=True)
class Actions:
    """One person's request. A refusal is an InputError, and changes nothing."""

    station: Station
    who: str
    why: str
    now: Now

    def enter_lab_values(self, stream_name: str, values: Sequence[LabValue]) -> int:
        """Add, correct or withdraw lab values. Returns how many of them were news."""
        stream, labs = self._with_lab(stream_name), self.station.store.labs
        if self.station.storage.readings_wait:  # a value would be paired without them
            raise InputError(
                "Readings are waiting for the store. Try again when the storage alarm has ended."
            )
        stated = []
        for value in values:
            name, sampled_us = value.property, value.sampled_us
            self._known_property(stream, name)
            earlier = labs.versions_of(stream.name, name, sampled_us)
            if not earlier and value.withdrawn:
                raise InputError(
                    f"No {name} value was sampled at that time. Give the time exactly as listed."
                )
            if not earlier:
                self._not_in_future(stream, sampled_us, "The sampling time")
            # A person's word follows all that was said before it, whatever the other clocks read.
            reported_us = max([self.now.wall_us, *(version.last_us + 1 for version in earlier)])
            stated.append(replace(value, stream=stream.name, source=self.who, reported_us=reported_us))
        with self._change(stream):
            return self.station.desk.accept(stream, stated, "person", self.now.wall_us, self.why)

    def approve(self, stream_name: str, proposal: str) -> Done:
        """Put in force the correction or the calibrations that `proposal` names."""
        stream, learning = self._with_lab(stream_name), self.station.learning
        if stream.pending and calibration_sets.proposal(stream.pending) == proposal:
            return self._publish(stream, stream.pending, f"approve {proposal}", None)
        for lane in (lane for lane in stream.lanes.values() if not lane.shadow):
            for column, track in enumerate(lane.tracks):
                if track.awaiting_approval != proposal:
                    continue
                with self._change(stream):
                    if not self._endorsed(stream, f"approve {proposal}", track.key.property):
                        return "needs_second_person"
                    new, taught_us = track, track.fold.taught_us
                    if track.fold.releasable or track.step:
                        control = replace(track.control, released_us=(*track.control.released_us, taught_us))
                        new = learning.relearn(lane, column, replace(track, control=control), taught_us)
                    self._journal(stream, "correction approved", track.key.property, proposal=proposal)
                    learning.keep(
                        lane,
                        column,
                        track,
                        new if new.behind else new.adopt(),
                        self.who,
                        self.why,
                        self.now.wall_us,
                    )
                return "done"
        raise InputError(
            f"{stream.name} has no proposal {proposal!r} now; a new lab value may have replaced it. "
            "Review the present one."
        )

    def reset(self, stream_name: str, name: str | None = None, at_us: int | None = None) -> Done:
        """Forget the lab values of one property, or of all, that were drawn before now or `at_us`."""
        stream = self._with_lab(stream_name)
        self.require_reason()
        if name is not None:
            self._known_property(stream, name)
        if at_us is not None:
            self._not_in_future(stream, at_us, "The time of the reset")
        heard = stream.status is not None  # since the start, so that the analyzer's clock is known
        clock_us = stream.clock_us(self.now.steady_s) if heard else self.now.wall_us
        present_us = max(clock_us or 0, (stream.last_us or 0) + 1)
        reset_us = present_us if at_us is None else min(at_us, present_us)
        with self._change(stream):
            if not self._endorsed(stream, f"reset {at_us or 'now'}", name or ""):
                return "needs_second_person"
            self.station.learning.reset(stream, name, reset_us, self.who, self.why, self.now.wall_us)
        return "done"

    def roll_back(self, stream_name: str, name: str, number: int, calibration: str | None = None) -> Done:
        """Put an earlier revision in force again, and set aside the lab values that came after it."""
        stream, store, learning = self._with_lab(stream_name), self.station.store, self.station.learning
        self.require_reason()
        self._known_property(stream, name)
        lane = self._lane(stream, calibration) if calibration else stream.published().get(name, (None,))[0]
        if lane is None or (column := lane.column(name)) is None:
            raise InputError(f"Name a calibration of {stream.name} that predicts {name}.")
        track = lane.tracks[column]
        if track.mode not in ("automatic", "approve"):
            raise InputError(f"{stream.name} is in {track.mode} mode, so no correction is in force.")
        if not 0 <= number < track.revision:
            raise InputError(
                f"{name} is at revision {track.revision}. Choose an earlier one; 0 is no correction."
            )
        none = Revision(
            number=0, time_us=0, who="", why="", shift=0.0, control=Control(), serial=0, correction=None
        )
        target = next(iter(store.corrections.revisions(track.key, 1, number)), none)
        with self._change(stream):
            if not self._endorsed(stream, f"roll back {lane.id} to {number}", name):
                return "needs_second_person"
            set_aside = (*target.control.set_aside, (target.serial, store.labs.last_serial()))
            new = replace(track, control=replace(target.control, set_aside=set_aside))
            from_us = (
                store.labs.earliest_since(track.key, target.serial)
                if target.control == track.control
                else None
            )
            new = learning.relearn(lane, column, new, BEGINNING_US if from_us is None else from_us)
            new = new.enforce(target.correction, OVERRULED if new.behind else new.fold.digest)
            self._journal(stream, "correction rolled back", name, calibration=lane.id, to=number)
            learning.keep(lane, column, track, new, self.who, self.why, self.now.wall_us, target.shift)
        return "done"

    def promote(self, stream_name: str, candidate: str, replacing: str | None = None) -> Done:
        """Swap a shadow calibration with the live one that predicts the same properties."""
        stream = self.stream(stream_name)
        self.require_reason()
        lane = self._lane(stream, candidate)
        if stream.pending:
            raise InputError(
                f"{stream.name} has changed calibrations that await approval. Approve those first."
            )
        if not lane.shadow:
            raise InputError(f"{lane.name} is live already. List a candidate under shadow_calibrations.")

        def predicts(one: Lane) -> set[str]:
            return {known.name for known in one.calibration.properties}

        rivals = [self._lane(stream, replacing)] if replacing else list(stream.lanes.values())
        rivals = [one for one in rivals if not one.shadow and predicts(one) == predicts(lane)]
        if len(rivals) != 1:
            raise InputError(
                f"{len(rivals)} live calibrations predict just what {lane.name} does. "
                "Name the one that it replaces, or change the configuration and reload."
            )
        swap = rivals[0].id, lane.id
        return self._publish(
            stream, stream.calibration_set.swapped(*swap), f"promote {lane.id} over {swap[0]}", swap
        )

    def acknowledge(self, stream: str, kind: str, subject: str) -> None:
        with self._alarm_change(stream) as board:
            board.acknowledge(stream, kind, subject, self.who, self.why, self.now.wall_us)

    def shelve(self, stream: str, kind: str, subject: str, seconds: float) -> None:
        self.require_reason()
        with self._alarm_change(stream) as board:
            board.shelve(stream, kind, subject, seconds, self.who, self.why, self.now.wall_us)

    def unshelve(self, stream: str, kind: str, subject: str) -> None:
        with self._alarm_change(stream) as board:
            board.unshelve(stream, kind, subject, self.who, self.why, self.now.wall_us)

    @contextmanager
    def _alarm_change(self, stream: str) -> Iterator[AlarmBoard]:
        """It is on record before it is confirmed, or else it is refused."""
        board, storage = self.station.board, self.station.storage
        with board.undone_on_error(stream):
            yield board
            storage.write_alarms()

    def stream(self, name: str) -> StreamState:
        if name not in self.station.streams:
            raise InputError(f"There is no stream {name!r}. `pat-monitor status` lists those there are.")
        return self.station.streams[name]

    def _publish(
        self, stream: StreamState, calibration_set: CalibrationSet, request: str, swap: tuple[str, str] | None
    ) -> Done:
        calibrations = {id: lane.calibration for id, lane in stream.lanes.items()}
        with self._change(stream):
            if not self._endorsed(stream, request, ""):
                return "needs_second_person"
            if swap:
                calibration_sets.promote(
                    self.station.store, stream.name, *swap, calibration_set.names[swap[1]]
                )
            self.station.line_up(
                stream,
                stream.settings,
                calibration_set,
                None,
                calibrations,
                self.now.wall_us,
                self.who,
                self.why,
            )
        return "done"

    @contextmanager
    def _change(self, stream: StreamState) -> Iterator[None]:
        with self.station.store.records.transaction():
            yield
        stream.judge_corrections(self.now.wall_us)
        self.station.storage.flush(self.now)

    def _endorsed(self, stream: StreamState, request: str, subject: str) -> bool:
        """Whether enough people have now asked for just this."""
        if not (stream.settings.lab and stream.settings.lab.second_person):
            return True
        notes, wanted = self.station.store.notes, f"{request} {subject}".strip()
        asked = open_requests(notes, stream.name, self.now.wall_us)
        first = asked.pop(wanted, None)
        seconded = first is not None and first[0] != self.who
        if not seconded:
            asked[wanted] = self.who, self.now.wall_us
        notes.put("endorsements", stream.name, asked or None)
        self._journal(stream, "change seconded" if seconded else "change requested", subject, request=request)
        return seconded

    def _journal(self, stream: StreamState, action: str, subject: str, **detail: object) -> None:
        self.station.store.journal.write(
            self.now.wall_us, self.who, action, stream.name, subject, self.why, **detail
        )

    def _with_lab(self, name: str) -> StreamState:
        stream = self.stream(name)
        if stream.settings.lab is None:
            raise InputError(f"{name} takes no lab values. Give it a lab section with a mode, and reload.")
        return stream

    def _known_property(self, stream: StreamState, name: str) -> None:
        if name not in stream.properties:
            raise InputError(
                f"{stream.name} has no property {name!r}; it has {', '.join(stream.properties)}."
            )

    def _lane(self, stream: StreamState, name: str) -> Lane:
        for lane in stream.lanes.values():
            if name in (lane.name, lane.id):
                return lane
        known = ", ".join(lane.name for lane in stream.lanes.values())
        raise InputError(f"{stream.name} has no calibration {name!r}; it has {known}.")

    def _not_in_future(self, stream: StreamState, time_us: int, what: str) -> None:
        if time_us > max(self.now.wall_us, stream.clock_us(self.now.steady_s) or 0) + _CLOCK_SLACK_US:
            raise InputError(f"{what} is in the future. Check its date and its time zone.")

    def require_reason(self) -> None:
        if not self.why.strip():
            raise InputError("Give a reason: it goes in the journal.")
