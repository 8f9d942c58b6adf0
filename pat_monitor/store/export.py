"""Stored results as columns of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.files.csv_output import Column, Columns, PropertyColumns, result_columns
from pat_monitor.monitoring.results import DIAGNOSTICS, FROZEN, HALF_WIDTH, PER_PROPERTY, VALUE, offset
from pat_monitor.store.readings import Row


@dataclass(frozen=True, kw_only=True)
class Unpacked:
    """One row a result. A number is NaN where the result's calibration doesn't give it."""

    times_us: Ints
    status: Ints
    diagnostics: dict[str, Floats]
    limits: dict[str, Floats]  # the alarm limits, by diagnostic
    properties: dict[str, Floats]  # each (rows, `PER_PROPERTY`)

    def columns(
        self,
        *,
        frozen: bool = True,
        ids: Sequence[str] | None = None,
        extra: Mapping[str, Column] | None = None,
    ) -> Columns:
        properties = [
            PropertyColumns(
                name=name,
                value=numbers[:, VALUE],
                low=numbers[:, VALUE] - numbers[:, HALF_WIDTH],
                high=numbers[:, VALUE] + numbers[:, HALF_WIDTH],
                frozen=numbers[:, FROZEN] if frozen else None,
            )
            for name, numbers in self.properties.items()
        ]
        return result_columns(
            times_us=self.times_us,
            ids=ids,
            properties=properties,
            q=self.diagnostics["q"],
            q_limit=self.limits["q"],
            t2=self.diagnostics["t2"],
            t2_limit=self.limits["t2"],
            leverage=self.diagnostics["leverage"],
            status=self.status,
            extra=extra,
        )


def unpack(rows: Sequence[Row], calibrations: Mapping[str, Calibration]) -> Unpacked:
    """Lay rows out under every property of `calibrations`, which are by id and include the rows' own."""
    names = [known.name for calibration in calibrations.values() for known in calibration.properties]
    properties = {name: np.full((len(rows), len(PER_PROPERTY)), np.nan) for name in names}
    diagnostics = {name: np.full(len(rows), np.nan) for name in DIAGNOSTICS}
    limits = {name: np.full(len(rows), np.nan) for name in DIAGNOSTICS}
    places: dict[str, list[int]] = {}
    for place, row in enumerate(rows):
        places.setdefault(row.calibration, []).append(place)
    places.pop("", None)
    for id, own in places.items():
        calibration, at = calibrations[id], np.array(own)
        numbers = np.frombuffer(b"".join([rows[place].numbers for place in own]), "<f8").reshape(len(own), -1)
        for column, name in enumerate(DIAGNOSTICS):
            diagnostics[name][at] = numbers[:, column]
            if name in calibration.limits:
                limits[name][at] = calibration.limits[name].alarm
        for column, known in enumerate(calibration.properties):
            properties[known.name][at] = numbers[:, offset(column) : offset(column + 1)]
    return Unpacked(
        times_us=np.array([row.time_us for row in rows], np.int64),
        status=np.array([row.status for row in rows], np.int64),
        diagnostics=diagnostics,
        limits=limits,
        properties=properties,
    )
