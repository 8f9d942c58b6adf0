"""Find a lab sample's readings in the store, and pair it under each calibration that scored them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pat_monitor.acquisition.events import CLOCK_STEP
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.status import UNUSABLE, Status, status_text
from pat_monitor.config.streams import Lab
from pat_monitor.lab.pairing import NEIGHBOURS, pair, span
from pat_monitor.monitoring.results import Inputs, Results, offset
from pat_monitor.monitoring.stream import StreamState
from pat_monitor.store.labs import StoredPair
from pat_monitor.store.readings import EARLIEST_US, LATEST_US, Row
from pat_monitor.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Paired:
    pairs: dict[str, StoredPair]  # by calibration
    problem: str | None  # why there are none
    span: tuple[int, int]  # a late reading in it may change the pairs
    again_in: int  # readings, after which to pair it again; 0 once it has all its neighbours


def outlived_its_readings(store: Store, stream: str, sampled_us: int) -> bool:
    """Whether retention has removed a sample's paired reading, so that its pair is all there is."""
    for kept in store.labs.pairs(stream, None, sampled_us, sampled_us):
        return not any(
            store.readings.inputs(store.readings.rows(stream, kept.reading_us, kept.reading_us, 1))
        )
    return False


def pair_sample(store: Store, stream: StreamState, lab: Lab, sampled_us: int) -> Paired:
    """Needs a stored reading at or after the end of the sample's `span`."""
    first_us, last_us = span(sampled_us, lab)
    before = store.readings.times(stream.name, first_us, -NEIGHBOURS - 1)
    after = store.readings.times(stream.name, last_us, NEIGHBOURS + 1)
    rows = store.readings.rows(
        stream.name, before[-1] if before else first_us, after[-1] if after else last_us
    )
    gated = bool(stream.settings.gate or stream.settings.adi)
    stepped = store.readings.in_gap(stream.name, sampled_us, CLOCK_STEP)
    pairs, doubtful = {}, False
    for id in {row.calibration for row in rows} - {""}:
        calibration = stream.lanes[id].calibration if id in stream.lanes else store.archive.load(id)
        results, own = _results(rows, calibration)
        errors = tuple(known.error for known in calibration.properties)
        found = pair(sampled_us, results, lab, errors, gated=gated)
        if own[int(np.searchsorted(results.times_us, found.reading_us))].calibration != id:
            continue
        doubtful |= found.doubtful
        held, numbers, inputs = CLOCK_STEP if stepped else found.held, None, None
        if found.rows is not None and not held:
            inputs = _mean(store.readings.inputs([own[row] for row in found.rows]))
            numbers = results.numbers[found.rows].mean(axis=0).astype("<f8").tobytes() if inputs else None
            held = None if inputs else "its spectrum is no longer stored"
        pairs[id] = StoredPair(
            sampled_us=sampled_us, reading_us=found.reading_us, held=held, moving=found.moving,
            numbers=numbers, inputs=inputs,
        )  # fmt: skip

    nearest = min(rows, key=lambda row: abs(row.time_us - sampled_us + lab.lag_s * 1e6), default=None)
    problem = None
    if not pairs:
        unusable = nearest.status & UNUSABLE if nearest else 0
        problem = (
            f"its reading is unusable: {status_text(unusable)}" if unusable else "it has no stored reading"
        )
    missing = NEIGHBOURS + 1 - len(after)
    return Paired(
        pairs=pairs,
        problem=problem,
        span=(before[-1] if len(before) > NEIGHBOURS else EARLIEST_US, LATEST_US if missing else after[-1]),
        again_in=min(missing, 1) if doubtful else missing,
    )


def _results(rows: Sequence[Row], calibration: Calibration) -> tuple[Results, list[Row]]:
    """A row for each reading, also for those that the calibration did not score."""
    id, width = calibration.id, offset(len(calibration.properties))
    by_time = {row.time_us: row for row in rows} | {row.time_us: row for row in rows if row.calibration == id}
    own, blank = list(by_time.values()), np.full(width, np.nan).tobytes()
    status = [
        row.status if row.calibration == id else row.status & Status.SUSPENDED | Status.NO_CALIBRATION
        for row in own
    ]
    numbers = b"".join(row.numbers if row.calibration == id else blank for row in own)
    results = Results(
        times_us=np.array(list(by_time)),
        status=np.array(status, np.int64),
        batches=[row.batch for row in own],
        numbers=np.frombuffer(numbers, "<f8").reshape(-1, width),
    )
    return results, own


def _mean(found: Sequence[Inputs | None]) -> Inputs | None:
    kept = [inputs for inputs in found if inputs]
    if len(kept) < 2:
        return kept[0] if kept else None
    layout = kept[len(kept) // 2].layout
    alike = [inputs.data for inputs in kept if inputs.layout == layout]
    parts = [part for part in layout.unpack(b"".join(alike), len(alike)) if part is not None]
    data = b"".join(part.mean(axis=0, dtype="<f8").tobytes() for part in parts)
    return Inputs(layout._replace(dtype="<f8"), data)
