"""What the store remembers of a stream's input, for a start."""

from collections.abc import Sequence
from math import inf

from pat_monitor.acquisition.events import LATEST_US, Now, Reading
from pat_monitor.acquisition.timeline import DAY_US
from pat_monitor.chemometrics.status import UNUSABLE, Status
from pat_monitor.monitoring.clock_watch import ClockWatch
from pat_monitor.monitoring.input_checks import StreamState
from pat_monitor.monitoring.pace import Pace
from pat_monitor.monitoring.stream import StreamPlan
from pat_monitor.store.store import Store

_FOR_PACE, _FOR_TAGS = 10, 100  # readings


def recall(store: Store, stored_as: str, plan: StreamPlan, now: Now) -> StreamState:
    """A stream as its last stored readings left it."""
    readings = store.readings
    # A clock that was far ahead leaves readings in the future. The last to be stored are what counts.
    ends = [
        readings.rows(stored_as, last_us, last_us)[-1]
        for before_us in (now.wall_us + DAY_US, LATEST_US)
        for last_us in readings.times(stored_as, before_us, -1)
    ]
    if (last := max(ends, key=lambda row: (row.block, row.time_us), default=None)) is None:
        return unheard(now)
    times_us = readings.times(stored_as, last.time_us + 1, -(_FOR_TAGS if plan.tag_habits else _FOR_PACE))
    state = unheard(now, times_us[:_FOR_PACE] if len(times_us) > 3 else ())
    state.clock, state.last_us, state.batch = ClockWatch(last.status), last.time_us, last.batch
    if measurement := readings.measurements([last])[0]:  # so that a restart doesn't thaw a frozen analyzer
        state.spectrum = measurement.data[: measurement.layout.spectrum_size]
        state.repeats = inf if last.status & Status.FROZEN else 0
    for layout, rows, data in readings.runs(stored_as, times_us[-1], last.time_us) if plan.tag_habits else ():
        tags = layout.unpack(data, len(rows))[1]
        for row, values in zip(rows, [] if tags is None else tags.tolist(), strict=False):
            if not row.status & UNUSABLE:
                reading = Reading(plan.name, row.time_us, None, None, tuple(values))
                state.stuck_tags.observe(reading, layout.tags, plan.tag_habits)
    state.stuck_tags.recall(store.notes.get("stuck tags", plan.name) or {})
    return state


def unheard(now: Now, times_us: Sequence[int] = ()) -> StreamState:
    """A stream of which nothing is known but, perhaps, the times of some readings."""
    return StreamState(pace=Pace(now.steady_s, times_us))
