"""The final correction depends only on the valid pairs, in sampling order."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pat_monitor.acquisition.events import LabValue, Reading
from pat_monitor.chemometrics import drift
from tests.support.site import AXIS, MINUTE_US, START_US, Rig, spectrum, toy_calibration

READINGS, SAMPLES = 140, 40  # more samples than lie between two checkpoints
_RANDOM = np.random.default_rng(3)
TRUTH = 10 + 2 * np.sin(np.arange(READINGS) / 9)
SPECTRA = np.array([spectrum(value, _RANDOM) for value in TRUTH])
TIMES_US = START_US + MINUTE_US * np.arange(1, READINGS + 1)
ROWS = 3 * np.arange(SAMPLES) + 2
RIGHT = TRUTH[ROWS] + np.linspace(0, 1, SAMPLES) + 0.1 * _RANDOM.standard_normal(SAMPLES)


def features(rows):
    return drift.Features.of(toy_calibration().predict(SPECTRA[rows]), 0, TIMES_US[rows] / 1e6)


@st.composite
def histories(draw):
    """What the lab says of each sample, ending in the right value or a withdrawal, and when each arrives."""
    random = draw(st.randoms(use_true_random=False))
    statements, valid = [], []
    for sample, row in enumerate(ROWS):
        said = [("value", RIGHT[sample] + random.choice([-3, 5]))] * random.choice([0, 0, 1])
        said += [("withdrawn", None)] * random.choice([0, 0, 0, 1])
        if random.random() < 0.85:
            said.append(("value", RIGHT[sample]))
            valid.append(sample)
        else:
            said.append(("withdrawn", None))
        for order, (kind, value) in enumerate(said):
            one = LabValue(
                stream="reactor",
                property="assay",
                sampled_us=int(TIMES_US[row]),
                reported_us=int(TIMES_US[row]) + order + 1,
                value=value,
                withdrawn=kind == "withdrawn",
            )
            statements += [(random.randrange(READINGS), one) for _ in range(random.choice([1, 1, 2]))]
    random.shuffle(statements)
    restarts = draw(st.sets(st.integers(0, READINGS - 1), max_size=3))
    return statements, valid, restarts


@pytest.mark.parametrize(("method", "forgetting"), [("self-tuning", None), ("rls", 0.95)])
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(history=histories())
def test_order_duplicates_withdrawals_and_restarts_change_nothing(
    tmp_path_factory, method, forgetting, history
):
    statements, valid, restarts = history
    more = f", forgetting = {forgetting}" if forgetting else ""
    lab = f'lab = {{ mode = "automatic", method = "{method}"{more} }}'
    with Rig(tmp_path_factory.mktemp("site"), lab, on_disk=False) as rig:
        for row, time_us in enumerate(TIMES_US.tolist()):
            rig.wait(60)
            arrived = [value for at, value in statements if at == row]
            rig.deliver(readings=[Reading("reactor", time_us, SPECTRA[row], AXIS)], lab_values=arrived)
            if row in restarts:
                rig.restart()
        found = rig.track.revision.correction.apply(features(slice(-5, None)))

    learner = drift.start(method, toy_calibration(), 0, forgetting)
    for sample in valid:
        learner = learner.learn(features(slice(ROWS[sample], ROWS[sample] + 1)), RIGHT[sample])
    np.testing.assert_allclose(found, learner.correction.apply(features(slice(-5, None))), rtol=1e-7)


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(size=st.integers(2, READINGS))
def test_results_do_not_depend_on_how_readings_are_grouped(tmp_path_factory, size):
    def results(size):
        readings = [
            Reading("reactor", t, one, AXIS) for t, one in zip(TIMES_US.tolist(), SPECTRA, strict=True)
        ]
        values = [
            LabValue(stream="reactor", property="assay", sampled_us=t, reported_us=t + 4 * MINUTE_US, value=y)
            for t, y in zip(TIMES_US[ROWS].tolist(), RIGHT, strict=True)
        ]
        with Rig(tmp_path_factory.mktemp("site"), 'lab.mode = "automatic"', on_disk=False) as rig:
            for start in range(0, READINGS, size):
                block = readings[start : start + size]
                due = [v for v in values if block[0].time_us <= v.reported_us <= block[-1].time_us]
                rig.deliver(readings=block, lab_values=due)
            results = rig.results()
            return np.hstack([results.value, results.frozen, results.half_width, results.revision])

    np.testing.assert_allclose(results(size), results(1), rtol=1e-9)
