"""CPU time of one lab update on 1,024-point spectra, beside process-improve's AdaptivePLS.update.

Like the peer, ours scores the spectrum, learns, and builds the model that predicts from then on. The peer
stores nothing, so turning our correction into bytes is timed apart.
"""

import time
from collections.abc import Callable

import numpy as np
from process_improve.multivariate import AdaptivePLS
from threadpoolctl import threadpool_limits

from pat_monitor import Recipe, Samples, fit
from pat_monitor.chemometrics import drift

POINTS, COMPONENTS, TRAIN, UPDATES, REPEATS = 1024, 8, 300, 40, 7


def median_us(jobs: dict[str, Callable[[int], object]]) -> dict[str, float]:
    """The jobs take turns, so that all meet the same load."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for repeat in range(REPEATS):
        for name, job in jobs.items():
            began = time.process_time()
            for row in range(UPDATES):
                job(TRAIN + repeat * UPDATES + row)
            times[name].append((time.process_time() - began) / UPDATES * 1e6)
    return {name: float(np.median(values)) for name, values in times.items()}


def main() -> None:
    rng = np.random.default_rng(0)
    amounts = rng.standard_normal((TRAIN + REPEATS * UPDATES, COMPONENTS))
    x = amounts @ rng.standard_normal((COMPONENTS, POINTS)) + 0.05 * rng.standard_normal(
        (len(amounts), POINTS)
    )
    y = amounts[:, :1] + 0.1 * rng.standard_normal((len(amounts), 1))
    samples = Samples(axis=np.arange(float(POINTS)), spectra=x[:TRAIN], targets=("y",), references=y[:TRAIN])
    calibration = fit(samples, Recipe(components=COMPONENTS))
    # By default the peer skips a sample that is past its limits, which would not be an update.
    peer = AdaptivePLS(COMPONENTS, update_when_out_of_control=True).fit(x[:TRAIN], y[:TRAIN])
    learners = {method: drift.start(method, calibration, 0) for method in ("self-tuning", "rls")}

    def update(method: str, row: int) -> drift.Correction:
        features = drift.Features.of(calibration.predict(x[row]), 0, np.array([3600.0 * row]))
        learners[method] = learners[method].learn(features, y[row, 0])
        return learners[method].correction

    times = median_us(
        {"AdaptivePLS.update": lambda row: peer.update(x[row], y[row])}
        | {method: lambda row, method=method: update(method, row) for method in learners}
    )
    for name, us in times.items():
        print(f"{name:20}{us:8.0f} us {times['AdaptivePLS.update'] / us:6.1f} times as fast")
    for method, learner in learners.items():
        features = drift.Features.of(calibration.predict(x[:1000]), 0, np.zeros(len(x)))
        blocks = {"1 reading": features[:1], "100 readings": features[:100]}
        storing = median_us({"": lambda _, f=learner.correction.to_bytes: f()})[""]
        apply = learner.correction.apply
        applying = median_us(
            {name: lambda _, f=apply, block=block: f(block) for name, block in blocks.items()}
        )
        print(
            f"{method}: correction {len(learner.correction.to_bytes())} bytes in {storing:.0f} us,",
            f"checkpoint {len(learner.to_bytes())} bytes; applying to",
            ", ".join(f"{name} {us:.0f} us" for name, us in applying.items()),
        )
        each = [drift.correction_from_bytes(learner.correction.to_bytes()) for _ in range(100)]
        together = median_us({"": lambda _, c=each, block=features[:100]: drift.apply_each(c, block)})[""]
        print(f"{method}: 100 readings, each with its own correction, {together:.0f} us")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
