"""A table's rows as a calibration's inputs, scored and laid out as result columns."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.scorer import Scorer
from pat_monitor.chemometrics.status import OUTLIER, Status
from pat_monitor.chemometrics.units import differ
from pat_monitor.errors import InputError, raise_problems
from pat_monitor.files.csv_output import Column, Columns, property_columns, result_columns
from pat_monitor.files.table import Table

log = logging.getLogger(__name__)

_BLAMED = OUTLIER | int(Status.RESIDUAL_WARNING | Status.LEVERAGE_WARNING | Status.NEIGHBOUR_WARNING)


def bind_table(calibration: Calibration, table: Table, *, resample: bool) -> Scorer:
    """Return the scorer for a table's spectra and tags, or raise an error that lists all that they lack."""
    problems = []
    if absent := [name for name in calibration.tags if not table.find(name)]:
        problems.append(
            f"the calibration needs the columns {', '.join(absent)}, which are not among the table's "
            f"({', '.join(list(table.cells)[:30]) or 'none'}). Add them under those names."
        )
    for tag, unit in calibration.tag_units.items():
        if differ(unit, stated := table.units.get(table.find(tag) or "")):
            problems.append(
                f"{tag} is in {stated}, but the calibration's is in {unit}. Convert it or, if they are the "
                "same, spell them alike."
            )
    if calibration.axis is not None and table.axis is None:
        problems.append(
            "the calibration needs a spectrum, but no column has a number as its header. Put the wavelengths "
            "in the header, or, if each spectrum is a column, state --spectra-in columns."
        )
    else:
        try:
            points = None if table.axis is None else len(table.axis)
            scorer = calibration.bind(
                axis=table.axis, points=points, tags=calibration.tags, resample=resample
            )
        except InputError as error:
            problems.append(str(error))
    raise_problems(table.source, problems)
    return scorer


def predicted_columns(
    calibration: Calibration, blocks: Iterable[Table], *, resample: bool = False
) -> Iterator[Columns]:
    """Score the blocks of one table."""
    scorer, axis, told = None, None, False
    limits = {name: limit.alarm for name, limit in calibration.limits.items()}
    for table in blocks:
        if scorer is None or axis is not table.axis:
            scorer, axis = bind_table(calibration, table, resample=resample), table.axis
        if table.ids is None and table.times_us is None and not told:
            for row in np.flatnonzero(np.diff(table.lines) > 1)[:1]:
                log.warning("%s follows an empty row. Empty rows get no result.", table.where(row + 1))
                told = True
        # Words such as Shutdown, which a historian writes in place of values, are NaN.
        values = [table.column(name, words_too=True) for name in calibration.tags]
        tags = np.column_stack(values) if values else None
        scores = scorer.score(table.spectra, tags)
        causes = [""] * len(table)
        if len(rows := np.flatnonzero(scores.status & _BLAMED)):
            found = scorer.causes(*(None if part is None else part[rows] for part in (table.spectra, tags)))
            for row, own in zip(rows, found, strict=True):
                causes[row] = " ".join(map(str, own))
        properties: list[tuple[str, Column]] = []
        for n, known in enumerate(calibration.properties):
            properties += property_columns(known.name, scores.predictions[:, n], scores.half_widths[:, n])
        yield result_columns(
            times_us=table.times_us,
            ids=table.ids,
            properties=properties,
            diagnostics=scores.diagnostics,
            limits=limits,
            status=scores.status,
            extra={"causes": causes},
        )
