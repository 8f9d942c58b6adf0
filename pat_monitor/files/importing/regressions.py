"""A calibration from coefficients, the preprocessing that they follow, and perhaps their training samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.calibration import Calibration, Property
from pat_monitor.chemometrics.fitting.finish import finish_calibration
from pat_monitor.chemometrics.fitting.preprocessing import start_preprocessing
from pat_monitor.chemometrics.matching import describe_axis, match_axis
from pat_monitor.chemometrics.records import checking
from pat_monitor.chemometrics.samples import Samples
from pat_monitor.chemometrics.steps import Keep, Step
from pat_monitor.errors import InputError
from pat_monitor.files.importing.coefficients import Coefficients


def from_coefficients(
    table: Coefficients,
    *,
    intercept: Sequence[float] = (),
    preprocess: Sequence[str] = (),
    units: Mapping[str, str],
    samples: Samples | None,
) -> Calibration:
    if (table.intercept is None) != bool(intercept) or len(intercept) not in (0, len(table.targets)):
        raise InputError(
            f"{table.source} has {'no' if table.intercept is None else 'its own'} intercept. Give it either "
            "there, as a term named intercept, or with one --intercept for each property. In R, export "
            "coef(model, intercept = TRUE)."
        )
    if table.axis is None and preprocess:
        raise InputError(f"{table.source} has no wavelengths, so there is nothing to preprocess.")
    axis, steps, warnings = table.axis, list[Step](), list[str]()
    if table.axis is not None and preprocess:
        axis, steps, warnings = _preprocessing(table.axis, preprocess, samples)
    with checking(table.source):
        properties = [Property(name=name, unit=units.get(name)) for name in table.targets]
    calibration = finish_calibration(
        method="imported",
        axis=axis,
        tags=table.tags,
        steps=steps,
        properties=properties,
        coefficients=table.values,
        intercept=np.array(intercept) if table.intercept is None else table.intercept,
        centre=table.centre,
        scale=table.scale,
        samples=samples,
    )
    assert calibration.summary is not None
    if samples is not None and samples.references is not None:
        _require_fit(calibration, samples, table.source)
    summary = replace(calibration.summary, warnings=(*calibration.summary.warnings, *warnings))
    return replace(calibration, summary=summary)


def _preprocessing(
    wanted: Floats, texts: Sequence[str], samples: Samples | None
) -> tuple[Floats, list[Step], list[str]]:
    """Return the raw axis, the steps from it to the `wanted` one, and any warnings."""
    if samples is not None and samples.axis is not None and samples.spectra is not None:
        axis, spectra = samples.axis, samples.spectra
    else:
        axis, spectra = wanted, np.empty((0, len(wanted)))
    started = start_preprocessing(texts, axis, spectra)
    if samples is None:
        gaps = np.abs(np.diff(np.sort(wanted)))
        gappy = len(gaps) < 2 or (gaps.max() > 2.5 * np.median(gaps) and not started.grid.cuts)
        if started.left or (gappy and any(step.kind not in ("absorbance", "keep") for step in started.done)):
            why = (
                f"{started.left[0]} learns from them" if started.left else "the coefficients leave points out"
            )
            raise InputError(f"this preprocessing needs the training spectra, as {why}. Give --spectra.")
    done = started.advance(slice(None))
    try:
        kept = match_axis(done.grid.axis, wanted, wanted)
    except InputError:
        raise InputError(
            f"the preprocessing gives {describe_axis(done.grid.axis)}, but the coefficients are for "
            f"{describe_axis(wanted)}. Give the steps that the model was fitted with."
        ) from None
    if np.array_equal(kept, np.arange(len(done.grid))):
        return axis, list(done.done), []
    warning = (
        f"The preprocessing runs on {describe_axis(done.grid.axis)}, and {len(kept)} of them are then used. "
        "If the model cut the range first, start with --preprocess range:LOW:HIGH."
    )
    return axis, [*done.done, Keep(points=tuple(kept.tolist()))], [warning] * (len(kept) < len(done.grid))


def _require_fit(calibration: Calibration, samples: Samples, source: str) -> None:
    """With other preprocessing than its own, a model still gives numbers, only wrong ones."""
    assert samples.references is not None
    scorer = calibration.bind(axis=samples.axis, points=None, tags=samples.tags)
    predictions = scorer.score(samples.spectra, samples.tag_values).predictions
    for name, y in zip(samples.targets, samples.references.T, strict=True):
        errors = predictions[:, [one.name for one in calibration.properties].index(name)] - y
        known = np.isfinite(errors)
        if known.sum() > 2 and (error := np.sqrt(np.mean(errors[known] ** 2))) > y[known].std():
            raise InputError(
                f"{source} misses the references of {name} by {error:.3g}, more than their own spread "
                f"({y[known].std():.3g}). Check the intercept, the preprocessing, centring and scaling."
            )
