"""Words for lab values, on which `replay` and `refit` agree."""

from pat_monitor.files.times import time_text

FAR = "no reading is near its sampling time"
_FAR_STARTS = ("the nearest reading is", "it waits for a reading", "it has no stored reading")


def pair_label(stream: str, sampled_us: int) -> str:
    """A pair's sample id in a refitted calibration. Later refits know the pair by it, so it never changes.

    >>> pair_label("reactor", 1_767_225_600_000_000)
    'reactor 2026-01-01T00:00:00Z'
    """
    return f"{stream} {time_text(sampled_us)}"


def general_reason(held: str) -> str:
    """Why a value was held back, without the particulars, so that such values can be counted.

    >>> general_reason("the nearest reading is 3600 s from the sampling time") == FAR
    True
    """
    return FAR if held.startswith(_FAR_STARTS) else held
