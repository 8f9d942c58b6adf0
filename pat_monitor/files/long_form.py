"""Results as a LIMS lists them: a row for each sample and test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pat_monitor.errors import InputError
from pat_monitor.files import names
from pat_monitor.files.numerals import is_number
from pat_monitor.files.table import JOINER, Table

_WITHDRAWN = {"cancelled", "canceled", "rejected", "void", "voided", "withdrawn", "deleted", "invalid", "x"}
_CENSORING = {"<", ">", "<=", ">=", "\u2264", "\u2265"}


@dataclass(frozen=True, kw_only=True)
class LongForm:
    """Each row's test, result as written, and unit."""

    tests: Sequence[str]
    result_name: str
    results: Sequence[str]
    units: Sequence[str]


def role_cells(table: Table, role: Sequence[str]) -> Sequence[str]:
    """Return the cells of the column with a role, or empty ones."""
    found = names.with_role(table.cells, role)
    return table.labels(found[0]) if found else [""] * len(table)


def withdrawn_rows(table: Table) -> list[bool]:
    return [status.casefold() in _WITHDRAWN for status in role_cells(table, names.STATUSES)]


def long_form(table: Table, wanted: Sequence[str] = ()) -> LongForm | None:
    """If several columns could name the test, take the one that names any of the `wanted`."""
    results = names.with_role(table.cells, names.RESULTS)
    tests = [table.labels(name) for name in names.with_role(table.cells, names.TESTS)]
    tests = [cells for cells in tests if not (cells and is_number(cells[0]))]
    if not results or not tests or table.axis is not None:
        return None
    cells = table.labels(results[0])
    for name in names.with_role(table.cells, names.QUALIFIERS):
        cells = tuple(q + c if q in _CENSORING else c for q, c in zip(table.labels(name), cells, strict=True))
    naming = (own for own in tests if any(names.spellings(one, set(own)) for one in wanted))
    return LongForm(
        tests=next(naming, tests[0]),
        result_name=results[0],
        results=cells,
        units=[unit or table.units.get(results[0], "") for unit in role_cells(table, names.UNITS)],
    )


def widened(table: Table) -> Table:
    """Return results in long form with a row for each sample id, and any other table as it is."""
    if table.ids is None or not (long := long_form(table)):
        return table
    rows: dict[str, int] = {}
    results: dict[str, dict[str, str]] = {}
    units: dict[str, str] = {}
    spelled: dict[str, str] = {}
    entries = zip(table.ids, long.tests, long.results, long.units, withdrawn_rows(table), strict=True)
    for row, (sample, test, result, unit, withdrawn) in enumerate(entries):
        rows.setdefault(sample, row)
        if withdrawn or not (test and result):
            continue
        test = spelled.setdefault(test.casefold(), test)
        if results.setdefault(test, {}).setdefault(sample, result) != result:
            raise InputError(
                f"{table.where(row)}: sample {sample!r} has a second result for {test}. Keep one."
            )
        if unit and units.setdefault(test, unit) != unit:
            raise InputError(
                f"{table.where(row)}: {test} is in {unit} here and in {units[test]} above. Use one unit."
            )
    cells = {test: JOINER.join(own.get(sample, "") for sample in rows) for test, own in results.items()}
    lines = table.lines[list(rows.values())]
    return replace(table, lines=lines, ids=tuple(rows), cells=cells, units=units, time_names=())
