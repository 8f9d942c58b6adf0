"""Each lab value with what became of it."""

from collections.abc import Iterator
from dataclasses import dataclass

from pat_monitor.lab.correction import Key
from pat_monitor.lab.versions import Version, objection, standing
from pat_monitor.store.labs import Outcome
from pat_monitor.store.readings import EARLIEST_US, LATEST_US
from pat_monitor.store.store import Store


@dataclass(frozen=True, kw_only=True)
class LabEntry:
    property: str
    sampled_us: int
    version: Version  # the one that stands
    calibration: str = ""  # the id of the one that paired it
    outcome: Outcome | None = None
    moving: bool = False  # whether it was drawn while the process was moving
    held: str | None = None  # why it was not learned from


def lab_entries(
    store: Store, stream: str, name: str, first_us: int = EARLIEST_US, last_us: int = LATEST_US
) -> Iterator[LabEntry]:
    """In sampling order: an entry for each calibration that paired a value, or one if none did."""
    labs = store.labs
    keys = [Key(stream, id, name) for id in labs.calibrations(stream, name)]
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
            outcome, flags = outcomes[key][sampled_us], moving[key].get(sampled_us)
            yield LabEntry(
                property=name, sampled_us=sampled_us, version=version, calibration=key.calibration,
                outcome=outcome, moving=bool(flags and flags[columns[key]]),
                held=objection(version, None) or outcome.held,
            )  # fmt: skip
        if not paired:
            unpaired = (
                "no calibration predicted it then" if sampled_us in problems else "it waits for a reading"
            )
            held = objection(version, None) or problems.get(sampled_us) or unpaired
            yield LabEntry(property=name, sampled_us=sampled_us, version=version, held=held)
