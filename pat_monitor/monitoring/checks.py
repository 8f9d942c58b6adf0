"""Whether a stream's readings fit a calibration: quick alarms, and slow warnings.

Healthy readings wander for hours, and pass a 95% or 99% limit in runs. So an alarm weighs how far past its
limit a reading is, and a warning is an average over hours: textbook run rules would signal daily.
"""

from math import inf, log

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.status import OUTLIER, Status
from pat_monitor.config.streams import Alarms
from pat_monitor.monitoring.alarms import AlarmBoard
from pat_monitor.monitoring.debounce import Debounce
from pat_monitor.monitoring.results import DIAGNOSTICS

_RESIDUAL, _LEVERAGE = int(Status.HIGH_RESIDUAL), int(Status.HIGH_LEVERAGE)
_CLEARLY_PAST = 1.5  # times the alarm limit

# Consequences come first, so that they clear before their cause does.
_QUICK = {  # status bit, diagnostics, message
    "out_of_range": (int(Status.OUT_OF_RANGE), (), "A prediction is outside the calibrated range"),
    "neighbour": (int(Status.NO_NEIGHBOUR), ("neighbour",), "No calibration sample is near"),
    "leverage": (_LEVERAGE, ("t2", "leverage"), "Leverage is past its alarm limit"),
    "residual": (_RESIDUAL, ("q",), "Q is past its alarm limit"),
}
_SLOW = {  # on above, off below, message
    "residual_warning": (0.5, 0.25, "Q has mostly been past its warning limit"),
    "leverage_warning": (0.5, 0.25, "Leverage has mostly been past its warning limit"),
    # In standard deviations of log Q. The warning limit is near 1.7.
    "slow_shift": (1.0, 0.6, "Q has stayed above its usual level"),
}
QUICK_KINDS, FIT_KINDS = tuple(_QUICK), (*_QUICK, *_SLOW)
_ANY_QUICK = OUTLIER | int(Status.OUT_OF_RANGE)
_PAST_Q, _PAST_LEVERAGE = _RESIDUAL | int(Status.RESIDUAL_WARNING), _LEVERAGE | int(Status.LEVERAGE_WARNING)
_MOST_WEIGHT, _CLIP = 0.05, 3.0  # of one reading in a slow average


class FitChecks:
    def __init__(
        self, board: AlarmBoard, stream: str, name: str, calibration: Calibration, settings: Alarms
    ) -> None:
        self._board, self._stream, self._name = board, stream, name
        far = {key: _CLEARLY_PAST * limit.alarm for key, limit in calibration.limits.items()}
        self._quick = [
            (
                kind,
                bit,
                [(DIAGNOSTICS.index(key), far.get(key, inf)) for key in keys],
                Debounce(settings, on=board.is_active(stream, kind, name)),
            )
            for kind, (bit, keys, _) in _QUICK.items()
        ]
        self._busy = any(delay.on for *_, delay in self._quick)
        typical = calibration.typical.get("q")
        self._typical = (typical.mean, typical.sd) if typical and typical.sd > 0 else None
        self._per_us, self._last_us = 1e-6 / settings.slow_s, inf
        self._slow_on = {kind for kind in _SLOW if board.is_active(stream, kind, name)}
        self._past_q, self._past_leverage, self.shift = (
            on if kind in self._slow_on else 0.0 for kind, (on, _, _) in _SLOW.items()
        )

    def clearly_past(self, status: int, numbers: list[float]) -> bool:
        """Whether a reading is an outlier by more than healthy ones now and then are."""
        return any(
            status & bit and numbers[place] > limit for _, bit, far, _ in self._quick for place, limit in far
        )

    def observe(self, status: int, numbers: list[float], time_us: int, now_us: int) -> None:
        """Take a usable reading."""
        weight, self._last_us = (time_us - self._last_us) * self._per_us, time_us
        if self._busy or status & _ANY_QUICK:
            self._judge_quick(status, numbers, time_us, now_us)
            if self._quick[-1][3].on or self._quick[-2][3].on:
                return  # an alarm has the operator's attention, and must leave no warning in its wake
        if weight <= 0:
            return
        weight = weight if weight < _MOST_WEIGHT else _MOST_WEIGHT
        self._past_q += weight * ((status & _PAST_Q != 0) - self._past_q)
        self._past_leverage += weight * ((status & _PAST_LEVERAGE != 0) - self._past_leverage)
        if self._typical and numbers[0] > 0:
            z = (log(numbers[0]) - self._typical[0]) / self._typical[1]
            self.shift += weight * ((_CLIP if z > _CLIP else -_CLIP if z < -_CLIP else z) - self.shift)
        if self._slow_on or self._past_q + self._past_leverage > 0.25 or self.shift > 0.5:
            self._judge_slow(now_us)

    def _judge_quick(self, status: int, numbers: list[float], time_us: int, now_us: int) -> None:
        changed = []
        for kind, bit, far, delay in self._quick:
            present = status & bit != 0
            if present or not delay.idle:
                marginal = bool(far) and not any(numbers[place] > limit for place, limit in far)
                if delay.observe(present, time_us, marginal=marginal):
                    changed.append((kind, delay.on))
        for kind in (kind for kind, on in changed if not on):
            self._set(kind, None, now_us)
        for kind in (kind for kind, on in reversed(changed) if on):
            self._set(kind, _QUICK[kind][2], now_us)
        self._busy = not all(check[3].idle for check in self._quick)

    def _judge_slow(self, now_us: int) -> None:
        levels = self._past_q, self._past_leverage, self.shift
        for level, (kind, (on, off, message)) in zip(levels, _SLOW.items(), strict=True):
            if level < off if kind in self._slow_on else level > on:
                self._slow_on ^= {kind}
                self._set(kind, message if kind in self._slow_on else None, now_us)

    def clear(self, now_us: int) -> None:
        """The calibration is no longer the one in use."""
        for *_, delay in self._quick:
            delay.force(False)
        self._busy, self._slow_on = False, set()
        self._past_q = self._past_leverage = self.shift = 0.0
        for kind in (*reversed(_SLOW), *_QUICK):
            self._set(kind, None, now_us)

    def _set(self, kind: str, message: str | None, now_us: int) -> None:
        self._board.set(self._stream, kind, self._name, message, now_us)
