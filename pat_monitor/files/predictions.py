"""A table's rows, scored and laid out as result columns."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.status import OUTLIER, Status
from pat_monitor.files.binding import bind_table, tag_values
from pat_monitor.files.csv_output import Columns, PropertyColumns, result_columns
from pat_monitor.files.table import Table

log = logging.getLogger(__name__)

_BLAMED = OUTLIER | int(Status.RESIDUAL_WARNING | Status.LEVERAGE_WARNING | Status.NEIGHBOUR_WARNING)


def predicted_columns(
    calibration: Calibration, blocks: Iterable[Table], *, resample: bool = False
) -> Iterator[Columns]:
    """Score the blocks of one table."""
    scorer, axis, told = None, None, False
    limits = {name: limit.alarm for name, limit in calibration.limits.items()}
    for table in blocks:
        if scorer is None or axis is not table.axis:
            scorer, axis = bind_table(calibration, table, resample=resample)[0], table.axis
        if table.ids is None and table.times_us is None and not told:
            for row in np.flatnonzero(np.diff(table.lines) > 1)[:1]:
                log.warning("%s follows an empty row. Empty rows get no result.", table.where(row + 1))
                told = True
        tags = tag_values(calibration, table)
        scores = scorer.score(table.spectra, tags)
        causes = [""] * len(table)
        if len(rows := np.flatnonzero(scores.status & _BLAMED)):
            found = scorer.causes(*(None if part is None else part[rows] for part in (table.spectra, tags)))
            for row, own in zip(rows, found, strict=True):
                causes[row] = " ".join(map(str, own))
        columns = zip(calibration.properties, scores.predictions.T, scores.half_widths.T, strict=True)
        yield result_columns(
            times_us=table.times_us,
            ids=table.ids,
            properties=[
                PropertyColumns(name=one.name, value=value, low=value - half, high=value + half)
                for one, value, half in columns
            ],
            q=scores.q,
            q_limit=limits.get("q"),
            t2=scores.t2,
            t2_limit=limits.get("t2"),
            leverage=scores.leverage,
            status=scores.status,
            extra={"causes": causes},
        )
