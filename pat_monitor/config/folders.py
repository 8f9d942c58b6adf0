"""Watched folders of spectra and of lab exports."""

from typing import Literal

from pat_monitor.config.fields import FilePath, Section, TimeZone


class Folder(Section):
    """A watched folder of spectra or of lab exports."""

    path: FilePath
    pattern: str = "*"
    time_zone: TimeZone | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None


class LabFolder(Folder):
    sample_point: str | None = None  # in an export that covers several, the one that is this stream's
