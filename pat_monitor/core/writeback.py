"""What a control system is told of a stream."""

from typing import Literal

from pat_monitor.chemometrics.status import OUTLIER, Status
from pat_monitor.core.alarm_kinds import KINDS, OUTLIER_KINDS, Health
from pat_monitor.core.events import Output
from pat_monitor.core.lane import Lane, Result
from pat_monitor.core.pace import PERIODS
from pat_monitor.core.results import VALUE, Now
from pat_monitor.core.stream import StreamState

Quality = Literal["good", "uncertain", "bad"]
_DOUBTFUL = OUTLIER | int(Status.UNCERTAIN_QUALITY | Status.ESTIMATED_TAG | Status.CORRECTION_CAPPED)


def doubted(stream: StreamState, lane: Lane, name: str, result: Result) -> bool:
    """Whether a result's own flags, or an alarm about its calibration or property, speak against it."""
    return bool(result.status & _DOUBTFUL) or any(
        alarm.active
        and alarm.subject in (lane.name, name)
        and KINDS[alarm.kind].health is Health.OUT_OF_SPECIFICATION
        for alarm in stream.board.of(stream.name)
    )


def _standing(stream: StreamState, lane: Lane, name: str, now: Now) -> tuple[Result | None, Quality]:
    """Lone outliers and lone bad readings are passed over: a flickering status would shed the controller."""
    alarmed = any(stream.board.is_active(stream.name, kind, lane.name) for kind in OUTLIER_KINDS)
    result = stream.current(lane, now.steady_s) if alarmed else lane.trusted
    # By default a value stays for as long as an outlier alarm can take to come.
    on_delay = stream.settings.alarms
    usual_s = stream.pace.allowed_s * max(1, (2 * on_delay.on_readings + 1) / PERIODS) + on_delay.on_delay_s
    max_age_s = stream.settings.write.max_age_s or usual_s
    if result is None or now.steady_s - result.arrived_s > max_age_s:
        return None, "bad"
    return result, "uncertain" if doubted(stream, lane, name, result) else "good"


def outputs(stream: StreamState, now: Now, *, heartbeat: int | None, stopping: bool = False) -> list[Output]:
    """The present value of each configured node."""
    settings, published = stream.settings, stream.published()
    server, coded = settings.write.server or settings.server or "", settings.write.status_codes
    health = Health.FAILURE if stopping else stream.health(now.steady_s)
    found = []

    def add(node: str | None, value: float | None, quality: Quality | None, time_us: int) -> None:
        if node:
            quality = quality if coded else None
            found.append(
                Output(
                    stream=stream.name,
                    server=server,
                    node=node,
                    value=value,
                    quality=quality,
                    time_us=time_us,
                )
            )

    for name, nodes in settings.properties.items():
        value, time_us = None, now.wall_us
        quality: Quality = "bad"
        if name in published and health not in (Health.FAILURE, Health.FUNCTION_CHECK):
            lane, column = published[name]
            result, quality = _standing(stream, lane, name, now)
            if result:
                value, time_us = result.number(column, VALUE), result.time_us
        # Without a status code, a number would pass for Good.
        if coded or quality == "good":
            add(nodes.write_node, value, quality, time_us)
        add(nodes.valid_node, quality == "good", None, now.wall_us)
    add(settings.write.health_node, int(health), None, now.wall_us)
    if heartbeat is not None:
        add(settings.write.heartbeat_node, heartbeat, None, now.wall_us)
    return found
