"""Lab exports, as lab values."""

import math
from collections.abc import Sequence
from pathlib import Path

from pat_monitor.core.events import LabValue
from pat_monitor.errors import InputError
from pat_monitor.files.read_options import DEFAULTS, ReadOptions
from pat_monitor.files.tables import read_table
from pat_monitor.files.times import parse_time


def read_lab(
    path: Path | str,
    options: ReadOptions = DEFAULTS,
    *,
    stream: str,
    properties: Sequence[str],
    sample_point: str | None = None,
) -> list[LabValue]:
    table = read_table(path, options)
    if table.times_us is None:
        raise InputError(f"{path} has no timestamp column.")
    reported = table.text.get("reported")
    return [
        LabValue(
            stream=stream,
            property=name,
            sampled_us=int(table.times_us[row]),
            value=value,
            reported_us=parse_time(reported[row], options) if reported else None,
            source=Path(path).name,
        )
        for name in properties
        if table.find(name)
        for row, value in enumerate(table.column(name).tolist())
        if not math.isnan(value)
    ]
