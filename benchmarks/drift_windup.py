"""A million lab updates on one unchanging reading, and then a real step. An argument sets the count."""

import sys
from dataclasses import replace

import numpy as np

from pat_monitor import Recipe, Samples, fit
from pat_monitor.chemometrics import drift
from pat_monitor.chemometrics.drift.packing import unpack

NOISE, STEP, AFTER = 0.1, 1.0, 300


def arrays(values: dict) -> list[np.ndarray]:
    inner = [array for value in values.values() if isinstance(value, dict) for array in arrays(value)]
    return inner + [value for value in values.values() if isinstance(value, np.ndarray)]


if __name__ == "__main__":
    updates, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000, np.random.default_rng(0)
    amounts = rng.standard_normal((100 + AFTER, 3))
    x = amounts @ rng.standard_normal((3, 60)) + 0.02 * rng.standard_normal((len(amounts), 60))
    y = 2 * amounts[:, :1] + NOISE * rng.standard_normal((len(amounts), 1))
    samples = Samples(axis=np.arange(60.0), spectra=x[:100], targets=("y",), references=y[:100])
    calibration = fit(samples, Recipe(components=3))
    features = drift.Features.of(calibration.predict(x[100:]), 0, 3600.0 * np.arange(AFTER))
    for method in ("self-tuning", "bias", "slope-bias", "rls"):
        learner, steady = drift.start(method, calibration, 0), features[:1]
        for hour in range(-updates, 0):
            learner = learner.learn(replace(steady, time_s=np.array([3600.0 * hour])), y[100, 0])
        largest = np.max([np.abs(array).max() for array in arrays(unpack(learner.to_bytes())[2])])
        left = []
        for row in range(AFTER):
            reading = features[row : row + 1]
            left.append(learner.correction.apply(reading)[0][0] - STEP)
            learner = learner.learn(reading, y[100 + row, 0] + STEP)
        spans = {
            f"{a}-{b}": np.sqrt(np.mean(np.square(left[a:b]))) for a, b in ((5, 20), (20, 50), (200, 300))
        }
        print(
            f"{method}: largest number in the state {largest:.3g}; share of the step left at values",
            ", ".join(f"{span}: {share / STEP:.2f}" for span, share in spans.items()),
            flush=True,
        )
