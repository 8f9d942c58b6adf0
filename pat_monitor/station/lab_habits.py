"""From a property's last lab values: when the next is overdue, and whether learning has stopped."""

from pat_monitor.lab.alarms import HABIT_SAMPLES, UNUSED_IN_A_ROW, patience_us
from pat_monitor.lab.versions import objection, standing
from pat_monitor.monitoring.stream import StreamState
from pat_monitor.store.store import Store

_CLOCK_SLACK_US = 3_600_000_000


def note_habits(store: Store, stream: StreamState, name: str, now_us: int) -> None:
    """A value that is held back doesn't count as one that came."""
    lab = stream.settings.lab
    assert lab is not None
    if name not in stream.properties:
        return
    present_us = max(now_us, stream.last_us or 0) + _CLOCK_SLACK_US
    sampled_us, reported_us = store.labs.last_times(stream.name, name, present_us, HABIT_SAMPLES)
    last_us, reasons = None, []
    for last_us in reversed(sampled_us):
        counts, reason = _fate(store, stream, name, last_us)
        if counts:
            break
        reasons += [reason] if reason else []
    stream.lab_watch.patience[name] = last_us, patience_us(sampled_us, reported_us, lab.overdue_s)
    unused = len(reasons) >= UNUSED_IN_A_ROW
    stream.lab_watch.unused[name] = (
        f"The last {len(reasons)} lab values were held back. Of the newest: {reasons[0]}" if unused else None
    )


def _fate(store: Store, stream: StreamState, name: str, sampled_us: int) -> tuple[bool, str | None]:
    """Whether a sample's value counts as one that came and, if not, the fault that held it back, if any."""
    versions = store.labs.versions_of(stream.name, name, sampled_us)
    version = standing(versions)
    if version.withdrawn:
        return False, None
    held = None
    for lane in stream.lanes.values():
        if (column := lane.column(name)) is None:
            continue
        track = lane.tracks[column]
        if track.control.objection(sampled_us, versions):
            return True, None  # a person has put it aside, and all before it
        held = held or objection(version, lane.calibration.properties[column].unit)
        for outcome in store.labs.outcomes(track.key, sampled_us, sampled_us):
            if outcome.valid:
                return True, None
            held = held or outcome.held
    problems = store.labs.problems(stream.name, sampled_us, sampled_us)
    if held or sampled_us not in problems:
        return not held, held  # one that waits for its reading has yet to be judged
    monitored = store.readings.times(stream.name, sampled_us, -1)
    return False, problems[sampled_us] if monitored else None
