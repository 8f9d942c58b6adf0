"""Play a simulator's scenario through the monitor, with no network and no waiting."""

from pat_simulators.records import Block
from pat_simulators.simulation import Simulation

from pat_monitor import Status
from pat_monitor.acquisition.events import LabValue, Reading
from pat_monitor.files.config_file import load_setup
from pat_monitor.replay.player import Player, reported
from pat_monitor.store.store import Store
from tests.support.site import START_US, simulated_site


def rehearse(folder, scenario):
    """Return each alarm that was annunciated, as its kind and hour, in order."""
    return annunciated(load_setup(simulated_site(folder, scenario)), *events_of(scenario))


def events_of(scenario):
    """Blocks of readings, and the lab values."""
    simulation = Simulation(scenario)
    labs = [
        LabValue(
            stream="reactor", property=name, value=value, sampled_us=e.sampled_us, reported_us=e.reported_us
        )
        for e in simulation.events(START_US)
        if not isinstance(e, Block)
        for name, value in e.values.items()
    ]
    blocks = (
        _readings(e, simulation.layout.axis) for e in simulation.events(START_US) if isinstance(e, Block)
    )
    return blocks, labs


def _readings(block, axis):
    statuses = (~block.good * int(Status.BAD_QUALITY) | ~block.gate * int(Status.SUSPENDED)).tolist()
    rows = zip(block.times_us.tolist(), block.spectra, statuses, block.batch.tolist(), strict=True)
    return [Reading("reactor", time_us, one, axis, (), status, batch) for time_us, one, status, batch in rows]


def annunciated(setup, blocks, labs=()):
    with Store(None) as store:
        player, found = Player(setup, store, blocks), []

        def note(change):
            if change.what in ("raised", "unsuppressed") and change.alarm.annunciated:
                found.append((change.alarm.kind, (change.time_us - START_US) / 3.6e9))

        player.station.board.listeners.append(note)
        for _ in player.play(map(reported, labs)):
            pass
        return found
