"""A thinned trend hides nothing that was read."""

import numpy as np
import pytest

from pat_monitor.acquisition.events import Gap
from pat_monitor.chemometrics.status import Status
from pat_monitor.files.times import time_text
from tests.support.site import MINUTE_US, START_US

COUNT = 5000


def minute(number):
    return START_US + number * MINUTE_US


@pytest.fixture
def site(serve):
    """One each of a peak, a dip, an outlier, a Bad reading, a lost reading and a silence."""
    site = serve()
    odd = {
        777: {"assay": 14.0},
        778: {"assay": 6.0},
        779: {"contaminant": 0.3},
        780: {"status": Status.BAD_QUALITY},
    }
    numbers = [n for n in range(1, COUNT + 1) if n != 2000 and not 3000 < n < 3010]
    site.rig.time_us = minute(COUNT)
    lost = Gap(stream="reactor", after_us=minute(1999), before_us=minute(2001), missing=1, reason="overflow")
    readings = [site.rig.reading(time_us=minute(n), **odd.get(n, {})) for n in numbers]
    site.rig.deliver(readings=readings, gaps=[lost])
    return site


def test_one_reading_in_thousands_survives_thinning(site):
    trend = site.get("trend", span_s=COUNT * 60, slots=20)
    at = {time_us: place for place, time_us in enumerate(trend["time_us"])}
    assert trend["complete"] and len(at) < 150 and list(at) == sorted(at)
    assert [trend["value"][at[minute(n)]] for n in (777, 778)] == pytest.approx([14, 6], abs=0.1)
    assert trend["q"][at[minute(779)]] > trend["q_limit"][0] and trend["outlier"][at[minute(779)]]
    assert (trend["value"][at[minute(780)]], trend["status"][at[minute(780)]]) == (None, "bad_quality")
    assert {minute(n) for n in (1, 3000, 3010, COUNT)} <= at.keys()
    assert [tuple(gap.values()) for gap in trend["gaps"]] == [
        (minute(1999), minute(2001), "overflow"),
        (minute(3000), minute(3010), "no readings"),
    ]


@pytest.mark.parametrize("most_read", [100_000, 1000])
def test_every_point_is_a_stored_reading(site, monkeypatch, most_read):
    monkeypatch.setattr("pat_monitor.store.trends.MOST_READ", most_read)
    trend, stored = (
        site.get("trend", span_s=1e8 if most_read == 1000 else COUNT * 60, slots=50),
        site.rig.results(),
    )
    rows = np.searchsorted(stored.time_us, trend["time_us"])
    assert trend["complete"] == (most_read > COUNT) and len(rows) >= 100
    assert stored.time_us[rows].tolist() == trend["time_us"]
    assert (rows[0], rows[-1]) == (0, len(stored.time_us) - 1)
    np.testing.assert_array_equal(np.array(trend["value"], float), stored.value[rows, 0])
    np.testing.assert_array_equal(np.array(trend["t2"], float), stored.diagnostics["t2"][rows])
    assert "overflow" in [gap["reason"] for gap in trend["gaps"]]


def test_a_short_span_is_given_whole_and_an_empty_one_is_empty(site):
    span = {"from": time_text(minute(100)), "to": time_text(minute(300))}
    assert site.get("trend", **span)["time_us"] == [minute(n) for n in range(100, 301)]
    assert site.get("trend", to=time_text(START_US))["time_us"] == []


def test_results_that_are_not_yet_settled_and_those_of_no_calibration_are_in_the_trend(serve, monkeypatch):
    site = serve('batch = { node = "ns=2;i=1", calibrations.B = ["other.patcal"] }')
    site.rig.read(2, batch="A")
    monkeypatch.setattr("pat_monitor.store.readings._FEW_STREAMS", 0)
    site.rig.read(batch=None)
    site.rig.read(batch="B")
    assert site.rig.store.readings.results.value("SELECT count(*) FROM recent") == 2
    trend = site.get("trend", property="assay")
    assert trend["time_us"] == [minute(n) for n in (1, 2, 3, 4)]
    assert trend["value"] == pytest.approx([10, 10, None, 10], abs=0.1)
    assert site.get("reading", time=time_text(minute(3)))["status"] == "no_calibration"


def test_a_trend_follows_what_was_published_across_calibrations(serve):
    site = serve('shadow_calibrations = ["other.patcal"]')
    site.rig.edit('["assay.patcal"]', '["assay.patcal", "water.patcal"]')
    site.rig.read(3)
    site.post("promote", calibration="other", why="it is better")
    site.rig.read(3)
    site.rig.edit('["assay.patcal", "water.patcal"]', '["other.patcal"]')
    site.rig.read(3)
    stored = site.rig.results().value[:, 0]
    published = site.get("trend", property="assay")["value"]
    assert published == stored[~np.isnan(stored)].tolist() and len(published) == 9
    candidate = site.get("trend", calibration="other")["value"]
    assert candidate[3:] == published[3:] and candidate[0] != published[0]
