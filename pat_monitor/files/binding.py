"""A table's columns as a calibration's inputs."""

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.scorer import Scorer
from pat_monitor.chemometrics.units import differ
from pat_monitor.errors import InputError, raise_problems
from pat_monitor.files.table import Table


def tag_values(calibration: Calibration, table: Table) -> Floats | None:
    """Return (rows, tags). Words such as Shutdown, which a historian writes in place of values, are NaN."""
    if not calibration.tags:
        return None
    return np.column_stack([table.column(name, words_too=True) for name in calibration.tags])


def bind_table(
    calibration: Calibration, table: Table, *, resample: bool = False
) -> tuple[Scorer, Floats | None]:
    """Return the scorer for a table's spectra, and the tags to score them with."""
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
    return scorer, tag_values(calibration, table)
