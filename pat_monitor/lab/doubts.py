"""Whether a lab value's times can be believed. One that is doubted is stored, and held back."""

from pat_monitor.acquisition.events import LabValue
from pat_monitor.acquisition.timeline import CLOCKS_DIFFER_S

_SLACK_US = 120_000_000  # times are noted to the minute, and by two clocks


def doubt_about(
    value: LabValue, now_us: int, *, simulated: bool, restored: tuple[int, int] | None = None
) -> str:
    """Why a value from a node or an export may not belong to its sample; "" if there is no reason.

    A `simulated` plant's times run ahead of ours. `restored` is when the state folder was backed up and
    when it was put back, if it was.
    """
    reported_us = now_us if value.reported_us is None else value.reported_us
    if not simulated:
        lead_s = 0.0 if value.lab_clock_us is None else (value.lab_clock_us - now_us) / 1e6
        if abs(lead_s) > CLOCKS_DIFFER_S:
            side = "ahead of" if lead_s > 0 else "behind"
            return f"the lab's clock was {abs(lead_s) / 60:.0f} min {side} ours"
    if value.sampled_us > reported_us + _SLACK_US and not (simulated and value.reported_us is None):
        return "it was drawn after it was reported, so a time or its zone is wrong"
    known_us = value.sampled_us if value.reported_us is None else value.reported_us
    if restored and restored[0] - 30 * _SLACK_US <= known_us <= restored[1]:
        return "it came before a backup was restored, and may have been withdrawn since"
    return ""
