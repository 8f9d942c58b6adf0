"""Watched folders of spectra and of lab exports."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from pat_monitor.config.fields import FilePath, Seconds, Section, TimeZone


def _or_fixed_offset(name: object, as_named_zone: ValidatorFunctionWrapHandler) -> object:
    """Accept a fixed offset such as UTC+1 too, for a clock that ignores daylight saving."""
    fixed = isinstance(name, str) and re.fullmatch(r"UTC[+-](0?\d|1[0-4])(:[0-5]\d)?", name)
    return name if fixed else as_named_zone(name)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


_OneOrMore = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class _Files(Section):
    """The keys that all watched folders have: which files to read, and how."""

    path: FilePath
    pattern: str = "*"
    time_zone: Annotated[TimeZone, WrapValidator(_or_fixed_offset)] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def read_options(self) -> dict[str, Any]:
        """The keys that say how to read a file, by the names of the command line's options."""
        keys = ("time_zone", "date_order", "decimal", "encoding", "sheet")
        return {key: getattr(self, key) for key in keys}


class Folder(_Files):
    """A watched folder of spectra."""

    max_delay_s: Seconds | None = None  # a spectrum that is older when its file appears is history


class LabFolder(_Files):
    """A watched folder of lab exports."""

    sample_point: str | None = None  # the stream's own, if it is not named like the stream
    time_column: str | None = None  # that of the sampling times, if its name doesn't show it
    only: dict[str, _OneOrMore] = Field(default_factory=dict)  # by column: the values whose rows are used
    ignore_column: _OneOrMore = ()  # columns that don't change what a row means

    @property
    def read_options(self) -> dict[str, Any]:
        only = tuple((column, value) for column, values in self.only.items() for value in values)
        own = {"only": only, "ignore_column": self.ignore_column, "time_column": self.time_column}
        return super().read_options | own
