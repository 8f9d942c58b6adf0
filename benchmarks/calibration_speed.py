"""Scoring, cross-validation and selection beside their peers: medians of CPU time, on one BLAS thread.

Where both sides compute the same thing, their answers are compared before they are timed.
"""

import contextlib
import io
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from chemotools.derivative import SavitzkyGolay
from chemotools.outliers import HotellingT2, QResiduals
from chemotools.scatter import StandardNormalVariate
from ikpls.fast_cross_validation.numpy import PLS
from sklearn.cross_decomposition import PLSRegression
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from pat_monitor import Recipe, Samples, fit
from pat_monitor.chemometrics.fitting.validation import Trial
from pat_monitor.chemometrics.stack import Stack

Job = Callable[[], object]
RECIPE = Recipe(components=8, preprocess=("snv", "savgol:15:2:1"))


def mixtures(rows: int, points: int, targets: int = 1, seed: int = 0) -> Samples:
    """Beer-Lambert spectra of 25 overlapping bands, with noise."""
    random, axis = np.random.default_rng(seed), np.arange(points, dtype=float)
    bands = np.exp(-(((axis - random.uniform(0, points, (25, 1))) / (points / 30)) ** 2))
    amounts = random.uniform(0, 1, (rows, 25))
    return Samples(
        axis=axis,
        spectra=amounts @ bands + random.normal(0, 0.01, (rows, points)),
        targets=tuple(f"y{number}" for number in range(targets)),
        references=amounts[:, :targets] + random.normal(0, 0.01, (rows, targets)),
    )


def seconds(*jobs: Job, runs: int = 7) -> list[float]:
    """Time the jobs in turn, so that a busy spell of the machine falls on all of them."""

    def once(job: Job) -> float:
        start, calls = time.process_time(), 0
        while not calls or time.process_time() - start < 0.1:
            job()
            calls += 1
        return (time.process_time() - start) / calls

    return [
        statistics.median(times)
        for times in zip(*([once(job) for job in jobs] for _ in range(runs)), strict=True)
    ]


def one_spectrum() -> list[float]:
    samples = mixtures(300, 1024)
    x, row, calibration = samples.spectra, samples.spectra[:1], fit(samples, RECIPE)
    steps = StandardNormalVariate(), SavitzkyGolay(window_length=15, polyorder=2, deriv=1, mode="interp")
    pipeline = make_pipeline(*steps, PLSRegression(8, scale=False)).fit(x, samples.references)
    t2, q = HotellingT2(pipeline).fit(x), QResiduals(pipeline).fit(x)
    np.testing.assert_allclose(calibration.predict(x).predictions, pipeline.predict(x), atol=1e-8)
    return seconds(
        lambda: calibration.predict(row[0]),
        lambda: (pipeline.predict(row), t2.predict_residuals(row), q.predict_residuals(row)),
    )


def cross_validation(samples: Samples, scheme: str) -> list[float]:
    """The errors with 1 to 20 components, beside the faster of ikpls's two algorithms."""
    recipe, rows = Recipe(cv=scheme), len(samples)
    folds = np.arange(rows) if scheme == "loo" else np.arange(rows) * 10 // rows

    def ours() -> np.ndarray:
        return Trial(samples=samples, recipe=recipe).errors_by_size()

    def theirs(algorithm: int) -> dict:
        model = PLS(algorithm=algorithm, scale_X=False, scale_Y=False)
        with contextlib.redirect_stdout(io.StringIO()):
            return model.cross_validate(
                samples.spectra, samples.references, 20, folds, lambda y, p: p - y, n_jobs=1, verbose=0
            )

    np.testing.assert_allclose(ours(), np.concatenate(list(theirs(1).values()), axis=1), atol=1e-6)
    own, *peers = seconds(ours, lambda: theirs(1), lambda: theirs(2), runs=3 if scheme == "loo" else 7)
    return [own, min(peers)]


def selection() -> Iterator[tuple[str, list[float]]]:
    """Five terms, each chosen by a cross-validated error. The peer is slow, so it runs once."""
    samples, recipe = (
        mixtures(300, 1024),
        Recipe(method="mlr", select="stepwise", criterion="cv", max_terms=5),
    )
    selector = SequentialFeatureSelector(LinearRegression(), n_features_to_select=5)
    [peer] = seconds(lambda: selector.fit(samples.spectra, samples.references), runs=1)
    alone, whole = seconds(
        lambda: Trial(samples=samples, recipe=recipe).regression, lambda: fit(samples, recipe)
    )
    yield "Stepwise selection of 5 in 300 x 1,024 (scikit-learn)", [alone, peer]
    yield "  the whole fit: 11 selections, and limits", [whole, peer]


def alone() -> Iterator[tuple[str, float]]:
    samples = mixtures(100, 1024)
    block = samples.spectra.astype(np.float32)
    scorers = [fit(mixtures(80, 1024, seed=seed), RECIPE).bind(axis=None, points=1024) for seed in range(100)]
    stack, which = Stack(scorers), np.arange(100)
    together, stacked = seconds(lambda: scorers[0].score(block), lambda: stack.score(block, None, which))
    yield "A row in a block of 100", together / 100
    yield "A row in a block of 100, each with its own calibration", stacked / 100
    uneven = np.random.default_rng(0).permutation(np.r_[which[:95], which[:5]])
    yield (
        "  where some have two rows, and some none",
        seconds(lambda: stack.score(block, None, uneven))[0] / 100,
    )
    for recipe in (
        replace(RECIPE, components=None),
        Recipe(method="pcr"),
        Recipe(method="mlr", select="stepwise"),
    ):
        for rows in (300, 3000):
            table = mixtures(rows, 1024)
            yield f"fit, {recipe.method}, {rows:,} x 1,024", seconds(lambda: fit(table, recipe), runs=3)[0]  # noqa: B023


def beside_peers() -> Iterator[tuple[str, list[float]]]:
    yield "One spectrum, with Q and T2 (chemotools)", one_spectrum()
    for shape in ((300, 1024, 1), (300, 1024, 4), (50_000, 50, 1), (50_000, 50, 4)):
        for scheme, words in (("blocks", "10-fold"), ("loo", "leave-one-out"))[: 1 + (shape[0] < 1000)]:
            name = "PLS {:,} x {:,}, {} target(s), ".format(*shape) + f"{words} (ikpls)"
            yield name, cross_validation(mixtures(*shape), scheme)
    yield from selection()


if __name__ == "__main__":
    with threadpool_limits(1):
        print(f"{'':58}{'ours, ms':>11}{'peer, ms':>11}{'times faster':>14}")
        for name, (own, peer) in beside_peers():
            print(f"{name:58}{1e3 * own:11.4g}{1e3 * peer:11.5g}{peer / own:14.1f}", flush=True)
        for name, own in alone():
            print(f"{name:58}{1e3 * own:11.4g}", flush=True)
