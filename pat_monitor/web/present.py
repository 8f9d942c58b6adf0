"""The present state as JSON. A number that no longer describes the process is null."""

from typing import Any

from pat_monitor.acquisition.events import Now
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.drift.validation import Validation
from pat_monitor.chemometrics.status import status_text
from pat_monitor.files.times import time_text
from pat_monitor.monitoring.alarm_kinds import KINDS
from pat_monitor.monitoring.alarms import Alarm
from pat_monitor.monitoring.lane import Lane, Result
from pat_monitor.monitoring.results import DIAGNOSTICS, FROZEN, HALF_WIDTH, REVISION, VALUE, offset
from pat_monitor.monitoring.specification import specification_limits
from pat_monitor.monitoring.stream import StreamState
from pat_monitor.monitoring.trust import objections
from pat_monitor.station import calibration_sets
from pat_monitor.station.actions import open_requests
from pat_monitor.store.notes import Notes

Json = dict[str, Any]


def urgency(alarm: Alarm) -> tuple[bool, bool, bool, int]:
    """Sorts first what an operator should see first."""
    return not alarm.annunciated, alarm.acknowledged, KINDS[alarm.kind].level != "alarm", -alarm.since_us


def describe_alarm(alarm: Alarm) -> Json:
    state = "cleared" if not alarm.active else "suppressed" if alarm.suppressed else "active"
    until_us = alarm.shelved_until_us
    return {
        "stream": alarm.stream,
        "alarm": alarm.kind,
        "subject": alarm.subject,
        "level": KINDS[alarm.kind].level,
        "state": state if until_us is None else "shelved",
        "active": alarm.active,
        "acknowledged": alarm.acknowledged,
        "since": time_text(alarm.since_us),
        "shelved_until": None if until_us is None else time_text(until_us),
        "message": alarm.message,
        "advice": KINDS[alarm.kind].advice,
    }


def prediction(numbers: list[float] | None, column: int) -> Json:
    if numbers is None:
        return dict.fromkeys(("value", "low", "high", "frozen", "revision"))
    own = numbers[offset(column) : offset(column + 1)]
    return {
        "value": own[VALUE],
        "low": own[VALUE] - own[HALF_WIDTH],
        "high": own[VALUE] + own[HALF_WIDTH],
        "frozen": own[FROZEN],
        "revision": int(own[REVISION]) if own[REVISION] >= 0 else None,
    }


def diagnostics(calibration: Calibration, numbers: list[float] | None) -> Json:
    return {
        name: {
            "value": numbers[place] if numbers else None,
            "warning": limit.warning if (limit := calibration.limits.get(name)) else None,
            "alarm": limit.alarm if limit else None,
        }
        for place, name in enumerate(DIAGNOSTICS)
        if name in calibration.model.diagnostics
    }


def _published(stream: StreamState, lane: Lane, column: int, result: Result | None) -> Json:
    known, reasons = lane.calibration.properties[column], objections(stream, lane, column, result)
    return {
        "name": known.name,
        "unit": known.unit or "",
        **prediction(result.numbers if result else None, column),
        "trusted": not reasons,
        "reasons": reasons,
    }


def summary(stream: StreamState, now: Now) -> Json:
    """One line of the overview."""
    results = {lane: stream.current(lane, now.steady_s) for lane in stream.active if not lane.shadow}
    return {
        "name": stream.name,
        "health": stream.health(now.steady_s).name.lower(),
        "fresh": any(results.values()),
        "batch": stream.batch,
        "last_reading": None if stream.last_us is None else time_text(stream.last_us),
        "status": None if stream.status is None else status_text(stream.status),
        "properties": [
            _published(stream, lane, column, result)
            for lane, result in results.items()
            for column in range(len(lane.calibration.properties))
        ],
    }


def detail(stream: StreamState, notes: Notes, now: Now) -> Json:
    lab, pending = stream.settings.lab, stream.pending
    asked = open_requests(notes, stream.name, now.wall_us) if lab and lab.second_person else {}
    return summary(stream, now) | {
        "lab": lab and {"mode": lab.mode, "method": lab.method, "second_person": lab.second_person},
        "specifications": {
            name: {kind: limit for kind, (_, limit) in specification_limits(settings).items()}
            for name, settings in stream.settings.properties.items()
        },
        "calibrations": [_calibration(stream, lane, now) for lane in stream.lanes.values()],
        "pending": pending
        and {
            "proposal": calibration_sets.proposal(pending),
            "calibrations": [stream.lanes[id].name for id in pending.live],
        },
        "requests": [
            {"request": request, "who": who, "time": time_text(time_us)}
            for request, (who, time_us) in asked.items()
        ],
    }


def _calibration(stream: StreamState, lane: Lane, now: Now) -> Json:
    result, calibration = stream.current(lane, now.steady_s), lane.calibration
    return {
        "name": lane.name,
        "id": lane.id,
        "method": calibration.method,
        "role": "shadow" if lane.shadow else "live" if lane in stream.active else "other_batch",
        "diagnostics": diagnostics(calibration, result.numbers if result else None),
        "properties": [
            _published(stream, lane, column, result)
            | {
                "range": [known.low, known.high],
                "error": known.error,
                "correction": _correction(lane, column, result) if lane.tracks else None,
            }
            for column, known in enumerate(calibration.properties)
        ],
    }


def _correction(lane: Lane, column: int, result: Result | None) -> Json:
    track, cap = lane.tracks[column], lane.limits[column].cap
    proposal = None if lane.shadow else track.awaiting_approval
    proposed = None
    if (proposal or track.mode == "shadow") and result and (features := result.features(column)):
        correction = track.fold.learner.correction if track.fold.releasable else track.fold.accepted
        shift = float(correction.apply(features)[0][0]) if correction else 0.0
        proposed = result.number(column, FROZEN) + (shift if cap is None else max(-cap, min(shift, cap)))
    return {
        "mode": track.mode,
        "revision": track.revision,
        "pairs": track.fold.pairs,
        "held": track.fold.held,
        "step": track.step or None,
        "proposal": proposal,
        "proposed_value": proposed,
        "validation": {kind: _validation(validation) for kind, validation in track.validation.items()},
    }


def _validation(validation: Validation) -> Json:
    chart = validation.chart
    figures = ("n", "bias", "sep", "rmsep", "slope", "probation", "disagrees")
    return {name: getattr(validation, name) for name in figures} | {
        "control_limit": chart and chart.difference_limit,
        "signals": sorted(chart.signals) if chart else [],
    }
