"""Scoring, checks and alarms, against docs/alarms.md, docs/trust.md and docs/write-back.md."""

from math import isnan, nan

import numpy as np
import pytest
from pytest import approx

from pat_monitor import InputError, Status
from pat_monitor.chemometrics.status import status_text
from pat_monitor.monitoring.alarm_kinds import Health
from pat_monitor.monitoring.correcting import InForce
from tests.support.by_hand import BareMonitor, at, calibration

MARGINAL, CLEAR = 2.2, 3.0  # residues: Q is 1.21 and 2.25 times its alarm limit


class Offset:
    """A correction that adds one number to every reading."""

    def __init__(self, shift):
        self.shift = shift

    def apply(self, features):
        return np.full(len(features.frozen), self.shift), np.full(len(features.frozen), 0.3)


@pytest.fixture
def site():
    site = BareMonitor().add()
    site.read(12)
    return site


def test_a_reading_gives_a_prediction_its_interval_and_its_diagnostics(site):
    results = site.read(1, 13.0, 0.5)
    assert (results.diagnostics["q"][0], results.diagnostics["t2"][0]) == approx((0.25, 2.25))
    assert isnan(results.diagnostics["neighbour"][0])
    published = site.published()
    shown = published.prediction
    assert (shown.value, shown.low, shown.high, shown.frozen) == approx((13, 12.8, 13.2, 13))
    assert (published.trusted, published.quality, shown.time_us) == (True, "good", at(13))


@pytest.mark.parametrize(
    ("tags", "status", "reasons"),
    [
        ((10.0, 1.5), "residual_warning", set()),
        ((10.0, CLEAR), "high_residual", {"high_residual"}),
        ((15.5, 0.0), "out_of_range", {"out_of_range"}),
        ((19.0, 0.0), "high_leverage+out_of_range", {"high_leverage", "out_of_range"}),
        ((nan, 0.0), "missing_tag", {"no_value"}),
    ],
)
def test_one_odd_reading_is_flagged_and_the_control_system_keeps_the_last(site, tags, status, reasons):
    assert set(status_text(int(site.read(1, *tags).status[0])).split("+")) == set(status.split("+"))
    published = site.published()
    assert (set(published.reasons), site.alarms()) == (reasons, set())
    assert (published.for_control.value, published.quality) == (approx(10), "good")


def test_streams_scored_at_once_keep_their_own_calibrations_corrections_and_faults():
    site = BareMonitor().add("a").add("b", calibration(1.0)).add("c").add("d")
    site.monitor.streams["c"].active[0].enforce((InForce(correction=Offset(0.25), revision=1),))
    levels = {"a": 7.0, "b": 8.0, "c": 11.0, "d": nan}
    site.monitor.take([site.reading(level, stream=name) for name, level in levels.items()], site.now)
    values = [stream.active[0].latest.value(0) for stream in site.monitor.streams.values()]
    assert values == approx([7, 9, 11.25, nan], nan_ok=True)


@pytest.mark.parametrize(
    ("settings", "value", "reasons"),
    [
        ({}, 12, ()),
        ({"cap": 0.5}, 10.5, ("correction_capped",)),
        ({"high": 11.0}, 12, ("out_of_range",)),
        ({"unconfirmed": True}, 12, ("correction_unconfirmed",)),
    ],
)
def test_a_correction_is_added_within_its_cap(site, settings, value, reasons):
    site.stream.active[0].enforce((InForce(correction=Offset(2.0), revision=3, **settings),))
    site.read()
    shown = site.published().prediction
    assert (shown.value, shown.high, shown.frozen, shown.revision) == approx((value, value + 0.3, 10, 3))
    assert site.published().reasons == reasons


@pytest.mark.parametrize(("shift", "reasons"), [(0.25, ()), (0.35, ("correction_changed",))])
def test_a_large_change_of_the_correction_ends_trust_until_the_next_reading(site, shift, reasons):
    site.stream.active[0].enforce((InForce(correction=Offset(shift), revision=1),))
    assert site.published().reasons == reasons
    site.read()
    assert site.published().trusted


def test_a_shadow_calibration_raises_no_alarm():
    site = BareMonitor().add(shadow=calibration(20.0))
    site.read(12)
    assert site.stream.find("shadow").latest.value(0) == approx(30)
    assert site.published().trusted and not site.alarms()


@pytest.mark.parametrize(("residue", "readings"), [(CLEAR, 5), (MARGINAL, 10)])
def test_an_alarm_takes_five_clear_readings_to_come_and_ten_to_go(site, residue, readings):
    site.read(readings - 1, 11.0, residue)
    assert not site.alarms() and site.published().for_control.value == approx(10)
    site.read(1, 11.0, residue)
    assert (site.published().for_control.value, site.published().quality) == (approx(11), "uncertain")
    site.read(9)
    assert (site.alarms(), site.stream.health(site.now)) == ({"residual"}, Health.OUT_OF_SPECIFICATION)
    site.read()
    assert not site.alarms() and site.published().trusted


def test_the_slow_warning_comes_when_its_average_passes_a_half(site):
    site.read(82, 10.0, 1.5)  # each weighs 60 / 7200, and 1 - (119 / 120) ** n passes 0.5 at n = 83
    assert not site.alarms()
    site.read(1, 10.0, 1.5)
    assert site.alarms() == {"residual_warning"} and site.published().trusted


def test_a_specification_alarm_clears_half_an_error_inside_its_limit():
    site = BareMonitor().add(properties={"assay": {"high": 12.0}})
    site.read(5, 12.1)
    site.read(10, 11.96)
    assert site.alarms() == {"spec_high"} and site.published().trusted
    site.read(10, 11.94)
    assert not site.alarms()


def test_three_periods_of_silence_end_the_value(site):
    site.wait(2.9)
    assert site.published().trusted
    site.wait(0.2)
    published = site.published()
    assert (published.prediction, published.for_control, published.quality) == (None, None, "bad")
    assert (site.alarms(), site.stream.health(site.now)) == ({"no_data"}, Health.FAILURE)


def test_a_backfilled_reading_is_scored_and_is_never_the_present(site):
    assert site.read(1, 12.0, status=Status.BACKFILLED).value[0, 0] == approx(12)
    assert site.published().prediction.value == approx(10)


def test_a_cause_suppresses_its_consequence(site):
    site.read(5, 21.0, CLEAR)
    assert site.alarms() == {"residual"} and site.monitor.board.is_active("reactor", "leverage", "live")
    site.read(10, 21.0)
    assert site.alarms() == {"leverage"}


def test_a_shelf_restores_no_trust_and_runs_out(site):
    site.read(5, 10.0, CLEAR)
    with pytest.raises(InputError, match="30 days"):
        site.monitor.board.shelve(
            "reactor", "residual", "live", 31 * 86_400, "ada", "known", site.now.wall_us
        )
    site.monitor.board.shelve("reactor", "residual", "live", 150, "ada", "known", site.now.wall_us)
    site.read(2)
    assert (site.alarms(), site.published().reasons) == (set(), ("residual",))
    site.read()
    assert site.alarms() == {"residual"}


def test_an_alarm_is_listed_until_it_has_cleared_and_is_acknowledged(site):
    site.read(5, 10.0, CLEAR)
    site.read(10)
    assert [(one.kind, one.active) for one in site.monitor.board.listed()] == [("residual", False)]
    site.monitor.board.acknowledge("reactor", "residual", "live", "ada", "", site.now.wall_us)
    assert not site.monitor.board.listed()
