"""Drift correction on the simulator's scenarios, where the true values are known.

Prints the median over seeds of each method's RMSE against the truth, in % w/w. The lab's own error is 0.08.
"""

import numpy as np
import pandas as pd
from pat_simulators.plant import calibration_samples
from pat_simulators.records import Block, join
from pat_simulators.scenario import load_scenario
from pat_simulators.simulation import Simulation

from pat_monitor import Recipe, Samples, fit
from pat_monitor.chemometrics import drift

SCENARIOS = [
    "healthy",
    "wrong_labs",
    "fouling",
    "lamp_change",
    "wavelength_shift",
    "contaminant",
    "upset",
    "grade_change",
]
METHODS = ("self-tuning", "bias", "slope-bias", "rls")


def errors(name: str, seed: int, hours: float = 120) -> dict[str, float]:
    scenario = load_scenario(name, seed=seed, duration_h=hours, period_s=300)
    made = calibration_samples(scenario)
    samples = Samples(axis=made.axis, spectra=made.spectra, targets=("y",), references=made.reference[:, :1])
    calibration = fit(samples, Recipe(preprocess=("snv", "savgol:11:2:1")))
    events = list(Simulation(scenario).events())
    run = join(event for event in events if isinstance(event, Block))
    labs = [event for event in events if not isinstance(event, Block)]
    features = drift.Features.of(calibration.predict(run.spectra), 0, run.times_us / 1e6)
    predictions = {"frozen": features.frozen}
    for method in METHODS:
        learner, values = drift.start(method, calibration, 0), features.frozen.copy()
        for lab in labs:
            row = int(np.abs(run.times_us - lab.sampled_us).argmin())
            learner = learner.learn(features[row : row + 1], lab.values[made.properties[0]])
            later = slice(int(np.searchsorted(run.times_us, lab.reported_us)), None)
            values[later] = features.frozen[later] + learner.correction.apply(features[later])[0]
        predictions[method] = values
    return {key: np.sqrt(np.mean((values - run.truth[:, 0]) ** 2)) for key, values in predictions.items()}


if __name__ == "__main__":
    medians = {name: pd.DataFrame(errors(name, seed) for seed in range(5)).median() for name in SCENARIOS}
    print(pd.DataFrame(medians).T.round(3).to_string())
