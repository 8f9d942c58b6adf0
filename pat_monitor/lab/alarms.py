"""Alarms about a correction and about the lab that feeds it."""

from collections.abc import Container, Sequence
from itertools import pairwise
from statistics import median

from pat_monitor.acquisition.events import Now
from pat_monitor.chemometrics.drift.validation import recalibration_advised
from pat_monitor.lab.correction import Track
from pat_monitor.monitoring.alarms import AlarmBoard

LAB_KINDS = (
    "lab_disagrees", "recalibration_advised", "correction_held", "correction_unconfirmed",
    "correction_stepped", "approval_needed",
)  # fmt: skip
UNUSED_IN_A_ROW = 3  # lab values, before `lab_unused`
HABIT_SAMPLES = 60  # from which a lab's habits are learned
_UNKNOWN_PATIENCE_US = 7 * 86_400_000_000


def lab_alarms(track: Track) -> dict[str, str | None]:
    """The message of each of `LAB_KINDS`, or None where all is well."""
    frozen, corrected = track.validation["frozen"], track.validation["corrected"]
    messages: dict[str, str | None] = dict.fromkeys(LAB_KINDS)
    if corrected.disagrees:
        messages["lab_disagrees"] = "Predictions keep missing the lab by more than their interval allows"
    elif track.contradicted and (
        track.mode in ("shadow", "off") or (track.mode == "approve" and track.open_proposal)
    ):
        messages["lab_disagrees"] = "The last two lab values lie far to one side of the prediction"
    if track.unconfirmed:
        messages["correction_unconfirmed"] = (
            "A lab value lies far from the prediction, and no other bears it out"
        )
    if track.step:
        messages["correction_stepped"] = (
            f"The correction has followed a step of {track.step:+.4g} that left no trace in the readings"
        )
    if recalibration_advised(frozen, corrected):
        messages["recalibration_advised"] = "The calibration has drifted too far from the lab"
    if track.mode in ("automatic", "approve") and track.fold.held:
        messages["correction_held"] = f"The correction is held: {track.fold.held}"
    elif track.awaiting_approval and not track.step:
        messages["approval_needed"] = f"A correction of {track.fold.shift:+.4g} is proposed"
    return messages


def contradicted(values: Sequence[float], published: Sequence[float], half_widths: Sequence[float]) -> bool:
    """Whether the last two lab values both lie twice the interval to one side of what was published."""
    misses = [
        (value - one) / width if width > 0 else 0.0
        for value, one, width in zip(values[-2:], published[-2:], half_widths[-2:], strict=True)
    ]
    return len(misses) == 2 and (min(misses) > 2 or max(misses) < -2)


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
    """Whether lab values keep coming, and can be used."""

    def __init__(self, board: AlarmBoard, stream: str) -> None:
        self._board, self._stream = board, stream
        self.patience: dict[str, tuple[int | None, int]] = {}  # by property: the last sample, and the wait
        self.published: Container[str] = ()
        self.unused: dict[
            str, str | None
        ] = {}  # by property: why the last values were held back, if they were

    def tick(self, clock_us: int, first_us: int, now: Now) -> None:
        """By the analyzer's clock, `clock_us` is now, and `first_us` the first reading since the start."""
        for name, (sampled_us, wait_us) in self.patience.items():
            late = clock_us - (sampled_us or first_us) > wait_us and name in self.published
            overdue = f"No usable lab value for over {wait_us / 3.6e9:.3g} h" if late else None
            self._board.set(self._stream, "lab_overdue", name, overdue, now.wall_us)
