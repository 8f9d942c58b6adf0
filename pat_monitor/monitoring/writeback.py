"""What a control system is told of a stream."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pat_monitor.acquisition.events import Now, Output
from pat_monitor.config.streams import Stream
from pat_monitor.monitoring.alarm_kinds import Health
from pat_monitor.monitoring.checks import QUICK_KINDS
from pat_monitor.monitoring.lane import Lane, Result
from pat_monitor.monitoring.pace import PERIODS
from pat_monitor.monitoring.results import VALUE
from pat_monitor.monitoring.stream import StreamState
from pat_monitor.monitoring.trust import objections

Quality = Literal["good", "uncertain", "bad"]


def _standing(stream: StreamState, lane: Lane, column: int, now: Now) -> tuple[Result | None, Quality]:
    """Lone outliers and lone bad readings are passed over: a flickering status would shed the controller."""
    alarmed = any(alarm.active and alarm.kind in QUICK_KINDS for alarm in stream.board.of(stream.name))
    result = stream.current(lane, now.steady_s) if alarmed else lane.unflagged
    # By default a value stays for as long as an outlier alarm can take to come.
    on_delay = stream.settings.alarms
    usual_s = stream.pace.allowed_s * max(1, (2 * on_delay.on_readings + 1) / PERIODS) + on_delay.on_delay_s
    max_age_s = stream.settings.write.max_age_s or usual_s
    if result is None or now.steady_s - result.arrived_s > max_age_s:
        return None, "bad"
    return result, "uncertain" if objections(stream, lane, column, result) else "good"


def outputs(stream: StreamState, now: Now, *, heartbeat: int | None) -> list[Output]:
    """The present value of each configured node."""
    health = stream.health(now.steady_s)
    values: dict[str, tuple[float, Quality, int]] = {}
    for name, (lane, column) in stream.published().items():
        if name in stream.settings.properties and health not in (Health.FAILURE, Health.FUNCTION_CHECK):
            result, quality = _standing(stream, lane, column, now)
            if result:
                values[name] = result.number(column, VALUE), quality, result.time_us
    return list(_outputs(stream.name, stream.settings, values, health, heartbeat, now.wall_us))


def farewell(stream: str, settings: Stream, now: Now) -> list[Output]:
    """What nodes are left with when they will no longer be written."""
    return list(_outputs(stream, settings, {}, Health.FAILURE, None, now.wall_us))


def _outputs(
    stream: str, settings: Stream, values: Mapping[str, tuple[float, Quality, int]], health: Health,
    heartbeat: int | None, now_us: int,
) -> Iterator[Output]:  # fmt: skip
    write, server = settings.write, settings.write_server or ""
    plain: list[tuple[str | None, int | None]] = [
        (write.health_node, int(health)),
        (write.heartbeat_node, heartbeat),
    ]
    for name, nodes in settings.properties.items():
        value, quality, time_us = values.get(name) or (None, "bad", now_us)
        # Without a status code, a number would pass for Good.
        if nodes.write_node and (write.status_codes or quality == "good"):
            code = quality if write.status_codes else None
            yield Output(
                stream=stream,
                server=server,
                node=nodes.write_node,
                value=value,
                quality=code,
                time_us=time_us,
            )
        plain.append((nodes.valid_node, quality == "good"))
    for node, number in plain:
        if node and number is not None:
            yield Output(stream=stream, server=server, node=node, value=number, quality=None, time_us=now_us)
