"""A value is trusted only on evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pat_monitor import Recipe, Samples, fit, save_calibration
from pat_monitor.errors import InputError
from tests.safety.bench_site import BenchSite
from tests.safety.sites import AUTOMATIC, STREAM, Reactor
from tests.support.parts import data_file, pat_monitor
from tests.support.site import AXIS, toy_calibration

DAY_S = 86_400


def test_a_calibration_without_limits_is_trusted_only_if_the_configuration_says_so(tmp_path):
    save_calibration(replace(toy_calibration(), limits={}, typical={}), tmp_path / "assay.patcal")
    with Reactor(tmp_path) as site:
        site.measure(3)
        assert not site.trusts()
        assert (site.shown()["reasons"], site.alarms()) == (["unchecked"], {"unchecked"})
        site.edit("write.heartbeat", "trust_unchecked = true\nwrite.heartbeat")
        site.reload()
        site.measure()
        assert (site.trusted_value(), site.alarms()) == (approx(10, abs=0.1), set())


def test_what_one_live_calibration_finds_wrong_speaks_for_the_stream(tmp_path):
    samples = toy_calibration().samples
    narrow = Recipe(components=2, preprocess=("range:1000:1270",))  # blind to the contaminant's band
    save_calibration(fit(samples, narrow), tmp_path / "assay.patcal")
    spectra = Samples(axis=AXIS, spectra=samples.spectra)
    save_calibration(fit(spectra, Recipe(method="pca", components=2)), tmp_path / "guard.patcal")
    with Reactor(tmp_path, stream=STREAM.replace('"assay.patcal"', '"assay.patcal", "guard.patcal"')) as site:
        site.measure(12, noise=0.005)
        assert site.trusts()
        site.measure(1, contaminant=3.0, noise=0.005)
        assert not site.shown()["trusted"]  # at once, while the control system keeps the last good value
        site.measure(10, contaminant=3.0, noise=0.005)
        assert site.alarms() == {"residual"} and not site.trusts()
        site.measure(12, noise=0.005)
        assert site.trusts()


class SoftSensor(BenchSite):
    """assay = flow + heat + speed, of which the last is a set point with three levels."""

    def __init__(self, folder, speed='"s=speed"'):
        self.chance = chance = np.random.default_rng(1)
        tags = np.c_[chance.normal(5, 1, 90), chance.normal(3, 1, 90), chance.integers(1, 4, 90)]
        references = tags.sum(axis=1) + chance.normal(0, 0.1, 90)
        samples = Samples(
            tags=("flow", "heat", "speed"), tag_values=tags, targets=("assay",), references=references
        )
        save_calibration(fit(samples, Recipe(method="mlr")), folder / "assay.patcal")
        nodes = f'tags = {{ flow = "s=flow", heat = "s=heat", speed = {speed} }}'
        super().__init__(folder, STREAM.replace('spectrum = "s=spectrum"', nodes))
        self.write("tag:speed", 2.0, lead_s=-30 * DAY_S)

    def scan(self, count, moving=("flow", "heat"), **leads_s):
        for _ in range(count):
            for name in moving:
                level = {"flow": 5, "heat": 3}[name] + self.chance.normal(0, 0.02)
                self.write(f"tag:{name}", level, lead_s=leads_s.get(name, 0))
            self.wait(60)


def test_a_measured_tag_with_a_month_old_stamp_is_not_trusted_and_a_set_point_is(tmp_path):
    with SoftSensor(tmp_path) as site:
        site.write("tag:heat", 3.0, lead_s=-30 * DAY_S)
        site.scan(3, ["flow"])
        assert (site.shown()["trusted"], site.alarms()) == (False, {"stuck_tag"})
        site.scan(300)
        assert (site.shown()["trusted"], site.alarms()) == (True, set())


def test_a_tag_with_few_levels_in_the_calibration_is_stuck_if_it_moved_and_stops(tmp_path):
    with SoftSensor(tmp_path) as site:
        for _ in range(30):
            site.write("tag:speed", site.chance.normal(2, 0.02))
            site.scan(1)
        site.scan(35)
        assert site.alarms() == {"stuck_tag"}


def test_a_tag_that_never_stood_still_and_now_does_is_stuck_also_after_a_restart(tmp_path):
    with SoftSensor(tmp_path) as site:
        site.scan(30)
        assert site.shown()["trusted"]
        site.scan(15, ["flow"])
        assert (site.shown()["trusted"], site.written()[1]) == (False, "uncertain")
        site.restart()
        site.scan(3, ["flow"])
        assert (site.shown()["trusted"], site.alarms()) == (False, {"stuck_tag"})
        site.edit('heat = "s=heat"', 'heat = { node = "s=heat", set_point = true }')
        site.reload()
        site.scan(1, ["flow"])
        assert (site.shown()["trusted"], site.alarms()) == (True, set())


@pytest.mark.parametrize("lead_s", [-3600, -240, 240, 3600])
def test_a_soft_sensor_s_tags_may_each_have_their_own_clock(tmp_path, lead_s):
    with SoftSensor(tmp_path) as site:
        site.scan(20, heat=lead_s)
        site.write("tag:heat", 4.0, lead_s=lead_s)
        site.scan(1, ["flow"])
        assert (site.shown()["value"], site.shown()["trusted"]) == (approx(11, abs=0.2), True)
        assert (site.export()["status"].tail(12) == "ok").all()


@pytest.mark.parametrize(("second", "truth"), [(10.0, 10), (13.0, 13)])
def test_a_large_move_on_one_lab_value_is_not_trusted_until_another_settles_it(tmp_path, second, truth):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.sample(13.0)
        assert not site.trusts() and site.alarms() == {"correction_unconfirmed"}
        site.restart()
        site.measure(2)
        assert not site.trusts()
        site.sample(second)
        assert site.trusted_value() == approx(truth, abs=0.35)


def test_a_value_made_with_a_correction_that_is_since_withdrawn_is_not_trusted(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        for drawn_s in site.sample(13.0, 13.0):
            site.enter(drawn_s, None)
        assert site.shown()["value"] > 12 and not site.trusts()
        site.measure()
        assert site.trusted_value() == approx(10, abs=0.1)


def test_the_fermentation_s_first_hplc_value_is_not_trusted_alone(tmp_path):
    spectra = pd.read_csv(data_file("fermentation/fermentation_spectra.csv"))[:200]
    start = pd.Timestamp("2026-03-01T00:00:00Z")
    spectra.insert(0, "timestamp", start + pd.to_timedelta(np.arange(len(spectra)) * 75, "s"))
    spectra.to_csv(tmp_path / "run.csv", index=False)
    first = pd.read_csv(data_file("fermentation/fermentation_hplc.csv")).iloc[0]
    drawn = start + pd.Timedelta(hours=first["time"]).round("s")
    reported = drawn + pd.Timedelta("1h")
    (tmp_path / "lab.csv").write_text(f"timestamp,reported,glucose\n{drawn},{reported},{first['glucose']}\n")
    pat_monitor(
        *("calibrate", data_file("fermentation/train_spectra.csv"), "--target", "glucose"),
        *("--reference", data_file("fermentation/train_hplc.csv"), "--output", tmp_path / "glucose.patcal"),
        *("--preprocess", "range:950:1500", "--preprocess", "savgol:15:2:1"),
    )
    done = pat_monitor("replay", "glucose.patcal", "run.csv", "--lab", "lab.csv", cwd=tmp_path)
    (tmp_path / "results.csv").write_text(done.stdout)
    results = pd.read_csv(tmp_path / "results.csv")
    moved = results[abs(results["glucose"] - results["glucose_frozen"]) > 5]
    assert len(moved) and moved["status"].str.contains("correction_unconfirmed").all()


@pytest.mark.parametrize("end", ["approved", "right values return"])
def test_a_step_that_left_no_trace_in_the_readings_calls_a_person(tmp_path, end):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.sample(*[10.0] * 20, 13.0)
        assert site.trusted_value() == approx(10, abs=0.2)  # one wild value costs no trust
        site.sample(13.0)
        assert not site.trusts()
        site.sample(13.0, 13.0)
        assert site.shown()["value"] == approx(13, abs=0.3)
        assert not site.trusts() and site.alarms() == {"correction_stepped"}
        if end == "approved":
            site.person.approve("reactor", site.correction()["proposal"])
            site.restart()
            site.measure(2)
        else:
            site.sample(10.0, 10.0, 10.0)
        assert site.trusted_value() == approx(13 if end == "approved" else 10, abs=0.3)
        assert "correction_stepped" not in site.alarms()


def test_one_odd_residual_is_no_trace_of_a_step(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.sample(*[10.0] * 20)
        site.sample(13.0, noise=0.022)
        site.measure(12)
        site.sample(13.0, 13.0, 13.0)
        assert "correction_stepped" in site.alarms()


def test_an_approved_step_stays_so_when_one_of_its_values_is_withdrawn(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        *_, last_s = site.sample(*[10.0] * 10, *[13.0] * 5)
        site.person.approve("reactor", site.correction()["proposal"])
        site.enter(last_s, None)
        site.measure()
        assert site.trusted_value() == approx(13, abs=0.3)


def test_a_step_that_the_readings_show_needs_no_approval(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.sample(*[10.0] * 10)
        site.measure(12, contaminant=1.0)
        site.sample(*[12.0] * 5, contaminant=1.0)
        assert site.shown()["value"] == approx(12, abs=0.3)
        assert site.alarms() == {"residual"}


@pytest.mark.parametrize("mode", ["approve", "shadow", "off"])
def test_two_lab_values_against_a_value_that_cannot_move_end_its_trust(tmp_path, mode):
    with Reactor(tmp_path, f'lab.mode = "{mode}"\n') as site:
        site.sample(10.0, 10.0, 13.0)
        assert site.trusts()
        site.sample(13.0)
        assert not site.trusts() and "lab_disagrees" in site.alarms()


@pytest.mark.parametrize("apply", [BenchSite.reload, BenchSite.restart])
def test_a_renamed_stream_is_refused_until_it_says_whose_state_it_takes(tmp_path, apply):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.sample(13.0)
        before, readings = site.shown()["value"], len(site.export())
        site.edit("streams.reactor", "streams.r1")
        with pytest.raises(InputError, match='former_name = "reactor"'):
            apply(site)
        site.edit("calibrations", 'former_name = "reactor"\ncalibrations')
        apply(site)
        site.measure(2)
        assert site.shown()["value"] == approx(before, abs=0.1)
        assert not site.trusts() and site.alarms() == {"correction_unconfirmed"}
        assert (len(site.export()), len(site.export("labs"))) == (readings + 2, 1)
        site.restart()
        assert "is whole" in site.command("journal", "--verify")


def test_a_name_that_passes_to_another_analyzer_is_refused(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.sample(13.0)
        other = '[streams.reactor]\nserver = "plant"\nspectrum = "s=other"\ncalibrations = ["assay.patcal"]\n'
        site.edit("[streams.reactor]", f"{other}[streams.r2]")
        with pytest.raises(InputError, match="one stream at a time"):
            site.reload()


def test_a_new_stream_on_an_old_one_s_nodes_can_start_afresh(tmp_path):
    with Reactor(tmp_path, AUTOMATIC) as site:
        site.sample(13.0)
        site.edit("streams.reactor]", "streams.r1]\nstarts_afresh = true")
        site.reload()
        site.measure(2)
        assert site.trusted_value() == approx(10, abs=0.1)
