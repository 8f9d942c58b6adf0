"""Times as people write them."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from pat_monitor.errors import InputError
from pat_monitor.files.read_options import DEFAULTS, ReadOptions

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_time(text: str, options: ReadOptions = DEFAULTS) -> int:
    """Return one time in microseconds since 1970 UTC."""
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{text!r} is not a time. Write it like 2026-03-04T14:30:00Z.") from None
    time = time.replace(tzinfo=time.tzinfo or ZoneInfo(options.time_zone or "UTC"))
    return (time - _EPOCH) // timedelta(microseconds=1)


def time_text(time_us: int) -> str:
    """Spell a time in ISO 8601, in UTC."""
    return (_EPOCH + timedelta(microseconds=int(time_us))).isoformat().replace("+00:00", "Z")
