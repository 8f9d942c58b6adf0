"""On and off delays for a condition that is judged on each reading."""

from pat_monitor.config.streams import Alarms


class Debounce:
    """Turns on when the condition held in n of the last 2n readings, so that a flickering fault counts.

    It turns off after an unbroken run without it. Each change also waits for its delay in seconds.
    `idle` means that a reading without the condition changes nothing.
    """

    __slots__ = ("_clear", "_hits", "_mask", "_needed", "_settings", "_since_us", "idle", "on")

    def __init__(self, settings: Alarms, *, on: bool = False, patience: int = 1) -> None:
        self._settings = settings
        self._needed = settings.on_readings * patience
        self._mask = (1 << 2 * self._needed) - 1
        self._hits = self._clear = 0
        self._since_us: int | None = None
        self.on, self.idle = on, not on

    def observe(self, present: bool, time_us: int) -> bool:
        """Take one reading's verdict, and say whether `on` changed."""
        if self.on:
            self._clear = 0 if present else self._clear + 1
            leaning, enough = not present, self._clear >= self._settings.off_readings
            delay_s = self._settings.off_delay_s
        else:
            self._hits = hits = (self._hits << 1 | present) & self._mask
            self.idle = not hits
            count = hits.bit_count()
            # The delay runs while the condition is present, and through flicker once it counts.
            leaning, enough = present or count >= self._needed, present and count >= self._needed
            delay_s = self._settings.on_delay_s
        if not leaning:
            self._since_us = None
            return False
        if self._since_us is None:
            self._since_us = time_us
        if not enough or time_us - self._since_us < delay_s * 1e6:
            return False
        self.force(not self.on)
        return True

    def force(self, on: bool) -> None:
        self.on, self.idle = on, not on
        self._hits = self._clear = 0
        self._since_us = None
