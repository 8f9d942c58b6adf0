"""Alarms about a correction and about the lab that feeds it."""

from collections.abc import Container, Sequence
from itertools import pairwise
from statistics import median

from pat_monitor.chemometrics.drift.validation import recalibration_advised
from pat_monitor.core.alarms import AlarmBoard
from pat_monitor.core.correction import Track
from pat_monitor.core.results import Now

LAB_KINDS = ("lab_disagrees", "recalibration_advised", "correction_held", "approval_needed")
HABIT_SAMPLES = 60  # from which a lab's habits are learned
_COMPARE_S, _CLOCKS_DIFFER_S = 60.0, 300.0
_UNKNOWN_PATIENCE_US = 7 * 86_400_000_000


def lab_alarms(track: Track) -> dict[str, str | None]:
    """The message of each of `LAB_KINDS`, or None where all is well."""
    frozen, corrected = track.validation["frozen"], track.validation["corrected"]
    messages: dict[str, str | None] = dict.fromkeys(LAB_KINDS)
    if corrected.disagrees:
        messages["lab_disagrees"] = "Predictions keep missing the lab by more than their interval allows"
    if recalibration_advised(frozen, corrected):
        messages["recalibration_advised"] = "The calibration has drifted too far from the lab"
    if track.mode in ("automatic", "approve") and track.fold.held:
        messages["correction_held"] = f"The correction is held: {track.fold.held}"
    elif track.awaiting_approval:
        messages["approval_needed"] = f"A correction of {track.fold.shift:+.4g} is proposed"
    return messages


def patience_us(sampled_us: Sequence[int], reported_us: Sequence[int], overdue_s: float | None) -> int:
    """How long after the last sample was drawn the next value is overdue.

    The second longest spacing allows for a lab that rests at weekends, and not for one shutdown.

    >>> hours = [h * 3_600_000_000 for h in range(5)]
    >>> patience_us(hours, [h + 1_800_000_000 for h in hours], None) / 3.6e9
    3.5
    """
    if overdue_s is not None:
        return round(overdue_s * 1e6)
    if len(sampled_us) < 3:
        return _UNKNOWN_PATIENCE_US
    spacings = sorted(after - before for before, after in pairwise(sampled_us))
    delay_us = median(max(known - drawn, 0) for drawn, known in zip(sampled_us, reported_us, strict=True))
    return round(max(3 * median(spacings), 1.25 * spacings[-2]) + min(delay_us, _UNKNOWN_PATIENCE_US))


class LabWatch:
    """Whether lab values keep coming, and whether their times can be compared with the readings'."""

    def __init__(self, board: AlarmBoard, stream: str) -> None:
        self._board, self._stream = board, stream
        self.patience: dict[str, tuple[int | None, int]] = {}  # by property: the last sample, and the wait
        self.published: Container[str] = ()
        self._compared: tuple[float, float] | None = None  # when, and the analyzer's lead in seconds

    def tick(self, clock_us: int, first_us: int, now: Now) -> None:
        """By the analyzer's clock, `clock_us` is now, and `first_us` the first reading since the start."""
        for name, (sampled_us, wait_us) in self.patience.items():
            late = clock_us - (sampled_us or first_us) > wait_us and name in self.published
            overdue = f"No usable lab value for over {wait_us / 3.6e9:.3g} h" if late else None
            self._board.set(self._stream, "lab_overdue", name, overdue, now.wall_us)
        if self._compared and now.steady_s - self._compared[0] < _COMPARE_S:
            return
        before, lead_s = self._compared, (clock_us - now.wall_us) / 1e6
        self._compared = now.steady_s, lead_s
        if abs(lead_s) <= _CLOCKS_DIFFER_S:
            self._board.set(self._stream, "clock_differs", "", None, now.wall_us)
        elif before and abs(lead_s - before[1]) < _COMPARE_S / 4:  # or it is a simulation, at its own speed
            side = "ahead of" if lead_s > 0 else "behind"
            message = f"Readings are stamped {abs(lead_s) / 60:.0f} min {side} our clock"
            self._board.set(self._stream, "clock_differs", "", message, now.wall_us)
