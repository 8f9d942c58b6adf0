"""A lab value with what became of it, as people are shown it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pat_monitor.acquisition.events import EARLIEST_US
from pat_monitor.lab.correction import Control
from pat_monitor.lab.holds import Hold, Reason, hold
from pat_monitor.lab.learning import Outcome
from pat_monitor.lab.versions import Version, objection


@dataclass(frozen=True, kw_only=True)
class LabEntry:
    """One value under one calibration that paired it, or under none."""

    name: str  # of the property
    sampled_us: int
    version: Version  # the one that stands
    calibration: str = ""  # the id
    outcome: Outcome | None = None
    moving: bool = False  # whether it was drawn while the process was moving
    compared: bool = True  # with the readings
    problem: Hold | None = None  # why no calibration paired it

    @property
    def hold(self) -> Hold | None:
        """Why it was not learned from."""
        unpaired = self.problem or hold(Reason.NOT_PREDICTED if self.compared else Reason.WAITING)
        return objection(self.version, None) or (self.outcome.hold if self.outcome else unpaired)

    @property
    def held(self) -> str | None:
        return self.hold.text if self.hold else None

    @property
    def valid(self) -> bool:
        return bool(self.outcome and self.outcome.valid)


def for_refit(
    entries: Sequence[LabEntry], versions: Sequence[Version], calibration: str, unit: str | None,
    controls: Sequence[Control],
) -> LabEntry | Hold:  # fmt: skip
    """Of one sample's entries, the one whose pair a calibration may be refitted on, or why there is none."""
    # The calibration's own judgement of a pair comes first, and then any that found it valid.
    entry = max(entries, key=lambda one: (one.calibration == calibration, one.valid))
    # A value that was set aside for any calibration is doubted for all.
    doubts = Control(set_aside=tuple(span for control in controls for span in control.set_aside))
    held = objection(entry.version, unit) or doubts.objection(EARLIEST_US, versions)
    return held or (entry if entry.valid else entry.hold or hold(Reason.NOT_PREDICTED))
