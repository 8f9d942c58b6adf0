"""A table of regression coefficients, as chemometrics packages and R export it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.errors import InputError
from pat_monitor.files import limits, names
from pat_monitor.files.header import data_rows, find_header
from pat_monitor.files.layout import find_axis
from pat_monitor.files.numerals import Numerals, UnclearNumber, is_number
from pat_monitor.files.read_options import ReadOptions
from pat_monitor.files.sheet import Sheet, split_cells
from pat_monitor.files.tables import open_sheet, opened

_INTERCEPTS = ("intercept", "b0", "const", "constant", "offset", "bias", "beta0", "b0w")
_CENTRES = ("mean", "centre", "center", "xmean", "xmeans")
_SCALES = ("scale", "xscale", "xsd", "xstd")
_STATISTICS = re.compile(
    r"std.*|sd|se|stderr.*|standarderror|[tzp](value|stat)?|pr?[tz]|vif|vip|\d+|(lower|upper).*"
)
_UNNAMED = re.compile(r"|[bx]|v1|beta|estimate|values?|(regression|reg)?coef(f|ficient)?s?|regressionvector")


@dataclass(frozen=True, kw_only=True)
class Coefficients:
    """prediction = ((variables - centre) / scale) @ values + intercept, over the axis and then the tags."""

    source: str
    axis: Floats | None
    tags: list[str]
    targets: list[str]
    values: Floats
    intercept: Floats | None
    centre: Floats | None
    scale: Floats | None


def read_coefficients(path: Path | str, targets: Sequence[str], options: ReadOptions) -> Coefficients:
    """Read a row for each term, or a column for each. `targets` choose among the properties, or name them."""
    with opened(path) as file:
        sheet = open_sheet(file, str(path), options)
        terms, series = _terms_and_series(sheet)
    constant = [n for n, term in enumerate(terms) if _word(term) in _INTERCEPTS]
    try:
        points, axis = names.find_points(terms, sheet.numerals)
    except UnclearNumber as error:
        raise InputError(f"{path}: {error}") from None
    others = sorted({*range(len(terms))} - {*points, *constant})
    if len(constant) > 1 or not (points or others) or not all(terms):
        raise InputError(
            f"{path} must name each term once: a wavelength or tag on each row, and one intercept."
        )
    order = [*points, *others]

    def column(name: str, rows: list[int]) -> Floats:
        return _numbers(
            sheet.numerals, [series[name][n] for n in rows], [terms[n] for n in rows], f"{path}: {name}"
        )

    centre, scale = (names.with_role(series, role)[:1] for role in (_CENTRES, _SCALES))
    chosen = _choose([name for name in series if name not in (*centre, *scale)], targets, str(path))
    return Coefficients(
        source=str(path),
        axis=axis,
        tags=[terms[n] for n in others],
        targets=list(chosen),
        values=np.column_stack([column(name, order) for name in chosen.values()]),
        intercept=np.concatenate([column(name, constant) for name in chosen.values()]) if constant else None,
        centre=column(centre[0], order) if centre else None,
        scale=column(scale[0], order) if scale else None,
    )


def _word(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _terms_and_series(sheet: Sheet) -> tuple[list[str], dict[str, list[str]]]:
    header = find_header(sheet)
    rows, width = [header.cells], len(header.cells)
    for line, row in data_rows(sheet, header, with_totals=True):
        cells = split_cells(row, sheet.separator)
        if any(cells[width:]):
            raise InputError(
                f"{sheet.source}, {sheet.place} {line} has more cells than the header. Correct it."
            )
        rows.append((cells + [""] * width)[:width])
        limits.require_within(sheet.source, len(rows) * width, limits.SHEET_CELLS, "cells")
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    rows = [list(row) for row in zip(*columns, strict=True)]
    top = rows[0]
    first_is_term = bool(names.axis_number(top[0])) or _word(top[0]) in _INTERCEPTS
    across = len(rows) < len(top) and len(find_axis(sheet, header)[0]) > 1
    if (
        across
        or any(_word(cell) in _INTERCEPTS for cell in top[1:])
        or (all(map(is_number, columns[0][1:2])) and len(rows) == 2)
    ):
        rows = [list(column) for column in columns]
        if all(map(is_number, rows[0][1:])):  # the properties have no names
            rows.insert(0, [""] * len(rows[0]))
    elif all(map(is_number, top[1:])) and (first_is_term or len(top) == 2):
        rows.insert(0, [""] * len(top))  # there is no header
    if len(rows[0]) > 2 and [row[0] for row in rows[1:]] in (
        [str(n + k) for n in range(len(rows) - 1)] for k in (0, 1)
    ):
        rows = [row[1:] for row in rows]  # row numbers, before the terms
    titles = [title or ("" if len(rows[0]) == 2 else f"column {n}") for n, title in enumerate(rows[0][1:], 2)]
    if len(set(titles)) < len(titles):
        raise InputError(
            f"{sheet.source}: two sets of coefficients have the same name. Rename or remove one."
        )
    return [row[0].strip("`") for row in rows[1:]], {
        t: [row[n] for row in rows[1:]] for n, t in enumerate(titles, 1)
    }


def _choose(titles: list[str], targets: Sequence[str], source: str) -> dict[str, str]:
    """Return each property's title in the table."""
    if not any(names.find_name(name, titles, source) for name in targets):
        titles = titles[:1] + [title for title in titles[1:] if not _STATISTICS.fullmatch(_word(title))]
    by_name = {re.sub(r"\.\d+[ .]comps$", "", title): title for title in titles}  # as R's pls names them
    if len(by_name) < len(titles):
        raise InputError(f"{source} has models of several sizes: {', '.join(titles[:8])}. Export only one.")
    found = {name: names.find_name(name, by_name, source) for name in targets}
    if targets and all(found.values()):
        return {name: by_name[title] for name, title in found.items() if title}
    unnamed = [title for title in titles if _UNNAMED.fullmatch(_word(title)) or title.startswith("column ")]
    if len(targets) == len(titles) > 0 and (len(titles) == 1 or unnamed == titles):
        return dict(zip(targets, titles, strict=True))
    if targets or unnamed or not titles:
        raise InputError(
            f"{source} has coefficients under: {', '.join(map(repr, titles[:20])) or 'nothing'}. "
            "Say with --target which to take or, if they have no names, what each predicts."
        )
    return by_name


def _numbers(numerals: Numerals, cells: list[str], terms: list[str], where: str) -> Floats:
    try:
        values = numerals.read(cells)
    except UnclearNumber as error:
        raise InputError(f"{where} of {terms[error.index]}: {error}") from None
    for n in np.flatnonzero(~np.isfinite(values))[:1]:
        raise InputError(
            f"{where} of {terms[n]} is {cells[n] or 'empty'}. Give a number; 0 leaves a term out."
        )
    return values
