"""A fitted scikit-learn or chemotools pipeline as a calibration."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.calibration import Calibration, Property
from pat_monitor.chemometrics.fitting.finish import finish_calibration
from pat_monitor.chemometrics.matching import describe_axis
from pat_monitor.chemometrics.records import checking
from pat_monitor.chemometrics.samples import Samples
from pat_monitor.chemometrics.status import UNUSABLE
from pat_monitor.chemometrics.steps import Affine, Baseline, Grid, Keep, Step
from pat_monitor.errors import InputError
from pat_monitor.files.importing.references import gross_miss
from pat_monitor.files.importing.transformers import as_step, class_of
from pat_monitor.files.joining import same_points
from pat_monitor.files.names import find_points
from pat_monitor.files.numerals import Numerals

_TOLERANCE = 1e-9  # relative to the largest answer
_BASELINE_TOLERANCE = 1e-6  # its equations are so ill-conditioned that two solvers round this far apart
_LINEAR = (
    *("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV", "LinearSVR"),
    *("Lars", "LarsCV", "LassoLars", "LassoLarsCV", "LassoLarsIC", "BayesianRidge", "ARDRegression"),
    *("MultiTaskLasso", "MultiTaskLassoCV", "MultiTaskElasticNet", "MultiTaskElasticNetCV", "SGDRegressor"),
    *("HuberRegressor", "TheilSenRegressor", "QuantileRegressor"),
    *("OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV"),
)


def from_pipeline(
    pipeline: Any,
    *,
    targets: str | Sequence[str],
    axis: ArrayLike | None = None,
    tags: Sequence[str] = (),
    training: ArrayLike | None = None,
    references: ArrayLike | None = None,
    units: Mapping[str, str] | None = None,
) -> Calibration:
    """Return a calibration that gives a fitted pipeline's or estimator's own answers, or raise InputError.

    The pipeline's inputs are a spectrum on `axis`, or the `tags`; if it was fitted on a data frame, its
    column names will do. The raw `training` rows add limits, and their `references` add intervals.
    """
    names = [targets] if isinstance(targets, str) else list(targets)
    *transformers, regressor = _parts(pipeline)
    _require_regressor(regressor)
    grid, tags = _inputs([*transformers, regressor][0], axis, tags)
    with checking("the training rows"):
        samples = _samples(grid, tags, names, training, references)
    rows = _check_rows(len(grid), samples)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # that an array has no column names
        chain = _Chain(grid, rows, bool(tags))
        for part in transformers:
            chain.add(part)
        model = chain.finish(regressor)
        expected = np.reshape(pipeline.predict(rows), (len(rows), -1))
    if expected.shape[1] != len(names):
        raise InputError(
            f"the pipeline predicts {expected.shape[1]} properties. Give as many targets, in its order."
        )
    with checking("the targets"):
        properties = [Property(name=name, unit=(units or {}).get(name)) for name in names]
    calibration = finish_calibration(
        axis=None if tags else grid.axis,
        tags=[tags[int(place)] for place in chain.grid.axis] if tags else (),
        properties=properties,
        samples=samples,
        **model,
    )
    scores = (
        calibration.predict(tags=dict(zip(tags, rows.T, strict=True))) if tags else calibration.predict(rows)
    )
    usable = scores.status & UNUSABLE == 0
    if not usable.any() or not _agree(scores.predictions[usable], expected[usable], chain.tolerance, axis=0):
        raise InputError(
            f"the calibration would not give the pipeline's answers to {chain.tolerance:g}. "
            "Fit the pipeline on 64-bit floats, or calibrate here instead."
        )
    if samples is not None and (found := gross_miss(calibration, samples)):
        raise InputError(
            f"the pipeline {found}. Give the raw training rows, with their columns in the pipeline's order, "
            "and their references in the order of the rows and of the targets."
        )
    return calibration


def _parts(pipeline: Any) -> Iterator[Any]:
    if hasattr(pipeline, "best_estimator_"):
        yield from _parts(pipeline.best_estimator_)
    elif class_of(pipeline) == ("sklearn", "Pipeline"):
        for _, part in pipeline.steps:
            if part is not None and not isinstance(part, str):  # "passthrough"
                yield from _parts(part)
    else:
        yield pipeline


def _require_regressor(part: Any) -> None:
    library, name = class_of(part)
    if library not in ("sklearn", "chemotools") or name not in ("PLSRegression", *_LINEAR):
        raise InputError(
            f"the last step, {name}, can't be imported. End in a fitted PLSRegression or linear model."
        )
    if not hasattr(part, "coef_"):
        raise InputError(f"the {name} is not fitted. Fit the pipeline first.")


def _inputs(first: Any, axis: ArrayLike | None, tags: Sequence[str]) -> tuple[Grid, list[str]]:
    """Return the axis, or for tags their places, and the tags."""
    columns = [str(name) for name in getattr(first, "feature_names_in_", ())]
    named = _axis_of(columns)
    if axis is None and not len(tags):
        axis, tags = (None, columns) if named is None else (named, [])
    if (axis is None) == (not len(tags)):
        raise InputError(
            "say what the pipeline takes: either the axis of its spectra, or the names of its tags."
        )
    folded = [name.casefold() for name in columns]
    pairs = zip(map(str.casefold, tags), folded, strict=False)
    if any(tag in folded and tag != own for tag, own in pairs):
        raise InputError(
            f"the pipeline was fitted on the tags in the order {', '.join(columns)}. Give that order."
        )
    grid = Grid(np.arange(float(len(tags))) if axis is None else np.asarray(axis, np.float64).ravel())
    if (count := getattr(first, "n_features_in_", len(grid))) != len(grid):
        raise InputError(
            f"the pipeline takes {count} inputs, but {len(grid)} are named. Name those of its first step."
        )
    for own in (named, getattr(first, "x_axis", None)):  # chemotools' steps may hold the axis too
        if own is None or len(tags):
            continue
        if _reordering(np.asarray(own, np.float64), grid.axis) is not None:
            raise InputError(
                f"the pipeline was fitted on {describe_axis(np.asarray(own))}, but the axis lists them in "
                "another order. Give the pipeline's order: spectra in any order are aligned to it."
            )
    return grid, list(tags)


def _axis_of(labels: Sequence[str]) -> Floats | None:
    """Return the axis that column labels spell, if they all do."""
    points, axis = find_points(labels, Numerals(mark="."))
    return axis if len(points) == len(labels) else None


def _reordering(source: Floats, wanted: Floats) -> Ints | None:
    """Return where `wanted` lies in `source`, if that has the same points in another order."""
    places = same_points(source, wanted)
    return places if places is not None and (np.diff(places) != 1).any() else None


def _samples(
    grid: Grid, tags: list[str], names: list[str], training: ArrayLike | None, references: ArrayLike | None
) -> Samples | None:
    if training is None:
        if references is not None:
            raise InputError("references need the training rows that they belong to.")
        return None
    if tags and set(tags) <= set(getattr(training, "columns", ())):
        training = training[tags]  # type: ignore[index]
    elif not tags and hasattr(training, "columns"):
        labels = list(training.columns)
        named = None if labels == list(range(len(labels))) else _axis_of(list(map(str, labels)))
        if named is not None and (places := _reordering(named, grid.axis)) is not None:
            training = np.asarray(training)[:, places]
    inputs: dict[str, Any] = (
        {"tags": tuple(tags), "tag_values": training} if tags else {"axis": grid.axis, "spectra": training}
    )
    if references is not None:
        inputs |= {"targets": tuple(names), "references": references}
    return Samples(**inputs)


def _check_rows(count: int, samples: Samples | None) -> Floats:
    """Make rows that the pipeline never saw, with noise at every point so that every coefficient counts."""
    random = np.random.default_rng(0)
    known = None if samples is None else samples.tag_values if samples.spectra is None else samples.spectra
    if known is None or not len(known := known[np.isfinite(known).all(axis=1)]):
        bands = np.sin(np.linspace(0, 9, count) + random.uniform(0, 1, (20, 1)))
        return 0.5 + 0.3 * bands + random.normal(0, 0.01, (20, count))
    picked = known[random.integers(len(known), size=20)]
    spread = np.minimum(known.std(axis=0), np.abs(picked))
    rows: Floats = picked + 0.05 * random.normal(size=picked.shape) * spread
    return rows


def _agree(ours: Floats, theirs: Floats, tolerance: float, axis: int | None = None) -> bool:
    return ours.shape == theirs.shape and bool(
        (np.abs(ours - theirs) <= tolerance * np.abs(theirs).max(axis)).all()
    )


def _pls_scales(pls: Any) -> Floats:
    scales = pls._x_std if class_of(pls)[0] == "sklearn" else pls.inner_.X_std if pls.scale_X else 1.0
    return np.ones(pls.n_features_in_) * np.ravel(scales)


class _Chain:
    """Follows the check rows through a pipeline: steps, scaling, perhaps a PCA, and the regression."""

    def __init__(self, grid: Grid, rows: Floats, of_tags: bool) -> None:
        self.grid, self._rows, self._of_tags = grid, rows, of_tags
        self.tolerance = _TOLERANCE
        self._steps: list[Step] = []
        self._variables = rows  # after `_steps`
        self._scalings: list[Affine] = []  # since then
        self._factor = np.ones(len(grid))  # their product
        self._projection: Floats | None = None  # from the scaled variables to `_rows`, after a PCA

    def add(self, part: Any) -> None:
        name, width = class_of(part)[1], self._rows.shape[1]
        if class_of(part) == ("sklearn", "PCA"):
            directions = part.components_.T / (np.sqrt(part.explained_variance_) if part.whiten else 1)
            self._projection = directions if self._projection is None else self._projection @ directions
            self._rows = np.asarray(part.transform(self._rows), np.float64)
            return
        try:
            if (step := as_step(part, width)) is None:
                raise ValueError("there is no such step here, or not with these settings")
            if (self._of_tags or self._projection is not None) and not isinstance(step, Affine | Keep):
                raise ValueError("tags and scores can only be scaled and selected")
            transform, grid = step.build(
                self.grid if self._projection is None else Grid(np.arange(float(width)))
            )
            theirs = np.asarray(part.transform(self._rows.copy()), np.float64)
            if isinstance(step, Baseline):
                self.tolerance = _BASELINE_TOLERANCE
            if not _agree(transform(self._rows), theirs, self.tolerance):
                raise ValueError("with these settings it gives other numbers here")
        except (ValueError, AttributeError) as error:
            raise InputError(
                f"the step {name} can't be imported: {error}. Refit the pipeline without it."
            ) from None
        self._rows = theirs
        if self._projection is None:
            self._add_to_variables(step, transform, grid)
        elif isinstance(step, Keep):
            self._projection = transform(self._projection)
        elif isinstance(step, Affine):
            self._projection = self._projection * step.factor

    def _add_to_variables(self, step: Step, transform: Any, grid: Grid) -> None:
        self.grid = grid
        if isinstance(step, Affine):
            self._scalings.append(step)
            self._factor = self._factor * step.factor
        elif isinstance(step, Keep):  # scaling and selecting can swap places
            kept = list(step.points)
            self._scalings = [Affine(factor=s.factor[kept], offset=s.offset[kept]) for s in self._scalings]
            self._factor, self._variables = self._factor[kept], transform(self._variables)
            self._steps.append(step)
        else:
            self._steps += [*self._scalings, step]
            self._scalings, self._factor, self._variables = [], np.ones(len(grid)), self._rows

    def finish(self, regressor: Any) -> dict[str, Any]:
        """Return the arguments of `finish_calibration` that describe the model."""
        coefficients = np.atleast_2d(np.asarray(regressor.coef_, np.float64)).T
        is_pls = class_of(regressor)[1] == "PLSRegression"
        factor, rotation = self._factor, self._projection
        if rotation is not None:
            coefficients = rotation @ coefficients
        elif is_pls:
            # Its coefficients are for unscaled inputs, and its rotation for scaled ones.
            spread = _pls_scales(regressor)
            factor, coefficients = factor / spread, coefficients * spread[:, None]
            rotation = regressor.x_rotations_
        # All that follows the steps is linear, so one answer fixes every offset on the way.
        return {
            "method": "pcr" if self._projection is not None else "pls" if is_pls else "mlr",
            "steps": () if self._of_tags else self._steps,
            "centre": self._variables[0],
            "scale": None if (factor == 1).all() else 1 / factor,
            "coefficients": coefficients,
            "intercept": np.ravel(regressor.predict(self._rows[:1])),
            "rotation": rotation,
        }
