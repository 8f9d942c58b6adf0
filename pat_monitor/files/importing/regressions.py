"""A calibration from coefficients, the preprocessing that they follow, and perhaps their training samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, rms
from pat_monitor.chemometrics.calibration import Calibration, Property
from pat_monitor.chemometrics.fitting.finish import finish_calibration
from pat_monitor.chemometrics.fitting.preprocessing import Direction
from pat_monitor.chemometrics.matching import describe_axis
from pat_monitor.chemometrics.records import checking
from pat_monitor.chemometrics.samples import Samples
from pat_monitor.errors import InputError, raise_problems
from pat_monitor.files.importing import references
from pat_monitor.files.importing.coefficients import Coefficients
from pat_monitor.files.importing.preprocessing import Variant, listed_direction, variants

_ALIKE = 0.01  # predictions that differ by less than this share of their spread leave nothing to ask


def from_coefficients(
    table: Coefficients,
    *,
    intercept: Sequence[float] = (),
    preprocess: Sequence[str] = (),
    direction: Direction | None = None,
    units: Mapping[str, str],
    samples: Samples | None,
) -> Calibration:
    """`direction` is that of the axis along which the other program took odd derivatives, if it is known."""
    if (table.intercept is None) != bool(intercept) or len(intercept) not in (0, len(table.targets)):
        raise InputError(
            f"{table.source} has {'no' if table.intercept is None else 'its own'} intercept. Give it either "
            "there, as a term named intercept, or with one --intercept for each property. In R, export "
            "coef(model, intercept = TRUE)."
        )
    if table.axis is None and preprocess:
        raise InputError(f"{table.source} has no wavelengths, so there is nothing to preprocess.")
    with checking(table.source):
        properties = [Property(name=name, unit=units.get(name)) for name in table.targets]

    def finish(variant: Variant, training: Samples | None = None) -> Calibration:
        return finish_calibration(
            method="imported",
            axis=variant.axis,
            tags=table.tags,
            steps=variant.steps,
            properties=properties,
            coefficients=table.values,
            intercept=np.array(intercept) if table.intercept is None else table.intercept,
            centre=table.centre,
            scale=table.scale,
            samples=training,
        )

    variant, warnings = Variant(axis=table.axis), list[str]()
    if table.axis is not None and preprocess:
        variant, warnings = _choose(table.axis, preprocess, direction, samples, finish)
    calibration = finish(variant, samples)
    assert calibration.summary is not None
    if samples is not None:
        _require_fit(calibration, samples, table.source)
        checked = {name for name, _, _ in references.paired(calibration, samples)}
        warnings += [
            f"No lab values confirm the predictions of {p.name}, which run from {p.low:.4g} to {p.high:.4g} "
            "on these samples. Give --reference, or compare a few with the other program's."
            for p in calibration.properties
            if p.name not in checked
        ]
    summary = replace(calibration.summary, warnings=(*calibration.summary.warnings, *warnings))
    return replace(calibration, summary=summary)


def _choose(
    wanted: Floats,
    preprocess: Sequence[str],
    direction: Direction | None,
    samples: Samples | None,
    finish: Callable[[Variant], Calibration],
) -> tuple[Variant, list[str]]:
    """Return the variant that the references show or the files leave no doubt of, and what to tell of it."""
    possible, listed = variants(wanted, preprocess, samples, direction), listed_direction(wanted, samples)
    errors = [_error(finish(variant), samples) for variant in possible]
    by_references = bool(np.isfinite(errors).any())
    if by_references:
        chosen = possible[int(np.argmin(errors))]
    else:
        along = possible[0].direction and (direction or listed)
        chosen, *others = [v for v in possible if v.direction == (along or possible[0].direction)]
        questions = [_ask_direction(wanted, samples)] if chosen.direction and not along else []
        questions += [
            f"the coefficients leave out {chosen.dropped} of the spectra's points, and the predictions "
            "depend on when the model dropped them. Give the lab values with --reference, or add "
            f"--preprocess {other.range_first} where it belongs: first, last or between the other steps."
            for other in others
            if samples is not None and not _alike(finish(chosen), finish(other), samples)
        ]
        raise_problems("the preprocessing", questions)

    warnings = []
    if chosen.direction and not direction and (chosen.direction, listed) != ("rising", "rising"):
        why = "the references show" if by_references else "the points are listed"
        advice = "" if by_references else " If the model's was not, give --derivative-along rising."
        warnings.append(f"The derivative is taken along the {chosen.direction} axis, as {why}.{advice}")
    if chosen.range_first:
        warnings.append(
            f"The references fit best with {chosen.range_first} as the first step, so it is added."
        )
    elif chosen.dropped and not by_references and not any(v.range_first for v in possible):
        warnings.append(
            f"{chosen.dropped} points without a coefficient are dropped after the preprocessing. "
            "If the model cut the range first, start with --preprocess range:LOW:HIGH."
        )
    return chosen, warnings


def _error(calibration: Calibration, samples: Samples | None) -> float:
    """Return the mean error, each property's in units of its spread; infinite with too few references."""
    errors = [
        rms(predicted - y) / y.std()
        for _, predicted, y in (() if samples is None else references.paired(calibration, samples))
        if len(y) >= references.FEWEST_REFERENCES and np.ptp(y)
    ]
    return float(np.mean(errors)) if errors else np.inf


def _alike(one: Calibration, other: Calibration, samples: Samples) -> bool:
    ours, theirs = one.score(samples).predictions, other.score(samples).predictions
    usable = np.isfinite(ours - theirs).all(axis=1)
    ours, theirs = ours[usable], theirs[usable]
    return not len(ours) or bool((np.abs(ours - theirs) <= _ALIKE * ours.std(axis=0)).all())


def _ask_direction(wanted: Floats, samples: Samples | None) -> str:
    spectra = (
        "" if samples is None or samples.axis is None else f" and the spectra {describe_axis(samples.axis)}"
    )
    return (
        "the derivative's sign depends on the direction in which the model ran through the points, and their "
        f"order doesn't show it: the coefficients have {describe_axis(wanted)}{spectra}. Give --spectra with "
        "their lab values (--reference), or add --derivative-along rising or --derivative-along falling."
    )


def _require_fit(calibration: Calibration, samples: Samples, source: str) -> None:
    found = references.gross_miss(calibration, samples) or references.systematic_miss(calibration, samples)
    if found:
        raise InputError(
            f"{source} {found}. Check the intercept, the preprocessing, centring and scaling, whether a "
            "derivative is per point, and that these are the model's own training samples."
        )
