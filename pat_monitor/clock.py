"""The two clocks, for adapters. The deciding packages are told the time."""

import time


def wall_us() -> int:
    """Microseconds since 1970 UTC. It can step; use it to label events, never to time them."""
    return time.time_ns() // 1000


def steady_s() -> float:
    """Seconds on a clock that never steps."""
    return time.monotonic()
