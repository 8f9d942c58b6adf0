"""Alarms that are judged reading by reading: fit to the calibration, and specification."""

from collections import Counter
from math import log

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.status import OUTLIER, Status
from pat_monitor.config.streams import Alarms, PropertySettings
from pat_monitor.core.alarms import AlarmBoard
from pat_monitor.core.debounce import Debounce

# A warning limit is passed by one healthy reading in twenty, so it needs a longer run than an alarm limit.
_WARNING_PATIENCE = 4

_RESIDUAL, _LEVERAGE = int(Status.HIGH_RESIDUAL), int(Status.HIGH_LEVERAGE)
_FIT = {  # status bits, patience, message
    "residual": (_RESIDUAL, 1, "Q is past its alarm limit"),
    "leverage": (_LEVERAGE, 1, "Leverage is past its alarm limit"),
    "neighbour": (int(Status.NO_NEIGHBOUR), _WARNING_PATIENCE, "No calibration sample is near"),
    "residual_warning": (
        _RESIDUAL | int(Status.RESIDUAL_WARNING), _WARNING_PATIENCE, "Q is past its warning limit"),
    "leverage_warning": (
        _LEVERAGE | int(Status.LEVERAGE_WARNING), _WARNING_PATIENCE, "Leverage is past its warning limit"),
    "out_of_range": (int(Status.OUT_OF_RANGE), 1, "A prediction is outside the calibrated range"),
}  # fmt: skip
FIT_KINDS = (*_FIT, "slow_shift")
_ANY_FIT_BIT = int(Status.RESIDUAL_WARNING | Status.LEVERAGE_WARNING | Status.OUT_OF_RANGE) | OUTLIER

# The slow-shift chart is an EWMA of log Q, in the calibration's standard deviations. Its limit is a size
# of shift, well under the warning limit's 1.6, and not a multiple of the EWMA's own noise: readings are
# correlated, and a textbook EWMA limit would be passed daily.
_SHIFT_WEIGHT, _SHIFT_ON, _SHIFT_OFF, _SHIFT_CLIP = 0.02, 1.1, 0.7, 3.0


class FitChecks:
    """Whether a stream's readings fit one calibration."""

    def __init__(
        self, board: AlarmBoard, stream: str, name: str, calibration: Calibration, settings: Alarms
    ) -> None:
        self._board, self._stream, self._name = board, stream, name
        self._checks = [
            (bits, Debounce(settings, on=board.is_active(stream, kind, name), patience=patience), kind)
            for kind, (bits, patience, _) in _FIT.items()
        ]
        self._busy = [check for check in self._checks if not check[1].idle]
        typical = calibration.typical.get("q")
        self._typical = (typical.mean, typical.sd) if typical and typical.sd > 0 else None
        self._shifted = board.is_active(stream, "slow_shift", name)
        self.shift = _SHIFT_ON if self._shifted else 0.0

    def observe(self, status: int, q: float, time_us: int, now_us: int) -> None:
        """Take a usable reading."""
        if checks := self._checks if status & _ANY_FIT_BIT else self._busy:
            for bits, delay, kind in checks:
                present = status & bits != 0
                if (present or not delay.idle) and delay.observe(present, time_us):
                    self._set(kind, _FIT[kind][2] if delay.on else None, now_us)
            self._busy = [check for check in checks if not check[1].idle]
        if self._typical and q > 0:
            mean, deviation = self._typical
            z = (log(q) - mean) / deviation
            z = _SHIFT_CLIP if z > _SHIFT_CLIP else -_SHIFT_CLIP if z < -_SHIFT_CLIP else z
            self.shift += _SHIFT_WEIGHT * (z - self.shift)
            if self.shift < _SHIFT_OFF if self._shifted else self.shift > _SHIFT_ON:
                self._shifted = not self._shifted
                self._set(
                    "slow_shift", "Q has stayed above its usual level" if self._shifted else None, now_us
                )

    def clear(self, now_us: int) -> None:
        """The calibration is no longer the one in use."""
        for _, delay, _ in self._checks:
            delay.force(False)
        self._busy, self._shifted, self.shift = [], False, 0.0
        for kind in FIT_KINDS:
            self._set(kind, None, now_us)

    def _set(self, kind: str, message: str | None, now_us: int) -> None:
        self._board.set(self._stream, kind, self._name, message, now_us)


def specification_limits(settings: PropertySettings) -> dict[str, tuple[float, float]]:
    """By alarm: 1 for an upper or -1 for a lower limit, and the limit."""
    limits = {
        "spec_high": (1.0, settings.high),
        "spec_low": (-1.0, settings.low),
        "spec_high_warning": (1.0, settings.high_warning),
        "spec_low_warning": (-1.0, settings.low_warning),
    }
    return {kind: (side, limit) for kind, (side, limit) in limits.items() if limit is not None}


class Specification:
    """Whether one property of a stream is within its limits."""

    def __init__(
        self, board: AlarmBoard, stream: str, name: str, limits: PropertySettings, settings: Alarms
    ) -> None:
        self._board, self._stream, self._name, self._deadband = board, stream, name, limits.deadband
        self._checks = [
            (kind, side, limit, Debounce(settings, on=board.is_active(stream, kind, name)))
            for kind, (side, limit) in specification_limits(limits).items()
        ]
        self.excursions = Counter(dict.fromkeys(specification_limits(limits), 0))  # readings, by alarm

    def count(self, value: float) -> None:
        """Take a reading that came too late to raise an alarm."""
        for kind, side, limit, _ in self._checks:
            self.excursions[kind] += side * (value - limit) > 0

    def observe(self, value: float, status: int, error: float | None, time_us: int, now_us: int) -> None:
        for kind, side, limit, delay in self._checks:
            excess = side * (value - limit)
            if excess > 0:
                self.excursions[kind] += 1
            elif delay.idle or status & OUTLIER:  # an outlier never clears a specification alarm
                continue
            deadband = (error or 0.0) / 2 if self._deadband is None else self._deadband
            if delay.observe(excess > (-deadband if delay.on else 0.0), time_us):
                message = f"{value:.5g} is {'above' if side > 0 else 'below'} the limit of {limit:g}"
                self._board.set(self._stream, kind, self._name, message if delay.on else None, now_us)
