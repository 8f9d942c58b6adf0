"""Whether a result may be used. Every output asks here.

A value is trusted when it is known to be the present, from the right calibration, checked against limits,
and corrected by lab values that bear each other out. Each thing that is not known has a code.
"""

from pat_monitor.chemometrics.status import OUTLIER, Status, status_text
from pat_monitor.monitoring.alarm_kinds import KINDS, Health
from pat_monitor.monitoring.checks import QUICK_KINDS
from pat_monitor.monitoring.lane import Lane, Result
from pat_monitor.monitoring.results import FROZEN, REVISION, VALUE
from pat_monitor.monitoring.stream import StreamState

_DOUBTFUL = OUTLIER | int(
    Status.OUT_OF_RANGE | Status.OTHER_OUTLIER | Status.UNCERTAIN_QUALITY | Status.ESTIMATED_TAG
    | Status.STUCK_TAG | Status.DELAYED | Status.STATE_IN_DOUBT | Status.UNCHECKED
    | Status.CORRECTION_CAPPED | Status.CORRECTION_UNCONFIRMED
)  # fmt: skip
_OUTDATED = 3.0  # times the calibration's error


def objections(stream: StreamState, lane: Lane, column: int, result: Result | None) -> list[str]:
    """Why a property's value is not trusted, as names of statuses and alarms; none if it is."""
    if lane.shadow:
        return ["shadow"]
    if result is None:
        return ["no_value"]
    doubtful = result.status & _DOUBTFUL & ~(Status.UNCHECKED.value * stream.settings.trust_unchecked)
    found = status_text(doubtful).split("+") if doubtful else []
    subjects = "", lane.name, lane.calibration.properties[column].name
    found += [
        alarm.kind
        for alarm in stream.board.of(stream.name)
        if alarm.active
        # What one live calibration finds wrong with the readings, it finds for all.
        and (alarm.subject in subjects or alarm.kind in QUICK_KINDS)
        and KINDS[alarm.kind].health in (Health.FAILURE, Health.OUT_OF_SPECIFICATION)
    ]
    if stream.link_lost:
        found.append("link_lost")
    if _outdated(lane, column, result):
        found.append("correction_changed")
    return list(dict.fromkeys(found))


def _outdated(lane: Lane, column: int, result: Result) -> bool:
    """Whether the correction has changed since the reading, by enough to matter."""
    if not lane.tracks or (track := lane.tracks[column]).revision == result.number(column, REVISION):
        return False
    features = result.features(column)
    shift = float(track.in_force.apply(features)[0][0]) if track.in_force and features else 0.0
    change = result.number(column, FROZEN) + shift - result.number(column, VALUE)
    return not abs(change) <= _OUTDATED * (lane.calibration.properties[column].error or 0.0)
