"""Each lab value with what became of it."""

from collections.abc import Iterator

from pat_monitor.acquisition.events import EARLIEST_US, LATEST_US
from pat_monitor.files.times import time_text
from pat_monitor.lab.listing import LabEntry
from pat_monitor.lab.versions import standing
from pat_monitor.store.store import Store


def lab_entries(
    store: Store, stream: str, name: str, first_us: int = EARLIEST_US, last_us: int = LATEST_US
) -> Iterator[LabEntry]:
    """In sampling order: an entry for each calibration that paired a value, or one if none did."""
    labs, keys = store.labs, store.labs.keys(stream, name)
    outcomes = {key: {one.sampled_us: one for one in labs.outcomes(key, first_us, last_us)} for key in keys}
    keys = [key for key in keys if outcomes[key]]
    moving = {key: labs.moving(key, first_us, last_us) for key in keys}
    columns = {
        key: [p.name for p in store.archive.load(key.calibration).properties].index(name) for key in keys
    }
    problems = labs.problems(stream, first_us, last_us)
    for sampled_us, versions in labs.versions(stream, name, first_us, last_us).items():
        version = standing(versions)
        paired = [key for key in keys if sampled_us in outcomes[key]]
        for key in paired:
            flags = moving[key].get(sampled_us)
            yield LabEntry(
                name=name, sampled_us=sampled_us, version=version, calibration=key.calibration,
                outcome=outcomes[key][sampled_us], moving=bool(flags and flags[columns[key]]),
            )  # fmt: skip
        if not paired:
            compared, problem = sampled_us in problems, problems.get(sampled_us)
            yield LabEntry(
                name=name, sampled_us=sampled_us, version=version, compared=compared, problem=problem
            )


def pair_label(stream: str, sampled_us: int) -> str:
    """A pair's sample id in a refitted calibration. Later refits know the pair by it, so it never changes.

    >>> pair_label("reactor", 1_767_225_600_000_000)
    'reactor 2026-01-01T00:00:00Z'
    """
    return f"{stream} {time_text(sampled_us)}"
