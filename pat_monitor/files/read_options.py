"""What a user can state about a file that the file leaves open."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table, where the file itself doesn't say."""

    time_zone: str | None = None  # of times that state none; None: UTC
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    repeated_hour: Literal["first", "second"] | None = None  # when the clocks go back
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None  # of a workbook
    encoding: str | None = None
    spectra_in: Literal["rows", "columns"] | None = None
    id_column: str | None = None
    time_column: str | None = None
    only: tuple[tuple[str, str], ...] = ()  # columns of a lab table, each with a value whose rows are used
    ignore_column: tuple[str, ...] = ()  # columns of a lab table that don't change what a row means
    need_zone: bool = False  # refuse times with no zone, where they would be compared with another clock
    flag_prefix: str = "--"  # in advice, what goes before sheet and time-column, such as "--lab-"


DEFAULTS = ReadOptions()
