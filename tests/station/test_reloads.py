"""Nothing is left half done when a reload meets a fault, a scrape or a rename."""

import sqlite3
from contextlib import closing

import pytest

from pat_monitor import InputError
from pat_monitor.chemometrics.status import Status
from pat_monitor.web.metrics import exposition
from pat_monitor.web.vitals import Vitals
from tests.support.site import Rig

AUTOMATIC = 'lab.mode = "automatic"\n'


def others(count):
    one = (
        '[streams.s{0}]\nserver = "plant"\nspectrum = "s=S{0}"\ncalibrations = ["assay.patcal"]\n' + AUTOMATIC
    )
    return "".join(map(one.format, range(count)))


def test_a_reload_does_not_read_the_records_after_its_commit(tmp_path):
    with Rig(tmp_path, AUTOMATIC + others(2)) as rig:
        rig.read(3)
        statements = []
        rig.store.records.connection.set_trace_callback(statements.append)
        rig.edit('"automatic"', '"shadow"')
        assert statements[-1] == "COMMIT" and statements.count("COMMIT") == 1


async def test_a_scrape_outlives_a_reload_that_changes_a_calibration(tmp_path):
    with Rig(tmp_path, AUTOMATIC + others(25)) as rig:
        steps = exposition(rig.station, Vitals(), rig.now)
        next(steps)
        rig.edit('S24"\ncalibrations = ["assay.patcal"]', 'S24"\ncalibrations = ["other.patcal"]')
        assert b'calibration="other"' in b"".join(steps)


def test_a_rename_is_refused_while_the_results_are_locked(tmp_path):
    with Rig(tmp_path, AUTOMATIC) as rig:
        rig.read(3)
        with closing(sqlite3.connect(rig.store.folder / "results.db", isolation_level=None)) as browser:
            browser.execute("BEGIN IMMEDIATE")
            with pytest.raises(InputError, match="lock"):
                rig.edit("[streams.reactor]", '[streams.new]\nformer_name = "reactor"')
        assert list(rig.station.streams) == ["reactor"]


def test_a_held_first_value_flags_readings_that_come_alone(tmp_path):
    with Rig(tmp_path, AUTOMATIC + "properties.assay.cap = 0.5") as rig:
        rig.read(15)
        rig.teach(1, 3.0)
        rig.read()
        assert rig.track.revision.number == 0 and rig.rows()[-1].status & Status.CORRECTION_UNCONFIRMED


def test_a_reset_ends_the_alarm_about_values_from_before_it(tmp_path):
    with Rig(tmp_path, AUTOMATIC) as rig:
        rig.read(12)
        for _ in range(3):
            drawn_us = rig.read()
            rig.read(12)
            rig.lab(drawn_us, 10.0, unit="g/L")
        assert "lab_unused" in rig.alarms()
        rig.act().reset("reactor")
        assert "lab_unused" not in rig.alarms()
