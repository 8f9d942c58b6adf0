"""One correction: what it has learned, what is proposed or held, and what is in force."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from pat_monitor.acquisition.events import EARLIEST_US
from pat_monitor.chemometrics import drift
from pat_monitor.chemometrics.calibration import Calibration, Property
from pat_monitor.chemometrics.drift import Correction
from pat_monitor.chemometrics.drift.contract import Uncorrected
from pat_monitor.chemometrics.drift.validation import Validation
from pat_monitor.config.streams import Lab, PropertySettings
from pat_monitor.lab.confirmation import LARGE, Confirmation
from pat_monitor.lab.holds import Hold, Reason, hold
from pat_monitor.lab.versions import Version, standing

MONITOR = "monitor"  # who the journal names for what no person did
OVERRULED = "overruled"  # as `Track.decided`: whatever is proposed once learning has caught up
_PROGRESS_VERSION = 3  # raise it when `Progress` keeps something new: old checkpoints are then learned afresh


class Key(NamedTuple):
    """What a correction belongs to."""

    stream: str
    calibration: str
    property: str


@dataclass(frozen=True, kw_only=True)
class Subject:
    """One property of one calibration on one stream, with the settings that it is corrected under."""

    stream: str
    calibration: Calibration
    column: int
    lab: Lab
    caps: PropertySettings

    @property
    def known(self) -> Property:
        return self.calibration.properties[self.column]

    @cached_property
    def key(self) -> Key:
        return Key(self.stream, self.calibration.id, self.known.name)

    @cached_property
    def fingerprint(self) -> str:
        """All that learning depends on, besides the pairs and people's actions."""
        lab, caps = self.lab, self.caps
        versions = [_PROGRESS_VERSION, drift.LEARNER_VERSION]
        return json.dumps([*versions, lab.method, lab.forgetting, lab.mode == "off", caps.cap, caps.step_cap])


@dataclass(frozen=True, kw_only=True)
class Control:
    """The sum of people's actions on a correction."""

    reset_us: int = EARLIEST_US  # pairs from before it don't count
    released_us: tuple[int, ...] = ()  # sampling times of pairs whose step was approved
    set_aside: tuple[tuple[int, int], ...] = ()  # spans (after, through] of lab versions' serials

    def objection(self, drawn_us: int, versions: Sequence[Version]) -> Hold | None:
        if drawn_us < self.reset_us:
            return hold(Reason.BEFORE_RESET)
        if not self.set_aside:
            return None
        # A sample that was known before stays, as corrected. One that is corrected afterwards comes back.
        content = standing(versions).content
        first = min(v.serial for v in versions)
        said = min((v.serial for v in versions if v.content == content), default=0)
        if all(any(after < serial <= last for after, last in self.set_aside) for serial in (first, said)):
            return hold(Reason.SET_ASIDE)
        return None


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far learning has come, and what it proposes."""

    learned: Correction = field(default_factory=Uncorrected)  # from all pairs so far
    accepted: Correction | None = None  # the newest that was within the caps
    shift: float = 0.0  # of `accepted`, at the reading that it was last taught by
    held: str | None = None  # why `learned` is not the accepted one
    releasable: bool = False  # whether an approval can end that
    through_us: int = EARLIEST_US  # sampling time of the last pair that was seen
    taught_us: int = EARLIEST_US  # and of the last that was learned from
    taught_by: tuple[int, str, float] | None = None  # that one's reading, sample id and value
    seen: int = 0
    pairs: int = 0  # learned from
    confirmation: Confirmation = field(default_factory=Confirmation)  # of `learned`

    @cached_property
    def digest(self) -> str:
        return digest(self.accepted)


def digest(correction: Correction | None) -> str:
    """A short name for a correction's content; "" for none."""
    return "" if correction is None else sha256(correction.to_bytes()).hexdigest()[:12]


@dataclass(frozen=True, kw_only=True)
class Revision:
    """A correction that was put in force. Number 0 is no correction."""

    number: int = 0
    time_us: int = 0
    who: str = ""
    why: str = ""
    shift: float = 0.0  # at the last paired reading
    control: Control = Control()
    serial: int = 0  # of the last lab version that was known
    correction: Correction | None = None

    @cached_property
    def digest(self) -> str:
        return digest(self.correction)


@dataclass(frozen=True, kw_only=True)
class Author:
    """Who makes a change, when and why, for a revision that comes of it."""

    time_us: int
    serial: int  # of the last lab version that is known
    who: str = MONITOR
    why: str = ""


@dataclass(frozen=True, kw_only=True)
class Track:
    """All that is known of one correction."""

    subject: Subject
    control: Control = Control()
    revision: Revision = Revision()  # the one in force
    decided: str = ""  # digest of the last proposal that was put in force, or overruled by a rollback
    progress: Progress = Progress()
    behind: bool = False  # pairs are being learned in steps, and nothing is proposed meanwhile
    lab_value: float | None = None  # the last valid one
    validation: Mapping[str, Validation] = field(default_factory=dict)  # "frozen", "corrected", "proposed"
    contradicted: bool = False  # the last two valid lab values lay far to one side of what was published
    untested: bool = False  # the lab found another calibration far off, and has yet to bear this one out

    @property
    def key(self) -> Key:
        return self.subject.key

    @property
    def _unapproved(self) -> bool:
        """Whether what is in force has no person's word for it."""
        mode, by_itself = self.subject.lab.mode, self.revision.who == MONITOR and self.revision.digest != ""
        return not self.behind and (mode == "automatic" or (mode == "approve" and by_itself))

    @property
    def unconfirmed(self) -> bool:
        """Whether the correction in force has moved further than the valid lab values bear out."""
        apart = abs(self.revision.shift - self.progress.shift) > LARGE * (self.subject.known.error or 0.0)
        return self._unapproved and (self.progress.confirmation.unconfirmed or apart)

    @property
    def step(self) -> float:
        """A step that it has followed by itself, and for which only a person can vouch; else 0."""
        return self.progress.confirmation.step if self._unapproved else 0.0

    @property
    def open_proposal(self) -> str | None:
        """The digest of an accepted correction that is neither in force nor overruled."""
        proposal = self.progress.digest
        return None if self.behind or proposal == self.decided else proposal or "none"

    @property
    def needs_release(self) -> bool:
        """Whether a step waits for a person."""
        return (
            self.subject.lab.moves_value and not self.behind and (self.progress.releasable or bool(self.step))
        )

    @property
    def awaiting_approval(self) -> str | None:
        """What an approver must quote, if there is anything to approve."""
        if self.needs_release:
            return digest(self.progress.learned)
        return self.open_proposal if self.subject.lab.mode == "approve" else None

    def enforce(self, correction: Correction | None, shift: float, decided: str, by: Author) -> "Track":
        """Put a correction in force, as a new revision if it differs."""
        name = self.progress.digest if correction is self.progress.accepted else digest(correction)
        revision = self.revision
        if name != revision.digest:
            revision = Revision(
                number=revision.number + 1, time_us=by.time_us, who=by.who, why=by.why, shift=shift,
                control=self.control, serial=by.serial, correction=correction,
            )  # fmt: skip
        return replace(self, revision=revision, decided=decided)

    def adopt(self, by: Author) -> "Track":
        return self.enforce(self.progress.accepted, self.progress.shift, self.progress.digest, by)

    def clear(self, by: Author) -> "Track":
        return self.enforce(None, 0.0, "", by)

    def follow_mode(self, by: Author) -> "Track":
        """Do with a proposal what the mode says."""
        if not self.subject.lab.moves_value:
            return self.clear(by)
        if self.decided == OVERRULED and not self.behind:
            return replace(self, decided=self.progress.digest)
        return self.adopt(by) if self.subject.lab.mode == "automatic" and self.open_proposal else self
