"""Pack a stream's readings as they are stored, and notice a frozen analyzer."""

from struct import Struct
from typing import Any

from numpy.typing import NDArray

from pat_monitor.acquisition.events import Reading
from pat_monitor.chemometrics.status import UNUSABLE, Status
from pat_monitor.config.streams import Stream
from pat_monitor.monitoring.results import Layout

FROZEN = int(Status.FROZEN)


class Admission:
    def __init__(self) -> None:
        self.layout = Layout.of(None, None, ())  # of the last reading; the same object while it is unchanged
        self.tag_names: tuple[str, ...] = ()
        self._form: tuple[object, ...] = ()
        self._axis: object = None
        self._spectrum, self._repeats = b"", 0

    def configure(self, settings: Stream, tag_names: tuple[str, ...]) -> None:
        self._form, self.tag_names = (), tag_names
        self._most_repeats, self._needs_spectrum = settings.alarms.frozen_readings, settings.has_spectrum

    def remember(self, spectrum: bytes, status: int) -> None:
        """Recall the last stored reading, so that a restart doesn't thaw a frozen analyzer."""
        self._spectrum, self._repeats = spectrum, 2**31 if status & FROZEN else 0

    def admit(self, reading: Reading) -> tuple[bytes, int]:
        """A reading's bytes, as `layout` then describes them, and its status before scoring."""
        _, _, spectrum, axis, tags, status, _, names, _ = reading
        form = (names,) if spectrum is None else (names, spectrum.dtype, spectrum.size)
        if axis is not self._axis or form != self._form:
            self._axis, self._form = axis, form
            self.layout = Layout.of(spectrum, axis, self.tag_names if names is None else names)
            self._tags = Struct(f"<{len(self.layout.tags)}d")
        data = b"" if spectrum is None else _bytes_of(spectrum)
        if not status & UNUSABLE:
            if data:
                # Real spectra carry noise. Tags alone may rightly stand still.
                self._repeats = self._repeats + 1 if data == self._spectrum else 0
                self._spectrum = data
                status |= FROZEN if self._repeats >= self._most_repeats else 0
            elif self._needs_spectrum:
                status |= int(Status.EMPTY)
        if count := len(self.layout.tags):
            data += self._tags.pack(*(tags or [float("nan")] * count))
        return data, status


def _bytes_of(spectrum: NDArray[Any]) -> bytes:
    """A spectrum that was just decoded is a view of its own bytes, which need no copy."""
    owner: object = spectrum.base
    if type(owner) is bytes and len(owner) == spectrum.nbytes and spectrum.flags.c_contiguous:
        return owner
    return spectrum.tobytes()
