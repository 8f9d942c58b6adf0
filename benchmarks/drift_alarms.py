"""How often the validation alarms start on healthy hourly lab values, and how soon after a fault.

`benchmarks/drift_alarms.py [YEARS]` simulates that long for each row.
"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

from pat_monitor import Recipe, Samples, fit
from pat_monitor.chemometrics import drift
from pat_monitor.chemometrics.drift.validation import WINDOW, Validation, recalibration_advised, validate

HOURS = 8760


def healthy(rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
    """Lab differences, in units of the calibration's error."""
    normal = rng.standard_normal(count)
    wrong = (rng.random(count) < 0.05) * rng.choice([-1, 1], count) * rng.uniform(5, 30, count)
    return {
        "normal errors": normal,
        "heavy tails (t, 4 dof)": rng.standard_t(4, count) / 2**0.5,
        "autocorrelation 0.3": lfilter([0.91**0.5], [1, -0.3], normal),
        "bias of 0.25 errors": normal + 0.25,
        "5% wrong labs": normal + wrong,
    }


def validations(errors: np.ndarray, widths: np.ndarray, error: float = 1.0) -> Iterator[Validation]:
    for stop in range(1, len(errors) + 1):
        last = slice(max(stop - WINDOW, 0), stop)
        yield validate(errors[last], 0 * errors[last], widths[last], error, 100)


def corrected(errors: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """What is left of each difference after the default correction, and the half-width that it was given."""
    tags = rng.standard_normal((200 + len(errors), 3))
    references = 5 * tags[:200, :1] + rng.standard_normal((200, 1))
    samples = Samples(tags=("a", "b", "c"), tag_values=tags[:200], targets=("y",), references=references)
    calibration = fit(samples, Recipe(components=2))
    scores = calibration.predict(tags=dict(zip("abc", tags[200:].T, strict=True)))
    features = drift.Features.of(scores, 0, 3600.0 * np.arange(len(errors)))
    learner, left, widths = drift.start("self-tuning", calibration, 0), errors.copy(), 0 * errors
    for row, error in enumerate(errors):
        reading = features[row : row + 1]
        (shift,), (widths[row],) = learner.correction.apply(reading)
        left[row] += shift
        learner = learner.learn(reading, reading.frozen[0] - error)
    return left, widths


def starts(active: list[bool]) -> int:
    return int((np.diff(np.r_[0, active]) > 0).sum())


def pairs_until_alarm(bias: float, scatter: float, rng: np.random.Generator) -> int:
    errors = np.r_[rng.standard_normal(WINDOW), bias + scatter * rng.standard_normal(500)]
    results = enumerate(validations(errors, np.full(len(errors), 1.98)), 1 - WINDOW)
    return next((pairs for pairs, result in results if pairs > 0 and result.disagrees), 500)


if __name__ == "__main__":
    years, rng = float(sys.argv[1]) if len(sys.argv) > 1 else 10, np.random.default_rng(0)
    print(f"{'starts a year':40}{'disagrees':>10}{'recalibrate':>13}{'chart rules':>13}{'coverage':>10}")
    for name, errors in healthy(rng, round(years * HOURS)).items():
        kinds = {"frozen": (errors, np.full(len(errors), 1.98)), "corrected": corrected(errors, rng)}
        for kind, (left, widths) in kinds.items():
            flags = [
                (result.disagrees, recalibration_advised(result, result), bool(result.chart.signals))
                for result in validations(left, widths)
            ]
            rates = [starts(column) / years for column in zip(*flags, strict=True)]
            covered = np.mean(np.abs(left) <= widths)
            print(f"{name + ', ' + kind:40}{rates[0]:10.2f}{rates[1]:13.2f}{rates[2]:13.0f}{covered:10.3f}")
    print("\nmedian pairs until an uncorrected fault disagrees")
    for bias, scatter in ((1, 1), (1.5, 1), (2, 1), (4, 1), (0, 3), (0, 5)):
        pairs = np.median([pairs_until_alarm(bias, scatter, rng) for _ in range(51)])
        print(f"bias {bias:g}, scatter {scatter:g}: {pairs:g}")
