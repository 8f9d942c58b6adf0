"""A table as it was read: a sample a row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.errors import InputError
from pat_monitor.files.names import find_name
from pat_monitor.files.numerals import Numerals, is_absent, is_number
from pat_monitor.files.unclear import located

JOINER = "\x1f"


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table's rows. Each column is parsed on first use, so a fault in an unused one stops nothing."""

    source: str
    lines: Ints  # where each row is in its file
    place: str = "line"  # what `lines` count
    header_line: int = 0
    title: str = ""  # all that stands above the header
    axis: Floats | None = None
    spectra: Floats | None = None  # (rows, points); NaN for an empty cell
    ids: tuple[str, ...] | None = None
    units: Mapping[str, str] = field(default_factory=dict)  # of the columns that state one
    quantity: str = ""  # what an instrument file says that its spectra are, such as "absorbance"
    cells: Mapping[str, str] = field(default_factory=dict)  # by column; joined by JOINER to save memory
    numerals: Numerals = field(default_factory=Numerals)
    reserved: frozenset[str] = frozenset()  # ids and times
    repeated: frozenset[str] = frozenset()
    id_name: str | None = None
    time_names: tuple[str, ...] = ()
    read_times: Callable[["Table"], Ints] | None = None
    whole_minutes: bool = False  # an instrument file's time has no seconds
    possible_days: tuple[date, ...] = ()  # of an instrument file whose date is partial or ambiguous
    time_of_day: str = ""  # beside those days

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int, name: str | None = None) -> str:
        return f"{self.source}, {self.place} {self.lines[row]}" + (f", {name!r}" if name else "")

    @cached_property
    def times_us(self) -> Ints | None:
        return self.read_times(self) if self.read_times else None

    @cached_property
    def columns(self) -> Mapping[str, Floats]:
        """The columns that are mostly numbers, other than the time and the id."""
        names = [name for name in self.cells if name not in self.reserved and self._is_numeric(name)]
        return {name: self._numbers(name, lenient=True) for name in names}

    @cached_property
    def text(self) -> Mapping[str, tuple[str, ...]]:
        """The other columns."""
        return {name: self.written(name) for name in self.cells if name not in self.columns}

    def find(self, name: str) -> str | None:
        """Return the table's own spelling of a column's name, if it has that column."""
        return find_name(name, self.cells, self.source)

    def column(self, name: str, *, words_too: bool = False) -> Floats:
        """Return a column's numbers, with NaN for an empty cell, a word or `<0.05`. Other text is an error.

        So is a column of nothing but words, unless `words_too`.
        """
        found = self._require(name)
        values = self._numbers(found, lenient=False)
        if not words_too and np.isnan(values).all() and (words := self._words(found)):
            raise InputError(
                f"{self.source}: {found!r} holds text, such as {words[0]!r:.40}, and no numbers."
            )
        return values

    def labels(self, name: str) -> tuple[str, ...]:
        """Return any column as text, such as the groups of a cross-validation."""
        return self.written(self._require(name))

    def _require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            there = ", ".join(list(self.cells)[:30]) or "none"
            raise InputError(f"{self.source} has no column {name!r}. Its named columns are: {there}.")
        if found in self.repeated:
            raise InputError(f"{self.source} has more than one column named {found!r}. Rename all but one.")
        return found

    def written(self, name: str) -> tuple[str, ...]:
        """Return the cells under a key of `cells`."""
        return tuple(map(str.strip, self.cells[name].split(JOINER))) if len(self) else ()

    def _words(self, name: str) -> list[str]:
        return [cell for cell in dict.fromkeys(self.written(name)) if cell and not is_absent(cell)]

    def _is_numeric(self, name: str) -> bool:
        filled = [cell for cell in self.written(name) if cell]
        sample = [cell for cell in filled[:: 1 + len(filled) // 200] if not is_absent(cell)]
        return 2 * sum(map(is_number, sample)) >= max(len(sample), 1)

    def _numbers(self, name: str, *, lenient: bool) -> Floats:
        with located(lambda row: self.where(row, name)):
            return self.numerals.read(self.written(name), lenient=lenient)
