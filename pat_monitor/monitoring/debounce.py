"""On and off delays for a condition that is judged on each reading."""

from pat_monitor.config.streams import Alarms


class Debounce:
    """Turns on when the condition held in n of the last 2n readings, so that a flickering fault counts.

    A reading in which it only just held counts half. It turns off after an unbroken run without it.
    Each change also waits for its delay in seconds. `idle`: a reading without the condition changes nothing.
    """

    __slots__ = ("_clear", "_hits", "_mask", "_settings", "_since_us", "idle", "on")

    def __init__(self, settings: Alarms, *, on: bool = False) -> None:
        self._settings = settings
        self._mask = (1 << 4 * settings.on_readings) - 1  # two bits a reading
        self._hits = self._clear = 0
        self._since_us: int | None = None
        self.on, self.idle = on, not on

    def observe(self, present: bool, time_us: int, *, marginal: bool = False) -> bool:
        """Take one reading's verdict, and say whether `on` changed."""
        settings = self._settings
        if self.on:
            self._clear = 0 if present else self._clear + 1
            leaning, enough = not present, self._clear >= settings.off_readings
            delay_s = settings.off_delay_s
        else:
            halves = 0 if not present else 0b01 if marginal and settings.on_readings > 1 else 0b11
            self._hits = hits = (self._hits << 2 | halves) & self._mask
            self.idle = not hits
            counts = hits.bit_count() >= 2 * settings.on_readings
            # The delay runs while the condition is present, and through flicker once it counts.
            leaning, enough, delay_s = present or counts, present and counts, settings.on_delay_s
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
