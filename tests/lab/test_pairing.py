"""Which readings a sample is paired with, and when, against docs/lab-values.md."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from pat_monitor import Status
from pat_monitor.acquisition.events import Reading
from pat_monitor.config.streams import Lab, Stream
from pat_monitor.lab.desk import Desk, LabState
from pat_monitor.lab.holds import Reason
from pat_monitor.lab.pairing import Surroundings, pair_sample
from pat_monitor.monitoring.measurements import Layout, Measurement
from pat_monitor.monitoring.results import Results
from tests.support.by_hand import TAGS, at, calibration

MINUTES = np.arange(41)
CALIBRATION = calibration()


def match(minute, *, minutes=MINUTES, slope=0.001, residues=0.5, flags=0, batches=None, **options):
    """The assay is 10 + slope * minute."""
    repeat, gated = options.pop("times_repeat", False), options.pop("gated", False)
    tags = np.column_stack(np.broadcast_arrays(10 + slope * minutes, residues))
    scores = CALIBRATION.bind(axis=None, points=None, tags=TAGS, resample=False).score(None, tags)
    results = Results.uncorrected(np.array([at(one) for one in minutes]), flags + 0 * minutes, scores)
    around = Surroundings(
        time_us=results.time_us,
        status=results.status,
        batches=batches or [None] * len(minutes),
        results={"id": results},
        times_repeat=repeat,
    )
    lab = Lab(mode="automatic", **options)
    return pair_sample(at(minute), around, {"id": CALIBRATION}, lab, gated=gated).matches["id"]


def only(minute, flag):
    return np.where(minute == MINUTES, int(flag), 0)


@pytest.mark.parametrize(
    ("minute", "options", "paired"),
    [
        (20.4, {}, [20]),
        (20.6, {}, [21]),
        (20, {"lag_s": 180}, [17]),
        (20, {"lag_s": -180}, [23]),
        (20, {"window_s": 240}, [18, 19, 20, 21, 22]),
        (20, {"window_s": 240, "residues": np.where(MINUTES == 19, 3, 0.5)}, [18, 20, 21, 22]),
        (20, {"window_s": 240, "batches": ["A"] * 22 + ["B"] * 19}, [18, 19, 20, 21]),
        (20, {"window_s": 240, "flags": only(19, Status.SUSPENDED)}, [20, 21, 22]),
        (20, {"residues": np.where(MINUTES >= 20, 3, 0.5)}, [20]),  # a lasting shift
        (20, {"minutes": np.r_[0:18, 24:41], "tolerance_s": 200}, [17]),
    ],
)
def test_which_readings_a_sample_gets(minute, options, paired):
    found = match(minute, **options)
    assert (found.pair.hold, list(found.times_us)) == (None, [at(one) for one in paired])
    assert found.pair.published.frozen[0, 0] == approx(10 + 0.001 * np.mean(paired), abs=1e-9)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"minutes": np.r_[0:18, 24:41]}, Reason.FAR),
        ({"flags": only(20, Status.BAD_QUALITY)}, Reason.UNUSABLE),
        ({"flags": only(20, Status.STUCK_TAG)}, Reason.STUCK_TAG),
        ({"flags": only(20, Status.DELAYED)}, Reason.DELAYED),
        ({"flags": only(21, Status.SUSPENDED)}, Reason.CHANGEOVER),
        ({"batches": ["A"] * 21 + ["B"] * 20}, Reason.CHANGEOVER),
        ({"flags": only(24, Status.CLOCK_DIFFERS)}, Reason.CLOCK_DIFFERS),
        ({"flags": only(20, Status.CLOCK_INEXACT), "slope": 0.05}, Reason.CLOCK_INEXACT),
        ({"times_repeat": True}, Reason.CLOCK_STEPPED),
        ({"residues": np.where(MINUTES == 20, 3, 0.5)}, Reason.OUTLIER),
    ],
)
def test_why_a_pair_is_held_back(options, reason):
    pair = match(20.2, **options).pair
    assert (pair.hold.reason, pair.published) == (reason, None)


@pytest.mark.parametrize(("slope", "moving"), [(0.019, False), (0.021, True), (-0.021, True)])
def test_a_trend_of_one_error_in_five_minutes_is_flagged(slope, moving):
    pair = match(20, slope=slope).pair
    assert (pair.moving, pair.hold) == ((moving,), None)


def test_a_pair_gets_the_mean_of_the_measurements_that_are_still_stored():
    layout = Layout("<f8", 0, None, TAGS)
    stored = [Measurement(layout, struct.pack("<2d", *tags)) for tags in ((9, 0), (12, 1))]
    assert struct.unpack("<2d", match(20).completed([*stored, None]).measurement.data) == (10.5, 0.5)
    assert match(20).completed([None]).hold.reason == Reason.NOT_STORED


def reading(minute, batch=None):
    return Reading("reactor", at(minute), None, None, batch=batch)


@pytest.mark.parametrize(("options", "due"), [({}, 20), ({"window_s": 240}, 22), ({"lag_s": -180}, 23)])
def test_a_sample_waits_for_the_last_reading_that_it_needs(options, due):
    now, agenda = Desk().to_pair([at(5), at(20)], at(15), Lab(mode="automatic", **options))
    desk = Desk(state=LabState(agenda=agenda))
    assert now == [at(5)]
    assert [desk.due_after(reading(minute)) for minute in (due - 1, due)] == [False, True]


def test_a_sample_is_paired_again_when_its_neighbours_have_come_or_a_late_reading_has():
    lab, desk = Lab(mode="automatic"), Desk()
    desk.state = LabState(agenda=desk.to_pair([at(5)], at(5), lab)[1].paired(at(5), 0, 2))
    assert not desk.due_after(reading(6)) and not desk.to_pair([at(5)], at(6), lab)[0]
    assert replace(desk, late_us={at(4)}).to_pair([at(5)], at(6), lab)[0] == [at(5)]
    assert desk.due_after(reading(7)) and desk.to_pair([at(5)], at(7), lab)[0] == [at(5)]


def test_a_long_export_is_paired_in_steps_from_its_oldest_sample():
    drawn_us = [at(minute) for minute in range(1000)]
    now, agenda = Desk().to_pair(drawn_us, at(2000), Lab(mode="automatic"))
    assert 0 < len(now) < 100 and now == drawn_us[: len(now)] and LabState(agenda=agenda).behind


@pytest.mark.parametrize("on_change", ["keep", "reset"])
def test_a_new_batch_resets_if_asked_but_the_first_and_an_unknown_one_never_do(on_change):
    settings, desk = Stream.model_validate({"batch": {"node": "s=batch", "on_change": on_change}}), Desk()
    desk.enter_batch(reading(0, "A"), settings)
    assert not desk.new_batch.reset_for
    assert [desk.changes_batch(reading(1, batch)) for batch in ("A", None, "B")] == [False, False, True]
    desk.enter_batch(reading(1, "B"), settings)
    assert bool(desk.new_batch.reset_for) == (on_change == "reset")
