"""Moving a calibration to a second instrument, by piecewise direct standardisation."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import stdtrit

from pat_monitor.chemometrics.arrays import Bools, Floats, Ints, rms
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.fitting import limits, safeguards
from pat_monitor.chemometrics.fitting.folds import make_folds
from pat_monitor.chemometrics.model import DIAGNOSTICS, PREDICTIONS, Q
from pat_monitor.chemometrics.recipe import Recipe
from pat_monitor.chemometrics.samples import Samples
from pat_monitor.chemometrics.status import OUTLIER, UNUSABLE
from pat_monitor.chemometrics.steps import (
    Grid,
    Keep,
    Resample,
    Standardise,
    Step,
    apply_steps,
    build_steps,
    split_selection,
)
from pat_monitor.chemometrics.summary import Summary
from pat_monitor.errors import InputError

_FEWEST_PAIRS = 5
_MOST_UNEXPLAINED = 0.5  # of the transfer samples' variance; spectra that don't pair up leave all of it
# Ridge penalties, as shares of a window's variance. The first corrects only each point's offset.
_PENALTIES = np.array([np.inf, 1, 0.3, 0.1, 0.03, 1e-2, 3e-3, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8])


@np.errstate(all="ignore")
def transfer(calibration: Calibration, first: Samples, second: Samples, *, window: int = 11) -> Calibration:
    """Return a calibration for the instrument that measured `second`.

    `first` holds the same samples, measured on the calibration's own instrument. They pair by id
    if both have ids, else by order. No reference values are needed.
    """
    if calibration.axis is None or first.axis is None or second.axis is None:
        raise InputError("a transfer needs a calibration on spectra, and spectra from both instruments.")
    if window < 1 or window % 2 == 0:
        raise InputError(f"the window must be an odd number of points, not {window}.")
    first, second = _paired(first, second)
    assert first.spectra is not None and second.spectra is not None and second.axis is not None

    # Standardise the points that the calibration uses, before its other steps.
    grid, later = split_selection(calibration.steps, calibration.axis)
    own = calibration.bind(axis=first.axis, points=None, tags=calibration.tags)
    other = calibration.bind(axis=second.axis, points=None, tags=calibration.tags, resample=True)
    # Tags are the same whichever instrument measures, so their means stand in.
    tags = np.tile(calibration.model.centre[len(calibration.grid) :], (len(first), 1))
    at_home = own.score(first.spectra, tags).status
    usable = (at_home | other.score(second.spectra, tags).status) & UNUSABLE == 0
    if usable.sum() < _FEWEST_PAIRS:
        raise InputError(
            f"a transfer needs {_FEWEST_PAIRS} usable pairs of spectra, but there are {usable.sum()}."
        )
    normal = at_home[usable] & OUTLIER == 0
    if 2 * normal.sum() <= len(normal):
        raise InputError(
            f"{np.count_nonzero(~normal)} of the first instrument's {len(normal)} spectra are outliers to "
            "the calibration. Give the spectra of its own instrument first and the other's second, "
            "of samples like those that it was fitted on."
        )
    wanted, measured = own.on_grid(first.spectra[usable]), other.on_grid(second.spectra[usable])
    preprocessed, kernel = partial(apply_steps, build_steps(later, grid)[0]), calibration.model.kernel()

    def table_of(spectra: Floats) -> Floats:
        return kernel.measure(np.hstack([preprocessed(spectra), tags[usable]]))[2]

    starts, window = _window_starts(grid, window)
    folds = make_folds(np.arange(len(wanted)), Recipe())
    left_out = np.empty((len(_PENALTIES), *wanted.shape))
    for test in folds.tests:
        train = folds.training(test)
        for place, step in enumerate(_standardisations(wanted[train], measured[train], starts, window)):
            left_out[place, test] = step.build(grid)[0](measured[test])
    before, tables = table_of(wanted), np.array([table_of(spectra) for spectra in left_out])
    best = _choose(calibration, before, tables)
    _require_pairs(
        calibration, before, tables[best], _correlation(preprocessed(wanted), preprocessed(measured))
    )

    step = list(_standardisations(wanted, measured, starts, window))[best]
    steps = (*_onto(second.axis, grid, other.matched), step, *later)
    envelope = safeguards.envelope_of(second.spectra[usable])
    moved = replace(calibration, axis=second.axis, steps=steps, envelope=envelope, recipe=None, samples=None)
    return _widened(moved, before, tables[best], normal, calibration.recipe or Recipe())


def _paired(first: Samples, second: Samples) -> tuple[Samples, Samples]:
    if first.ids is None or second.ids is None or first.ids == second.ids:
        if len(first) != len(second):
            raise InputError(
                f"the first instrument has {len(first)} spectra and the second {len(second)}. "
                "Give both tables a sample id column, or the same samples in the same order."
            )
        return first, second
    places = {name: row for row, name in enumerate(first.ids) if name}
    rows = np.array([(places[name], row) for row, name in enumerate(second.ids) if name in places])
    if not len(rows):
        raise InputError("the two instruments' tables share no sample id. Spell the ids alike.")
    return first.take(rows[:, 0]), second.take(rows[:, 1])


def _onto(axis: Floats, grid: Grid, matched: Ints | None) -> tuple[Step, ...]:
    """Return the steps that bring the second instrument's axis onto `grid`."""
    if matched is not None:
        return (Keep(points=tuple(matched.tolist()), cuts=grid.cuts),)
    return Resample(axis=grid.axis), Keep(points=tuple(range(len(grid))), cuts=grid.cuts)


def _window_starts(grid: Grid, window: int) -> tuple[Ints, int]:
    """Centre a window on each point, within that point's own range."""
    pieces = grid.pieces(1)
    window = min(window, *(piece.stop - piece.start for piece in pieces))
    starts = [np.clip(np.arange(p.start, p.stop) - window // 2, p.start, p.stop - window) for p in pieces]
    return np.concatenate(starts), window


def _standardisations(wanted: Floats, measured: Floats, starts: Ints, window: int) -> Iterator[Standardise]:
    """Regress each point on its window, for each penalty.

    The penalty pulls towards leaving the point as it is. Pulled towards zero, as is usual, the map
    would wipe out small bands that the few transfer samples don't happen to show.
    """
    taps, centre = starts[:, None] + np.arange(window), measured.mean(axis=0)
    windows = (measured - centre)[:, taps].swapaxes(0, 1)  # (points, samples, window)
    variances, directions = np.linalg.eigh(windows.mT @ windows)
    along = np.vecmat(np.vecmat((wanted - measured).T, windows), directions)
    size = variances[:, -1].mean() or 1.0
    for penalty in _PENALTIES:
        weights = np.matvec(directions, along / (variances + penalty * size))
        weights += taps == np.arange(len(starts))[:, None]
        offset = wanted.mean(axis=0) - np.vecdot(weights, centre[taps])
        yield Standardise(starts=tuple(starts.tolist()), weights=weights, offset=offset)


def _choose(calibration: Calibration, before: Floats, tables: Floats) -> int:
    """Of the penalties that keep the predictions about best, return the one with the least residual."""
    errors = np.array([p.error or 0.0 for p in calibration.properties])
    squares = ((tables - before)[:, :, PREDICTIONS:] ** 2).mean(axis=1) + errors**2
    harm = np.nan_to_num(np.log(np.maximum(squares, np.finfo(float).tiny)).sum(axis=1), nan=np.inf)
    good = harm <= harm.min() + 0.05 * len(errors)
    return int(np.argmin(np.where(good, np.nan_to_num(tables[:, :, Q].mean(axis=1), nan=np.inf), np.inf)))


def _correlation(ours: Floats, theirs: Floats) -> float:
    """Return how far two blocks of spectra vary together about their means, from -1 to 1."""
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    return float(np.vdot(ours, theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs) or 1.0))


def _require_pairs(calibration: Calibration, before: Floats, after: Floats, correlation: float) -> None:
    """Refuse spectra that don't pair up. Their map sends every reading to the mean, which no limit flags.

    `correlation` is that of the two instruments' preprocessed spectra. It may be low where samples were
    packed afresh, and predictions may differ by their spread where samples are alike, but not both.
    """
    advice = (
        "Check that the samples pair up: give both tables a sample id column, or the same order. "
        "If they do, add samples that differ more, or recalibrate on the second instrument."
    )
    vary_together = correlation >= np.sqrt(1 - _MOST_UNEXPLAINED)
    if not calibration.properties and not vary_together:
        raise InputError(f"the two instruments' spectra don't vary together. {advice}")
    for column, known in enumerate(calibration.properties, PREDICTIONS):
        difference, spread = rms((after - before)[:, column]), before[:, column].std()
        is_small = vary_together and difference <= 2 * (known.error or 0.0)
        if not (is_small or difference <= np.sqrt(_MOST_UNEXPLAINED) * spread):
            raise InputError(
                f"after the transfer, {known.name} would still differ by {difference:.3g} between the "
                f"instruments, where the samples' own spread is {spread:.3g}. {advice}"
            )


def _widened(moved: Calibration, before: Floats, after: Floats, normal: Bools, recipe: Recipe) -> Calibration:
    """Add to the limits and intervals what the transfer leaves uncorrected on left-out pairs.

    Only the `normal` pairs widen the limits: an outlier on the first instrument must be one on the second.
    """
    new_limits, typical = dict(moved.limits), dict(moved.typical)
    for name, old in moved.limits.items():
        column = DIAGNOSTICS.index(name)
        rise = max(float(np.mean((after - before)[normal, column])), 0.0)
        least = np.array([old.warning, old.alarm]) + rise
        new_limits[name] = limits.limit_of(name, after[normal, column], recipe, least)
        if name in typical:
            typical[name] = replace(typical[name], mean=np.log(np.exp(typical[name].mean) + rise))
    if {"t2", "leverage"} <= set(new_limits):
        new_limits["leverage"] = limits.leverage_limit(moved.model, new_limits["t2"])

    properties, warnings = [], []
    differences = np.sqrt(((after - before)[:, PREDICTIONS:] ** 2).mean(axis=0))
    for known, difference in zip(moved.properties, differences, strict=True):
        error = None if known.error is None else float(np.hypot(known.error, difference))
        added = stdtrit(len(after), 0.975) * difference
        interval = None if known.interval is None else float(np.hypot(known.interval, added))
        properties.append(replace(known, error=error, interval=interval))
        if known.error is not None and difference > 2 * known.error:
            warnings.append(
                f"{known.name}: the instruments still differ by {difference:.3g}, against a calibration "
                f"error of {known.error:.3g}. Check that the samples pair up, add more, or recalibrate on "
                "the second instrument."
            )
    summary = Summary(
        samples=len(after), validation="blocks of the transfer samples", warnings=tuple(warnings)
    )
    return replace(moved, limits=new_limits, typical=typical, properties=tuple(properties), summary=summary)
