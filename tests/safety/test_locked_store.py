"""Another program holds a write lock on one of the databases."""

import csv
import io
import json
import re
import sqlite3
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest

from tests.support.node_server import node
from tests.support.parts import pat_monitor
from tests.support.site import MINUTE_US, Rig, daemon, get, scrape, until
from tests.system.conftest import live  # noqa: F401

RATE = 50


@pytest.fixture
def plant(live):  # noqa: F811
    return live


@contextmanager
def locked(folder, *names):
    with ExitStack() as stack:
        for name in names:
            other = stack.enter_context(closing(sqlite3.connect(folder / "state" / f"{name}.db", timeout=60)))
            other.execute("BEGIN IMMEDIATE")
        yield


def more_readings(plant, count):
    before = scrape(plant.port)("pat_readings_total") or 0
    until(lambda: (scrape(plant.port)("pat_readings_total") or 0) >= before + count, 30)


def exported_numbers(plant):
    """Each stored reading's number at the server."""
    rows = csv.DictReader(io.StringIO(pat_monitor("export", plant.config).stdout))
    times = np.array([row["timestamp"].removesuffix("Z") for row in rows], "datetime64[us]")
    return plant.numbers(times.astype(np.int64), RATE)


def test_under_each_lock_the_numbers_and_the_heartbeat_go_on_and_no_reading_is_lost(plant):
    plant.start(rate=RATE, settings=f'write.heartbeat_node = "{node("Beat")}"\n')
    plant.server.set("Beat", 0, "UInt32", writable=True)

    def beats():
        return len(plant.server.writes("Beat"))

    with daemon(plant.config, plant.port):
        more_readings(plant, 10)
        # The records are locked along with the first, since the alarm is then written to them.
        for names in (("results", "records"), ("spectra",)):
            with locked(plant.folder, *names):
                enough = beats() + 2
                more_readings(plant, RATE)
                until(lambda enough=enough: beats() >= enough, 30)
                found = scrape(plant.port)
                assert found("pat_prediction") == pytest.approx(10, abs=0.1)
                assert found("pat_alarm_active", alarm="storage") == 1
                alarms = json.dumps(json.loads(get(plant.port, "/api/v1/alarms")))
                assert re.search(rf"({'|'.join(names)})\.db[^\"]* Another program", alarms)
            more_readings(plant, 10)
        assert scrape(plant.port)("pat_readings_lost_total") == 0
    assert set(np.diff(exported_numbers(plant))) == {1}


def test_a_stop_under_a_lock_logs_the_readings_that_are_not_stored(plant):
    plant.start(rate=RATE)
    with daemon(plant.config, plant.port) as process:
        more_readings(plant, 10)
        with locked(plant.folder, "results"):
            more_readings(plant, RATE)
            taken = scrape(plant.port)("pat_readings_total")
            process.terminate()
            assert process.wait(60) == 0
    log = (plant.folder / "daemon.log").read_text()
    (unstored,) = re.findall(r"s0: (\d+) readings between \S+ and \S+ are not stored", log)
    assert int(unstored) >= RATE / 2 and len(exported_numbers(plant)) + int(unstored) >= taken


def test_a_lab_value_is_paired_with_a_reading_that_waited_and_the_alarm_ends_by_itself(tmp_path):
    with Rig(tmp_path, 'lab = { mode = "automatic", method = "bias" }\n') as rig:
        rig.read(20)
        times_us = [rig.time_us + minutes * MINUTE_US for minutes in range(1, 17)]
        drawn_us, rig.time_us = times_us[0], times_us[-1]
        with locked(tmp_path, "results"):
            rig.deliver(readings=[rig.reading(time_us=time_us) for time_us in times_us])
            rig.lab(drawn_us, 10.1)
            assert rig.alarms() == {"storage"}
        rig.wait(15)
        rig.deliver()
        rig.wait(15)
        rig.deliver()
        assert rig.alarms() == set()
        assert (len(rig.rows()), rig.track.progress.pairs) == (36, 1)


def test_what_does_not_fit_in_memory_is_a_counted_gap(tmp_path, monkeypatch):
    monkeypatch.setattr("pat_monitor.station.storage._MOST_WAITING_BYTES", 20_000, raising=False)
    with Rig(tmp_path) as rig:
        times_us = [rig.read()]
        with locked(tmp_path, "spectra"):
            times_us += [rig.read() for _ in range(12)]
        times_us.append(rig.read())
        (gap,) = rig.store.readings.gaps("reactor")
        outside = [time_us for time_us in times_us if not gap.after_us < time_us < gap.before_us]
        assert [row.time_us for row in rig.rows()] == outside
        assert all(rig.store.readings.measurements(rig.rows()))
        assert 0 < len(times_us) - len(outside) == gap.missing == rig.stream.state.lost < 12
