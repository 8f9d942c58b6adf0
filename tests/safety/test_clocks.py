"""Times from two clocks are never compared as they stand, and an old reading is never the present."""

import pandas as pd
import pytest
from pytest import approx

from tests.safety.bench_site import moment_of
from tests.safety.sites import AUTOMATIC, Reactor
from tests.safety.troubled_plant import write_calibrations
from tests.support.site import spectrum

HOUR_S, DAY_S = 3600, 86_400
GRADES = 'batch = { node = "s=grade", calibrations = { B = ["b.patcal"] } }\n'


@pytest.mark.parametrize(("analyzer_s", "tag_s"), [(-240, 0), (0, 240), (240, 0), (0, -240), (-240, -240)])
def test_a_grade_change_applies_whatever_the_two_clocks_say(tmp_path, analyzer_s, tag_s):
    write_calibrations(tmp_path)
    with Reactor(tmp_path, GRADES) as site:
        site.write("batch", "A", lead_s=tag_s)
        site.measure(6, lead_s=analyzer_s)
        assert site.trusted_value() == approx(10, abs=0.1)
        site.write("batch", "B", lead_s=tag_s)
        site.wait(5)
        for _ in range(6):
            site.measure(lead_s=analyzer_s)
            assert site.shown()["value"] == approx(20, abs=0.2)
        assert site.trusts()


def test_a_steady_delay_looks_like_a_slow_clock_so_a_grade_change_is_not_trusted_until_it_has_passed(
    tmp_path,
):
    write_calibrations(tmp_path)
    with Reactor(tmp_path, GRADES) as site:
        site.write("batch", "A")
        site.measure(6, lead_s=-240)
        site.write("batch", "B")
        for _ in range(3):
            site.measure(lead_s=-240)
            assert not site.trusts()


def test_a_stated_delay_joins_a_reading_to_the_grade_of_its_own_time(tmp_path):
    write_calibrations(tmp_path)
    with Reactor(tmp_path, GRADES + "delay_s = 1200\n") as site:
        site.write("batch", "A", lead_s=-DAY_S)
        site.measure(6, lead_s=-1200)
        site.write("batch", "B")
        site.measure(19, lead_s=-1200)
        assert site.shown()["value"] == approx(10, abs=0.1)
        site.measure(3, lead_s=-1200)
        assert site.trusted_value() == approx(20, abs=0.2)


def test_readings_from_a_cleaning_are_suspended_though_the_analyzer_s_clock_is_slow(tmp_path):
    with Reactor(tmp_path, 'gate.node = "s=gate"\n') as site:
        site.write("gate", True, lead_s=-DAY_S)
        site.measure(6, lead_s=-240)
        site.write("gate", False)
        site.measure(2, assay=6.0, lead_s=-240)
        site.write("gate", True)
        site.measure(6, lead_s=-240)
        assert site.export()["assay"].dropna().tolist() == approx([10] * 12, abs=0.1)


@pytest.mark.parametrize("server_too", [False, True])
def test_pairs_across_a_clock_that_is_an_hour_ahead_teach_nothing(tmp_path, server_too):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.server_lead_s = HOUR_S * server_too
        for minute in range(480):
            site.measure(assay=7 + minute / 100, lead_s=HOUR_S)
            if minute % 30 == 29:
                site.export_arrives(60 * (minute - 20), 7 + (minute - 20) / 100)
        assert site.trusted_value() == approx(11.79, abs=0.1)
        assert "clock_differs" in site.alarms()


def test_a_clock_that_is_an_hour_ahead_is_noticed_though_readings_come_in_bursts(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        for _ in range(60):
            for age_s in (5, 0):
                site.write("spectrum", spectrum(10.0, site.chance), lead_s=HOUR_S - age_s)
            site.wait(10 + site.chance.uniform(-1, 1))
        assert site.alarms() == {"clock_differs"}
        assert site.export()["status"].tail(100).str.contains("clock_differs").all()


def test_a_server_s_clock_that_is_ahead_costs_no_trust(tmp_path):
    with Reactor(tmp_path) as site:
        site.server_lead_s = 600
        site.measure(6)
        assert site.trusts() and site.alarms() == set()


def test_a_clock_that_is_minutes_off_teaches_only_while_the_process_is_steady(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.measure(10, lead_s=-240)
        site.sample(10.0, lead_s=-240)
        for minute in range(30):
            site.measure(assay=10 + minute / 10, lead_s=-240)
        site.export_arrives(site.now_s - 20 * 60, 11.0)
        assert site.export("labs")["outcome"].tolist() == ["used", "held"]


@pytest.mark.parametrize("live_minutes", [0, 5], ids=["from the start", "after live readings"])
@pytest.mark.parametrize("silent_s", [0, HOUR_S], ids=["behind live ones", "after a silence"])
def test_a_gateway_s_flush_of_old_readings_is_not_the_present(tmp_path, live_minutes, silent_s):
    with Reactor(tmp_path) as site:
        site.measure(live_minutes)
        site.wait(silent_s + 1)
        for age_min in range(55, 19, -5):
            site.write("spectrum", spectrum(13.0, site.chance), lead_s=-60 * age_min)
            site.wait(0.8)
            assert site.shown()["value"] in (None, approx(10, abs=0.1))
        assert len(site.export()) == live_minutes + 8
        site.measure()
        assert site.trusted_value() == approx(10, abs=0.1)


def test_readings_that_steadily_come_long_after_their_stamps_are_not_trusted(tmp_path):
    with Reactor(tmp_path) as site:
        site.measure(6, lead_s=-1200)
        assert not site.trusts() and site.alarms() == {"delayed"}


@pytest.mark.parametrize(
    ("before", "wild", "lead_s"),
    [(5, 1, 6 * DAY_S), (5, 1, HOUR_S), (0, 1, 3650 * DAY_S), (0, 5, 3650 * DAY_S)],
)
@pytest.mark.parametrize("restart", [False, True])
def test_wild_stamps_cost_no_more_than_their_own_readings(tmp_path, before, wild, lead_s, restart):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.measure(before)
        site.measure(wild, lead_s=lead_s)
        site.measure(1)
        if restart:
            site.restart()
        first_s = site.now_s
        site.measure(10)
        site.sample(10.0)
        results = site.export()
        times = pd.to_datetime(results["timestamp"], format="ISO8601")
        assert {moment_of(first_s + 60 * n) for n in range(25)} <= set(times.dt.round("s"))
        assert site.export("labs")["outcome"].tolist() == ["used"]
        assert site.trusts()


def test_a_sample_that_was_drawn_after_it_was_reported_is_held_back(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        for _ in range(3):
            site.export_arrives(site.measure(15) + HOUR_S, 13.0)
        site.measure(70)
        assert site.trusted_value() == approx(10, abs=0.1)
        assert site.export("labs")["reason"].str.contains("drawn after it was reported").all()
        assert "lab_unused" in site.alarms()


def test_a_lab_clock_that_steps_back_by_the_labs_period_does_not_correct_the_sample_before(tmp_path):
    nodes = 'lab.opcua = { values = { assay = "s=assay" }, sampled_at = "s=drawn" }\n'
    with Reactor(tmp_path, AUTOMATIC + nodes) as site:
        site.write("time", None)
        site.write("value:assay", None)
        for assay, lead_s in ((10.0, 0), (10.0, 0), (11.0, -HOUR_S)):
            drawn_s = site.measure(1, assay)
            for minutes in (29, 10, 10, 10):  # the lab's system writes its last result again and again
                site.measure(minutes, assay)
                site.report(drawn_s, assay, lead_s=lead_s)
        site.measure(2, 11.0)
        assert site.export("labs")["value"].tolist() == [10.0, 10.0]
