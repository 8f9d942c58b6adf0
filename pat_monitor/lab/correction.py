"""Change control for one correction: what is proposed, what is held, and what is in force.

The proposal is a fold over the valid pairs in sampling order, so the order of arrival can't change it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.drift import Correction, Features, Learner
from pat_monitor.chemometrics.drift.validation import Validation
from pat_monitor.config.streams import Mode, PropertySettings
from pat_monitor.lab.confirmation import Confirmation
from pat_monitor.lab.versions import Version, standing

BEGINNING_US = -(2**62)
OVERRULED = "overruled"  # as `Track.decided`: whatever the fold proposes once it has caught up


class Key(NamedTuple):
    """What a correction belongs to."""

    stream: str
    calibration: str
    property: str


@dataclass(frozen=True, kw_only=True)
class Control:
    """The sum of operators' actions."""

    reset_us: int = BEGINNING_US  # pairs from before it don't count
    released_us: tuple[int, ...] = ()  # sampling times of pairs whose step was approved
    set_aside: tuple[tuple[int, int], ...] = ()  # spans (after, through] of lab versions' serials

    def objection(self, drawn_us: int, versions: Sequence[Version]) -> str | None:
        if drawn_us < self.reset_us:
            return "it was drawn before a reset"
        if not self.set_aside:
            return None
        # A sample that was known before stays, as corrected. One that is corrected afterwards comes back.
        content = standing(versions).content
        first, said = (
            min(v.serial for v in versions),
            min((v.serial for v in versions if v.content == content), default=0),
        )
        if all(
            any(after < serial <= through for after, through in self.set_aside) for serial in (first, said)
        ):
            return "it was set aside by a rollback"
        return None


@dataclass(frozen=True, kw_only=True)
class Fold:
    """The state after some pairs."""

    learner: Learner
    accepted: Correction | None = None  # the newest that was within the caps
    shift: float = 0.0  # of `accepted`, at the reading that it was last taught by
    held: str | None = None  # why the learner's correction is not the accepted one
    releasable: bool = False
    through_us: int = BEGINNING_US  # sampling time of the last pair that was seen
    taught_us: int = BEGINNING_US  # and of the last that was learned from
    seen: int = 0
    pairs: int = 0  # learned from
    confirmation: Confirmation = field(default_factory=Confirmation)  # of the learner's correction

    @cached_property
    def digest(self) -> str:
        return digest(self.accepted)

    def pass_over(self, sampled_us: int, control: Control) -> "Fold":
        """A step that was approved stays so, also if the sample that it was approved at is withdrawn."""
        approved = any(self.through_us < time_us <= sampled_us for time_us in control.released_us)
        confirmation = self.confirmation.approved() if approved else self.confirmation
        return replace(self, through_us=sampled_us, seen=self.seen + 1, confirmation=confirmation)

    def learn(
        self, features: Features, value: float, sampled_us: int, caps: PropertySettings, control: Control,
        calibration: Calibration, column: int,
    ) -> "Fold":  # fmt: skip
        learner = self.learner.learn(features, value)
        correction = learner.correction
        before, shift = (float(one.apply(features)[0][0]) for one in (self.learner.correction, correction))
        confirmation = self.confirmation.after(
            value - float(features.frozen[0]) - before,
            shift - before,
            error=calibration.properties[column].error,
            q=None if features.q is None else float(features.q[0]),
            q_limit=limit.warning if (limit := calibration.limits.get("q")) else None,
        )
        after = replace(
            self, learner=learner, taught_us=sampled_us, pairs=self.pairs + 1, confirmation=confirmation
        ).pass_over(sampled_us, control)
        if caps.cap is not None and not abs(shift) <= caps.cap:
            held = f"a correction of {shift:+.4g} is past the cap of {caps.cap:g}"
            return replace(after, held=held, releasable=False)
        if caps.step_cap is not None and sampled_us not in control.released_us:
            step = shift - (float(self.accepted.apply(features)[0][0]) if self.accepted else 0.0)
            if not abs(step) <= caps.step_cap:
                held = f"a step of {step:+.4g} is past the step cap of {caps.step_cap:g}"
                return replace(after, held=held, releasable=True)
        return replace(after, accepted=correction, shift=shift, held=None, releasable=False)


def digest(correction: Correction | None) -> str:
    """A short name for a correction's content; "" for none."""
    return "" if correction is None else sha256(correction.to_bytes()).hexdigest()[:12]


@dataclass(frozen=True, kw_only=True)
class Track:
    """All that is known of one correction."""

    key: Key
    mode: Mode
    fold: Fold
    control: Control = Control()
    revision: int = 0
    in_force: Correction | None = None
    in_force_digest: str = ""
    decided: str = ""  # digest of the last proposal that was put in force, or overruled by a rollback
    behind: bool = False  # the fold is being done again in steps, and proposes nothing meanwhile
    lab_value: float | None = None  # the last valid one
    validation: Mapping[str, Validation] = field(default_factory=dict)  # "frozen", "corrected", "proposed"
    contradicted: bool = False  # the last two valid lab values lay far to one side of what was published

    @property
    def unconfirmed(self) -> bool:
        """Whether the correction in force has moved by itself, further than the lab values bear out."""
        return self.mode == "automatic" and not self.behind and self.fold.confirmation.unconfirmed

    @property
    def step(self) -> float:
        """A step that it has followed by itself, and for which only a person can vouch; else 0."""
        return self.fold.confirmation.step if self.mode == "automatic" and not self.behind else 0.0

    @property
    def open_proposal(self) -> str | None:
        """The digest of an accepted correction that is neither in force nor overruled."""
        proposal = self.fold.digest
        return None if self.behind or proposal == self.decided else proposal or "none"

    @property
    def awaiting_approval(self) -> str | None:
        """What an approver must quote, if there is anything to approve."""
        if self.mode in ("automatic", "approve") and (self.fold.releasable or self.step) and not self.behind:
            return digest(self.fold.learner.correction)
        return self.open_proposal if self.mode == "approve" else None

    def enforce(self, correction: Correction | None, decided: str) -> "Track":
        """Put a correction in force, as a new revision if it differs."""
        name = self.fold.digest if correction is self.fold.accepted else digest(correction)
        revision = self.revision + (name != self.in_force_digest)
        return replace(self, in_force=correction, in_force_digest=name, decided=decided, revision=revision)

    def adopt(self) -> "Track":
        return self.enforce(self.fold.accepted, self.fold.digest)

    def follow_mode(self) -> "Track":
        if self.mode in ("shadow", "off"):
            return self.enforce(None, "")
        if self.decided == OVERRULED and not self.behind:
            return replace(self, decided=self.fold.digest)
        return self.adopt() if self.mode == "automatic" and self.open_proposal else self
