"""Drift correction on real cases, in process: `benchmarks/drift.py [SUITE]... [--method NAME]`.

A figure is the RMSE over every streamed reading, divided by that of the frozen calibration.
"""

import argparse

import numpy as np
import pandas as pd
from drift_cases import CONDITIONS, SUITES, Case

from pat_monitor import Calibration, Recipe, Samples, fit
from pat_monitor.chemometrics import drift


def calibrate(case: Case) -> tuple[Calibration, drift.Features]:
    """The calibration, and the features of the streamed readings, one an hour."""
    axis = np.arange(1000.0, 1000 + case.x.shape[1])
    samples = Samples(
        axis=axis, spectra=case.x[: case.train], targets=("y",), references=case.y[: case.train, None]
    )
    calibration = fit(samples, Recipe(components=case.components, scale=case.scale))
    stream = case.x[case.train :]
    return calibration, drift.Features.of(calibration.predict(stream), 0, 3600.0 * np.arange(len(stream)))


def replay(learner: drift.Learner, features: drift.Features, labs: dict[int, float], delay: int):
    """Each reading's corrected value and half-width, from the lab values reported before it."""
    values, widths = features.frozen.copy(), features.half_width.copy()
    starts = [row + delay + 1 for row in labs]
    for (row, value), start, stop in zip(labs.items(), starts, [*starts[1:], None], strict=True):
        learner = learner.learn(features[row : row + 1], value)
        shift, widths[start:stop] = learner.correction.apply(features[start:stop])
        values[start:stop] += shift
    return values, widths


def measure(case: Case, method: drift.Method) -> dict[tuple[str, str], float]:
    calibration, features = calibrate(case)
    truth, figures = case.y[case.train :], {}
    for condition in CONDITIONS:
        learner = drift.start(method, calibration, 0)
        values, widths = replay(learner, features, case.lab_values(condition), case.delay)
        figures[condition, "error"] = np.linalg.norm(values - truth) / np.linalg.norm(features.frozen - truth)
        figures[condition, "coverage"] = np.mean(np.abs(values - truth) <= widths)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES))
    parser.add_argument("--method", default="self-tuning")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        table = pd.DataFrame({case.name: measure(case, arguments.method) for case in SUITES[suite]()}).T
        table.loc["geometric mean"] = np.exp(np.log(table).mean(skipna=False))
        print(f"\n{suite}\n{table.round(3).to_string()}")
