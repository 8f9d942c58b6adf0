"""Which of the things said about one sample stands, whatever order they arrived in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pat_monitor.chemometrics import units

Origin = Literal["node", "folder", "person"]


@dataclass(frozen=True, kw_only=True)
class Version:
    """One origin's statement about a sample and property, and when it was first and last made."""

    origin: Origin
    value: float | None
    text: str
    unit: str
    withdrawn: bool
    first_us: int
    last_us: int
    sample_id: str = ""
    source: str = ""
    doubt: str = ""  # why its number is held back. It stays when the same origin repeats the number
    serial: int = 0  # rises with each version stored; a rollback sets a span of them aside

    @property
    def content(self) -> tuple[float | None, str, str, bool]:
        return (None, "", "", True) if self.withdrawn else (self.value, self.text, self.unit, False)


def _own_word(versions: Sequence[Version]) -> list[Version]:
    """Of one origin's versions, those that it stated last. Its own clock orders them."""
    last_us = max(version.last_us for version in versions)
    return [version for version in versions if version.last_us == last_us]


def _arrival(version: Version, versions: Sequence[Version]) -> tuple[int, bool]:
    """Where a version ranks in the order of arrival, which is all that different origins' clocks share."""
    own = [v for v in versions if v.origin == version.origin]
    if version.origin != "person" and len(own) == 1 and not version.withdrawn:
        # A first word that echoes another origin's must not undo what was said in between.
        echoed = (
            v for v in versions if not v.withdrawn and (v.value, v.text) == (version.value, version.text)
        )
        return min(v.serial for v in echoed), False
    # Release 0.1.0 kept one row for a version that was stated again after another had replaced it.
    rivals = versions if version.origin == "person" else own
    replaced = [v.serial for v in rivals if version.first_us <= v.first_us < version.last_us]
    last = max([version.serial, *replaced])
    return last, last != version.serial


def standing(versions: Sequence[Version]) -> Version:
    """The last word of the origin that had news last. Rivals stated at once give one with no number."""
    origins = sorted({version.origin for version in versions})
    words = [_own_word([v for v in versions if v.origin == origin]) for origin in origins]
    rivals = max(words, key=lambda own: max((*_arrival(v, versions), v.serial) for v in own))
    rivals.sort(key=lambda v: not v.withdrawn)
    if rivals[0].withdrawn or len({v.content for v in rivals}) == 1:
        return rivals[0]
    said = " and ".join(sorted(v.text if v.value is None else repr(v.value) for v in rivals))
    return replace(rivals[0], value=None, text=f"{said} at once", unit="")


def restated(new: Version, versions: Sequence[Version]) -> Version | None:
    """The version that a statement only repeats, or None if it is news.

    Nodes and exports repeat themselves, and that must not undo what another origin said in between. Going
    back to a value that the origin itself had replaced is news, and so is all that a person changes.
    """
    own = [v for v in versions if v.origin == new.origin]
    same = max((v for v in own if v.content == new.content), key=lambda v: v.last_us, default=None)
    if same is None or new.last_us <= same.last_us:
        return same
    if new.origin == "person":
        return same if standing(versions) is same else None
    replaced_us = max((v.last_us for v in own if v.content != new.content), default=None)
    return None if replaced_us is not None and same.last_us <= replaced_us < new.last_us else same


def objection(version: Version, unit: str | None) -> str | None:
    """Why a version can't be learned from by a property with this unit, if there is a reason."""
    if version.withdrawn:
        return "withdrawn"
    if version.value is None:
        return f"the lab gave {version.text!r}, which is not one number"
    if version.doubt:
        return version.doubt
    if units.differ(version.unit, unit):
        return f"its unit is {version.unit!r}, but the calibration's is {unit!r}"
    return None


def absurdity(value: float | None, predicted: float, low: float, high: float) -> str | None:
    """Control systems send such numbers as -9999 for "no value". No drift is five calibrated ranges wide."""
    reach = 5 * (high - low)
    if (
        value is not None
        and reach > 0
        and not min(low, predicted) - reach <= value <= max(high, predicted) + reach
    ):
        return f"{value:g} is far outside the calibrated range, {low:.4g} to {high:.4g}"
    return None
