import numpy as np
import pytest
from pat_simulators.recording import RecordedTable
from pat_simulators.records import HOUR_US, SECOND_US, LabResult
from pat_simulators.scenario import Fouling, Scenario, ScenarioError, load_scenario
from pat_simulators.simulation import NEW_YEAR_US, Simulation

from tests.support.simulation import played

AXIS = np.linspace(4000, 400, 361)  # falling, as wavenumbers do
OPTICAL = ["fouling", "lamp_change", "wavelength_shift", "contaminant", "bubbles"]


def having(kind, duration_h=6, **event):
    events = [{"kind": kind, "start_h": 2, "duration_h": 1.5} | event]
    return Scenario.model_validate({"duration_h": duration_h, "events": events})


def recording(unit=1.0, **more):
    heights = np.random.default_rng(0).uniform(1, 2, (50, 1))
    spectra = unit * heights * np.exp(-(((AXIS - 2000) / 400) ** 2))
    return RecordedTable(times_us=np.arange(50) * 10 * SECOND_US, axis=AXIS, spectra=spectra, **more)


DURING = np.isin(np.arange(2160), np.arange(720, 1260))  # it spans two blocks


@pytest.mark.parametrize("kind", [*OPTICAL, "frozen", "cleaning"])
def test_a_fault_changes_spectra_only_while_it_lasts_and_never_the_truth(kind):
    healthy, _ = played(Scenario(duration_h=6))
    faulty, _ = played(having(kind))
    changed = (faulty.spectra != healthy.spectra).any(axis=1)
    assert not changed[~DURING].any()
    assert changed[DURING].mean() > 0.85
    np.testing.assert_array_equal(faulty.truth, healthy.truth)


def test_a_frozen_analyzer_repeats_its_last_spectrum_under_new_times():
    run, _ = played(having("frozen"))
    assert (run.spectra[DURING] == run.spectra[719]).all()
    assert (np.diff(run.times_us) == 10 * SECOND_US).all()


def test_a_silent_analyzer_leaves_a_hole_while_the_lab_goes_on():
    run, results = played(having("silent", duration_h=12))
    assert np.diff(run.times_us).max() == 1.5 * HOUR_US + 10 * SECOND_US
    assert len(results) == 11


def test_status_gate_and_grade_follow_their_events():
    assert (played(having("bad_quality"))[0].good == ~DURING).all()
    assert (played(having("cleaning"))[0].gate == ~DURING).all()
    assert (
        played(having("grade_change", grade="Premium"))[0].batch == np.where(DURING, "Premium", "A")
    ).all()


def test_no_sample_is_drawn_during_cleaning():
    _, results = played(having("cleaning"))
    assert [(one.sampled_us - NEW_YEAR_US) / HOUR_US for one in results] == [1, 4, 5]


def test_wrong_labs_are_marked_and_off_by_their_size():
    _, right = played(load_scenario("healthy", duration_h=500, period_s=600))
    _, given = played(load_scenario("wrong_labs", duration_h=500, period_s=600))
    off = np.array([a.values["product"] / b.values["product"] - 1 for a, b in zip(given, right, strict=True)])
    wrong = np.array([one.wrong for one in given])
    np.testing.assert_allclose(np.abs(off), 0.15 * wrong, atol=1e-12)
    assert 0.06 < wrong.mean() < 0.14


def test_late_labs_are_overtaken_and_missing_ones_never_come():
    def hours(scenario):
        return [(one.sampled_us - NEW_YEAR_US) / HOUR_US for one in played(scenario)[1]]

    assert hours(having("late_labs", delay_h=5)) == [1, 4, 5, 2, 3]
    assert hours(having("missing_labs")) == [1, 4, 5]


@pytest.mark.parametrize("kind", OPTICAL)
def test_faults_on_a_users_spectra_do_not_depend_on_units(kind):
    plain, _ = played(having(kind), recording())
    tiny, _ = played(having(kind), recording(unit=1e-6))
    np.testing.assert_allclose(tiny.spectra * 1e6, plain.spectra, atol=1e-9)
    assert not np.allclose(plain.spectra, played(Scenario(duration_h=6), recording())[0].spectra)


def test_a_band_and_a_shift_land_where_they_are_asked():
    healthy = played(Scenario(duration_h=6), recording())[0].spectra[800]
    spoiled = played(having("contaminant", band_at=1700), recording())[0].spectra[800]
    assert AXIS[(spoiled - healthy).argmax()] == 1700
    shifted = played(having("wavelength_shift", channels=3), recording())[0].spectra[800]
    np.testing.assert_allclose(shifted[3:], healthy[:-3])


def test_a_recording_repeats_with_its_lab_results():
    result = LabResult(sampled_us=100 * SECOND_US, reported_us=700 * SECOND_US, values={"assay": 5.0})
    source = recording(lab_results=[result])
    run, results = played(Scenario(duration_h=1000 / 3600), source)
    np.testing.assert_array_equal(run.spectra, np.tile(source.spectra, (2, 1)))
    times = [(one.sampled_us - NEW_YEAR_US, one.reported_us - NEW_YEAR_US) for one in results]
    assert times == [(100e6, 700e6), (600e6, 1200e6)]


def test_what_a_table_cannot_do_is_refused_all_at_once():
    events = [{"kind": "upset", "start_h": 1}, {"kind": "contaminant", "start_h": 1, "band_at": 5000}]
    with pytest.raises(ScenarioError) as refusal:
        Simulation(Scenario.model_validate({"events": events, "batches": {}}), recording())
    assert len(refusal.value.problems) == 3
    assert "between 400 and 4000" in str(refusal.value)


def test_an_event_can_come_again_and_grows_afresh_each_time():
    fouling = Fouling(kind="fouling", start_h=4, duration_h=3, ramp_h=2, every_h=4)
    assert fouling.strength(np.arange(12.0)).tolist() == [0, 0, 0, 0, 0, 0.5, 1, 0, 0, 0.5, 1, 0]
