"""Finding a table's header under titles and export details, and the rows of data under it."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pat_monitor.errors import InputError
from pat_monitor.files import limits, names
from pat_monitor.files.numerals import is_absent, is_number
from pat_monitor.files.sheet import Row, Sheet, split_cells
from pat_monitor.files.times import is_clock, is_time

log = logging.getLogger(__name__)

_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum(me)?|average|avg|mean|mittelwert|median|min(imum)?|max(imum)?|count"
    r"|sd|std\.? ?(dev)?\.?):?",
    re.IGNORECASE,
)
_ANNOTATED = re.compile(r"[a-z.~]+ -?\d+[.,]\d+")  # about 12.5
_WORDS = re.compile(r"[a-z]{2} [a-z]{2}")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°].*|[mµk]?[gLmMWVA]|pp[mb]|nm|cm-1|bar\w?|[kM]?Pa.*|[KChs]|rpm|cP|min|a\.?u\.?|AU"
)


@dataclass(frozen=True, kw_only=True)
class Header:
    line: int
    cells: list[str]
    units: list[str]  # from a row under the names, if there is one
    last_line: int  # of the names and their units
    below: list[list[str]]  # the first rows of data, as wide as `cells`


def is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell) or is_clock(cell) or is_absent(cell)


def _span(cells: list[str]) -> int:
    return next((len(cells) - n for n, cell in enumerate(reversed(cells)) if cell), 0)


def find_header(sheet: Sheet) -> Header:
    head = [(line, cells) for line, cells in sheet.head if not cells[0].startswith("```")]
    if not head:
        raise InputError(f"{sheet.source} is empty. Export it again.")
    limits.require_within(sheet.source, max(len(cells) for _, cells in head), limits.COLUMNS, "columns")
    rows = [cells for _, cells in head]
    valued = _valued_columns(rows)
    at = _header_row(rows, valued)
    line, cells = head[at]
    cells = [names.tidy_name(" ".join(cell.split())) for cell in cells]
    cells[0] = cells[0].removeprefix("# ")  # as numpy writes a header
    below, units, last_line = rows[at + 1 :], [], line
    if len(below) > 1 and len(cells) > 1 and _is_units(below[0], below[1], valued):
        units, below, last_line = [cell.strip("()[]") for cell in below[0]], below[1:], head[at + 1][0]
    if _lacks_first_name(cells, below):
        cells = ["", *cells]
    below = [(row + [""] * len(cells))[: len(cells)] for row in below]
    return Header(line=line, cells=cells, units=units, last_line=last_line, below=below)


def _valued_columns(rows: list[list[str]]) -> list[int]:
    """Return some of the columns in which the rows of data hold numbers or times."""
    widest = max(map(_span, rows))
    last = [row for row in rows[-12:] if 2 * _span(row) > widest] or rows[-12:]
    last = last[len(last) // 2 :]
    width = max(map(len, last))
    columns = sorted({*range(min(width, 30)), *range(0, width, 1 + width // 30)})
    return [c for c in columns if 2 * sum(c < len(row) and is_value(row[c]) for row in last) >= len(last)]


def _header_row(rows: list[list[str]], valued: list[int]) -> int:
    def picked(row: list[str]) -> list[str]:
        return [row[c] for c in valued if c < len(row) and row[c]]

    fullest = max(len(row) - row.count("") for row in rows)
    # The first column may have no name. Titles and export details leave more out.
    wide = [
        n
        for n, row in enumerate(rows)
        if len(row) - row.count("") >= max(min(2, fullest - (not row[0])), fullest / 2)
        and len(picked(row)) >= 0.9 * len(valued) - (fullest > 2 or not row[0])
    ]
    wide = [n for n in wide if not _is_remark(rows[n])] or wide or [0]
    worded, data = list[int](), 0
    for n in wide:
        values = [is_value(cell) or bool(_ANNOTATED.fullmatch(cell)) for cell in picked(rows[n])]
        data = data + 1 if values and all(values) else 0
        if data == 2 or (not valued and worded):
            break
        if not any(values) and not (worded and _is_units(rows[n], [], valued)):
            worded.append(n)
        elif worded and fullest > 2:
            break

    def merit(n: int) -> tuple[bool, int]:
        usual = names.with_role(rows[n][:30], (*names.IDS, *names.TIMES))
        return bool(usual or names.AXES.fullmatch(names.plain_name(rows[n][0]))), n

    if fullest > 2 and worded and worded[0] != wide[0] and sum(map(is_number, rows[wide[0]][:100])) > 1:
        return wide[0]  # an axis, above a row of words
    return max(worded, key=merit, default=wide[0])


def _is_remark(row: list[str]) -> bool:
    return row[0].endswith(":") or bool(re.match(r"#.*[:=]", row[0]))


def _is_units(row: list[str], data: list[str], valued: list[int]) -> bool:
    cells = [row[c] for c in valued if c < len(row) and row[c].strip("-")]
    if not cells:  # dashes, as a rule under the header or for "no unit"
        return not any(cell.strip("-") for cell in row)
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
    # A row of words such as Shutdown is data, but then it has the id or the time that the next row has.
    labelled = [own for own, cell in zip(row, data, strict=False) if cell and not is_number(cell)]
    nameless = bool(labelled) and not any(labelled)
    return not any(map(is_value, cells)) and (nameless or 2 * units >= len(cells))


def _lacks_first_name(cells: list[str], below: list[list[str]]) -> bool:
    """R writes row names with no header above them."""
    if not below or any(len(row) != len(cells) + 1 for row in below) or not any(row[-1] for row in below):
        return False
    firsts = [row[0] for row in below]
    counted = firsts == [str(n + 1) for n in range(len(below))]
    return counted or (bool(names.axis_number(cells[0])) and not any(map(is_value, firsts)))


def data_rows(sheet: Sheet, header: Header, *, with_totals: bool = False) -> Iterator[Row]:
    """Yield the rows under the header, less empty ones, its repeats, and totals and notes at the end."""
    separator, several = sheet.separator, _span(header.cells) > 1
    blank, any_yet = f"{separator} \t\n", False
    closing: list[Row] = []
    for line, row in sheet.rows:
        if line <= header.last_line:
            continue
        if isinstance(row, str):
            first, alone = row[:100].lstrip(blank).partition(separator)[0].strip(), separator not in row
        else:
            first, alone = next(filter(None, map(str.strip, row)), ""), len(row) < 2
        if not first and not any(split_cells(row, separator)):
            continue
        if first.lstrip("\ufeff") == header.cells[0] and split_cells(row, separator)[1:] == header.cells[1:]:
            continue
        if alone and first.startswith(("#", "```")) and not is_absent(first):
            continue
        note = alone and several and (_WORDS.search(first) or (is_whole(row) and not is_value(first)))
        if any_yet and (note or (not with_totals and _SUMMARY.fullmatch(first))):
            closing.append((line, row))
            continue
        yield from closing
        yield line, row
        closing, any_yet = [], True
    for line, _ in closing:
        log.warning("%s, %s %d: left out, as a total or a closing note.", sheet.source, sheet.place, line)


def even_rows(sheet: Sheet, header: Header, *, with_totals: bool = False) -> list[list[str]]:
    """Return all rows of data as trimmed cells, for a table that has to be turned."""
    width, named = len(header.cells), _span(header.cells)
    rows: list[list[str]] = []
    for line, row in data_rows(sheet, header, with_totals=with_totals):
        cells = split_cells(row, sheet.separator)
        if any(cells[width:]) or len(cells) < named:
            raise InputError(
                f"{sheet.source}, {sheet.place} {line} has {len(cells)} cells, but the first row has "
                f"{width}. Correct it, or export the file again."
            )
        rows.append((cells + [""] * width)[:width])
        limits.require_within(sheet.source, width * len(rows), limits.SHEET_CELLS, "cells to turn")
    return rows


def is_whole(row: str | list[str]) -> bool:
    """Whether a row of text has its line end."""
    return (row if isinstance(row, str) else row[-1]).endswith("\n")
