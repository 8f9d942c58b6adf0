"""A stream that is renamed keeps its corrections and alarms. One that only looks renamed must say so."""

from collections.abc import Iterator, Mapping

from pat_monitor.config.streams import Stream
from pat_monitor.errors import raise_problems
from pat_monitor.monitoring.alarms import AlarmBoard
from pat_monitor.monitoring.setup import Setup
from pat_monitor.store.store import Store


def renamed_streams(store: Store, board: AlarmBoard, setup: Setup) -> dict[str, str]:
    """By new name: the name whose state it is to take over. Raises InputError if that is left open."""
    streams, known = setup.site.streams, store.notes.streams()
    gone = known - streams.keys()
    renamed: dict[str, str] = {}
    problems = []
    for name, settings in streams.items():
        former = settings.former_name
        if name in known or not known:
            if former in gone:
                problems.append(f"streams.{name}.former_name: {name} has a state of its own; remove this key")
        elif former in gone and former not in renamed.values():
            renamed[name] = former
        elif former is not None:
            others = ", ".join(sorted(gone - set(renamed.values()))[:10]) or "none"
            problems.append(
                f"streams.{name}.former_name: no stream {former!r} has left the configuration; "
                f"those that have: {others}"
            )
    left = sorted(gone - set(renamed.values()))
    for name in (name for name in streams if left and name not in known and name not in renamed):
        if not (streams[name].starts_afresh or streams[name].former_name):
            problems += list(_look_alikes(store, board, setup, name, left))[:1]
    raise_problems("the configuration", [*problems, *_exchanged_inputs(store, streams)])
    return renamed


def _look_alikes(store: Store, board: AlarmBoard, setup: Setup, name: str, left: list[str]) -> Iterator[str]:
    for old in left:
        if (nodes := store.notes.get("nodes", old)) is None:  # 0.1.0 kept only the calibrations
            alike = (ran := store.notes.calibration_set(old)) and ran.names.keys() & setup.calibration_sets[
                name
            ].names.keys()
        else:
            alike = set(nodes) & set(nodes_of(setup.site.streams[name]))
        if alike and (store.corrections.any_revision(old) or any(one.listed for one in board.of(old))):
            yield (
                f"streams.{name}: it looks like {old!r} under a new name, and would lose that stream's "
                f'corrections and alarms. Add former_name = "{old}" to take them over, '
                "or starts_afresh = true"
            )


def _exchanged_inputs(store: Store, streams: Mapping[str, Stream]) -> Iterator[str]:
    """A name that passes to another analyzer would take its corrections along."""
    before = {name: nodes[0] for name, nodes in store.notes.all("nodes").items() if name in streams}
    now = {name: nodes_of(settings)[0] for name, settings in streams.items()}
    left = {reads: old for old, reads in before.items() if reads != now[old]}
    for name, reads in now.items():
        old = left.get(reads)
        moved = old and before.get(name) != reads and not streams[name].starts_afresh
        if old and moved and store.corrections.any_revision(old):
            yield (
                f"streams.{name}: it reads what {old!r} did, whose corrections would go to another analyzer. "
                "Rename one stream at a time, with former_name; or add starts_afresh = true, and reset both"
            )


def results_left_behind(store: Store, setup: Setup) -> dict[str, str]:
    """By stream: the former name under which its results still are. They are renamed after the records."""
    find, streams = store.readings.find, setup.site.streams
    last = {name: formers[-1] for name, formers in store.notes.all("former names").items()}
    return {name: old for name, old in last.items() if old not in streams and find(old) and not find(name)}


def nodes_of(settings: Stream) -> list[str]:
    """What a stream is known by, whatever its name: where it reads, and where it writes."""
    folder = settings.folder and f"{settings.folder.path}/{settings.folder.pattern}"
    reads = (
        settings.spectrum
        or settings.adi
        or folder
        or " ".join(sorted(t.node for t in settings.tags.values()))
    )
    return [reads, *settings.write_nodes]
