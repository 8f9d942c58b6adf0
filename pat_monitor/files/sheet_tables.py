"""From rows of cells to blocks of samples."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.errors import InputError
from pat_monitor.files import names
from pat_monitor.files.header import Header, data_rows, even_rows, find_header, is_whole
from pat_monitor.files.layout import ColumnRoles, find_axis, find_layout, is_ordered
from pat_monitor.files.numerals import is_number
from pat_monitor.files.read_options import ReadOptions
from pat_monitor.files.sheet import Row, Sheet
from pat_monitor.files.table import JOINER, Table
from pat_monitor.files.times import is_time
from pat_monitor.files.unclear import located

_BLOCK_CELLS = 1 << 18  # small enough that scoring a block stays in the processor's cache
_FEWEST_POINTS = 8  # for a first column to pass for an axis
_QUANTITY = re.compile(r"y?|abs(orbance)?|(intensity|transmit|reflect|counts|value|signal).*|[atr]|au")


def sheet_blocks(sheet: Sheet, options: ReadOptions, *, spectra: bool = True) -> Iterator[Table]:
    """Yield at least one block, whose times are still to be read. Without `spectra`, those are skipped."""
    header = find_header(sheet)
    stated = options.spectra_in
    if stated == "columns" or (stated is None and _has_spectra_in_columns(sheet, header)):
        sheet, header = _turned(sheet, header)
    layout = find_layout(sheet, header, options)
    block = _Block(sheet, header, layout, spectra)
    most, any_yet = max(1, _BLOCK_CELLS // max(len(header.cells), 16)), False
    for row in data_rows(sheet, header):
        block.add(*row)
        if len(block.lines) == most:
            yield block.take()
            any_yet = True
    if block.lines or not any_yet:
        yield block.take()


class _Block:
    """Collects a sheet's rows of data, and hands them over as a `Table` a block at a time."""

    def __init__(self, sheet: Sheet, header: Header, layout: ColumnRoles, spectra: bool) -> None:
        self._sheet, self._header, self._layout = sheet, header, layout
        self._width = len(header.cells)
        self._points = layout.points if spectra else []
        self._needed = 1 + max(*layout.points, *layout.named.values(), 0, 0)
        # Where the spectrum is in one piece, only the cells before and after it are split off.
        whole = layout.points
        self._one_piece = bool(whole) and whole[-1] - whole[0] + 1 == len(whole)
        self._before, self._after = (whole[0], self._width - 1 - whole[-1]) if whole else (0, 0)
        self._outer = [c if c < self._before else c - len(whole) + 1 for c in layout.named.values()]
        self._count = len(self._points)
        self.lines: list[int] = []
        self._named: list[list[str]] = []
        self._spectra = bytearray()

    def add(self, line: int, row: str | list[str]) -> None:
        self.lines.append(line)
        if self._one_piece and isinstance(row, str) and self._add_plain(row):
            return
        cells = row.split(self._sheet.separator) if isinstance(row, str) else row
        if len(cells) != self._width:
            cells = self._evened(line, row, cells)
        self._named.append([cells[column] for column in self._layout.named.values()])
        if self._points:
            own = (
                cells[self._before :][: self._count] if self._one_piece else [cells[c] for c in self._points]
            )
            with located(lambda n: f"{self._where(line)}, under {self._header.cells[self._points[n]]}"):
                self._spectra += self._sheet.numerals.read(own).tobytes()

    def _add_plain(self, row: str) -> bool:
        separator = self._sheet.separator
        cells = row.split(separator, self._before)
        cells[-1:] = cells[-1].rsplit(separator, self._after)
        if len(cells) != self._before + 1 + self._after:
            return False
        if self._points:
            if (packed := self._sheet.numerals.plain(cells[self._before], separator, self._count)) is None:
                return False
            self._spectra += packed
        self._named.append([cells[column] for column in self._outer])
        return True

    def _evened(self, line: int, row: str | list[str], cells: list[str]) -> list[str]:
        """Empty cells may be added or left out at the end of a row, unless that could hide damage."""
        cut = len(cells) < self._needed and (self._layout.points or not is_whole(row) or len(cells) == 1)
        if cut or any(map(str.strip, cells[self._width :])):
            cause = "The row was cut short" if cut else "A cell may hold a separator, such as a decimal comma"
            raise InputError(
                f"{self._where(line)} has {len(cells)} cells, but the header on {self._sheet.place} "
                f"{self._header.line} has {self._width}. {cause}: correct it, or export the file again."
            )
        return (cells + [""] * self._width)[: self._width]

    def _where(self, line: int) -> str:
        return f"{self._sheet.source}, {self._sheet.place} {line}"

    def take(self) -> Table:
        layout = self._layout
        columns = zip(*self._named, strict=True) if self._named else [()] * len(layout.named)
        cells = {name: _joined(column) for name, column in zip(layout.named, columns, strict=True)}
        ids = cells[layout.id_name].split(JOINER)[: len(self.lines)] if layout.id_name else None
        table = Table(
            source=self._sheet.source,
            lines=np.array(self.lines, np.int64),
            place=self._sheet.place,
            header_line=self._header.last_line,
            title=" ".join(c for line, row in self._sheet.head if line < self._header.line for c in row if c),
            axis=layout.axis if self._points else None,
            spectra=np.frombuffer(self._spectra).reshape(-1, self._count) if self._points else None,
            ids=None if ids is None else tuple(map(names.tidy_name, ids)),
            units=layout.units,
            cells=cells,
            numerals=self._sheet.numerals,
            reserved=layout.reserved,
            repeated=layout.repeated,
            id_name=layout.id_name,
            time_names=layout.time_names,
        )
        self.lines, self._named, self._spectra = [], [], bytearray()
        return table


def _joined(cells: tuple[str, ...]) -> str:
    joined = JOINER.join(cells)
    if joined.count(JOINER) >= len(cells):
        return JOINER.join(cell.replace(JOINER, " ") for cell in cells)
    return joined


def _is_counter(values: Floats) -> bool:
    return bool((np.diff(values) == 1).all())


def _has_spectra_in_columns(sheet: Sheet, header: Header) -> bool:
    corner, cells = header.cells[0], [row[0] for row in header.below]
    numbers = [found[1] for cell in cells if (found := names.axis_number(cell)) and is_number(found[1])]
    named_axis = bool(names.AXES.fullmatch(names.plain_name(corner)))
    if len(header.cells) < 2 or len(numbers) < max(2 if named_axis else _FEWEST_POINTS, len(cells) / 2):
        return False
    down = replace(sheet.numerals, mark=sheet.numerals.mark or ".", grouping=True).read(numbers, lenient=True)
    if not is_ordered(down) or (down[0] in (0, 1) and _is_counter(down)):
        return False
    if is_number(corner):  # no header, if the first row carries on the first column
        top = sheet.numerals.read([corner, *numbers[:2]], lenient=True)
        return is_ordered(top) and abs(top[1] - top[0]) < 2 * abs(top[2] - top[1])
    across = find_axis(sheet, header)[1]
    if across is not None and len(across) > 1 and is_ordered(across) and not _is_counter(across):
        if named_axis and not _is_counter(down):
            raise InputError(
                f"{sheet.source}: both its first row and its first column could be the axis. "
                "State --spectra-in rows or columns."
            )
        return False
    steps = np.abs(np.diff(down))
    even = not _is_counter(down) and down.min() >= 100 and steps.max() < 1.5 * steps.min()
    if across is not None and len(across) > 1 and across[0] > 1 and _is_counter(across):
        return named_axis and not _is_counter(down)
    labelled = corner.lower() in ("", "x") or (bool(names.with_role([corner], names.IDS)) and len(down) >= 20)
    return named_axis or (even and labelled)


def _turned(sheet: Sheet, header: Header) -> tuple[Sheet, Header]:
    """Swap rows and columns."""
    rows, labels = even_rows(sheet, header), header.cells[1:]
    if is_number(header.cells[0]):
        rows.insert(0, header.cells)
        labels = [""] * len(labels)
    axis, *columns = zip(*rows, strict=True) if rows else [()]
    # Some programs repeat the axis before each spectrum.
    numbered = enumerate(zip(labels, columns, strict=False), 2)
    kept = [(number, label, column) for number, (label, column) in numbered if column != axis and any(column)]
    if len(kept) == 1 and _QUANTITY.fullmatch(names.plain_name(kept[0][1])):
        kept = [(kept[0][0], PurePath(sheet.source).stem, kept[0][2])]
    turned: list[Row] = [(number, [label, *column]) for number, label, column in kept]
    corner = "timestamp" if kept and is_time(kept[0][1]) else "sample_id" if any(k[1] for k in kept) else ""
    below = [[label, *column] for _, label, column in kept[:8]]
    header = Header(line=1, cells=[corner, *axis], units=[], last_line=1, below=below)
    return replace(sheet, rows=iter(turned), place="column"), header
