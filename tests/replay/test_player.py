from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pat_monitor.acquisition.events import EARLIEST_US, LATEST_US, LabValue, Reading
from pat_monitor.replay.player import Player, reported
from pat_monitor.replay.script import STREAM, default_setup, one_stream
from pat_monitor.store.export import tabulate
from pat_monitor.store.store import Store
from tests.support.site import AXIS, MINUTE_US, START_US, spectrum, toy_calibration

MINUTES = 80
SETTINGS = st.sampled_from(
    [{}, {"method": "bias"}, {"method": "rls", "forgetting": 0.9}, {"lag_s": 120.0}, {"window_s": 400.0}]
)


def at(minute):
    return START_US + round(minute * MINUTE_US)


def readings(count=MINUTES):
    random = np.random.default_rng(3)
    return [Reading(STREAM, at(minute), spectrum(10.0, random), AXIS) for minute in range(count)]


def lab(sampled, reported, value, withdrawn=False):
    return LabValue(
        stream=STREAM, property="assay", sampled_us=at(sampled), reported_us=at(reported), value=value,
        withdrawn=withdrawn,
    )  # fmt: skip


def play(labs, settings=None, block=MINUTES, given=None, store=None):
    """Each reading's value, frozen value and half-width."""
    calibration, given = toy_calibration(), given or readings()
    setup = one_stream(default_setup(calibration, "assay"), STREAM, {"mode": "automatic", **(settings or {})})
    blocks = (given[start : start + block] for start in range(0, len(given), block))
    with Store(None) as scratch:
        player = Player(setup, store or scratch, blocks)
        rows = [row for rows in player.play(map(reported, labs)) for row in rows]
    results = tabulate(rows, {calibration.id: calibration}).results
    return np.hstack([results.value, results.frozen, results.half_width])


# Few sampling times, so that values are often corrected or withdrawn. Half are reported just at a reading.
LABS = st.lists(
    st.builds(
        lambda sampled, delay, value, withdrawn: lab(5 * sampled, 5 * sampled + delay / 2, value, withdrawn),
        st.integers(0, 14),
        st.integers(0, 60),
        st.floats(9, 12),
        st.sampled_from([False, False, False, True]),
    ),
    min_size=1,
    max_size=6,
)


@given(LABS, SETTINGS)
def test_no_value_is_used_before_it_was_reported(labs, settings):
    """Up to each report, the results are those of a replay that never hears of it, or of anything later."""
    whole = play(labs, settings)
    for report_us in {one.reported_us for one in labs}:
        known = [one for one in labs if one.reported_us < report_us]
        so_far = play(known, settings, given=[one for one in readings() if one.time_us <= report_us])
        np.testing.assert_allclose(whole[: len(so_far)], so_far, rtol=1e-10)


@given(LABS, SETTINGS, st.integers(1, 30))
def test_the_size_of_blocks_changes_nothing(labs, settings, block):
    np.testing.assert_allclose(play(labs, settings, block), play(labs, settings), rtol=1e-10)


def test_a_value_counts_from_the_first_reading_after_its_report():
    value, frozen, _ = play([lab(10, 30, 10.3)]).T
    assert (value[:31] == frozen[:31]).all()
    assert (value[31:] > frozen[31:]).all()


def test_a_value_that_is_reported_before_it_was_drawn_is_held_back():
    early = replace(lab(40, 40, 10.3), reported_us=at(5))
    np.testing.assert_array_equal(play([early]), play([]))


def test_a_large_export_is_learned_whole_before_the_next_reading():
    labs = [lab(minute, 70.5, 10.5 if minute < 40 else 10.0) for minute in range(55)]
    value, frozen, _ = play(labs, {"method": "bias", "forgetting": 0.5}).T
    assert abs(value[71] - frozen[71]) < 0.05


def test_only_the_readings_that_pairing_needs_are_kept():
    labs = [lab(minute, minute + 30, 10.2) for minute in range(0, 3000, 60)]
    with Store(None) as store:
        play(labs, block=100, given=readings(3000), store=store)
        assert len(store.readings.rows(STREAM, EARLIEST_US, LATEST_US)) < 100
        assert store.readings.spectra.value("SELECT sum(length(data)) FROM blocks") < 200 * AXIS.nbytes
        assert [
            pair.hold for pair in store.labs.pairs(STREAM, toy_calibration(), EARLIEST_US, LATEST_US)
        ] == [None] * 50
