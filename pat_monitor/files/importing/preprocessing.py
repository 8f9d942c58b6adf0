"""The ways in which another program may have run the steps that `--preprocess` names.

A list of steps leaves two things open: along which direction of the axis a first derivative was taken,
which decides its sign, and whether points without a coefficient were dropped before the steps or after.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.chemometrics.fitting.preprocessing import Direction, names_range, start_preprocessing
from pat_monitor.chemometrics.matching import describe_axis, match_axis
from pat_monitor.chemometrics.samples import Samples
from pat_monitor.chemometrics.steps import Keep, Savgol, Step
from pat_monitor.errors import InputError

_SHORTEST_RANGE = 5  # fewer points in a row are selected wavelengths, which nobody preprocesses alone


@dataclass(frozen=True, kw_only=True)
class Variant:
    """One way from raw spectra on `axis` to the points that the coefficients are for."""

    axis: Floats | None
    steps: tuple[Step, ...] = ()
    direction: Direction | None = None  # of its odd derivatives, if it has any
    range_first: str | None = None  # a `range` step that was put before the user's steps
    dropped: int = 0  # points that are preprocessed, and then not used


def variants(
    wanted: Floats, texts: Sequence[str], samples: Samples | None, direction: Direction | None
) -> list[Variant]:
    """Return every variant that ends on the axis `wanted`. Those that drop points last come first."""
    directions: list[Direction] = [direction] if direction else ["rising", "falling"]
    found = []
    for along in directions:
        variant, ranges = _variant(wanted, texts, samples, along, None)
        found.append(variant)
        if ranges and not names_range(texts):
            with suppress(InputError):  # the steps don't fit in those ranges
                found.append(_variant(wanted, texts, samples, along, ranges)[0])
        if variant.direction is None:
            break
    return found


def listed_direction(wanted: Floats, samples: Samples | None) -> Direction | None:
    """Return the direction in which both the coefficients and the spectra are listed, if there is one."""
    axes = [wanted] if samples is None or samples.axis is None else [wanted, samples.axis]
    differences = np.concatenate([np.diff(axis) for axis in axes])
    return "rising" if (differences > 0).all() else "falling" if (differences < 0).all() else None


def _variant(
    wanted: Floats, texts: Sequence[str], samples: Samples | None, along: Direction, range_first: str | None
) -> tuple[Variant, str | None]:
    """Return a variant, and the `range` step that would drop the same points as it does last, if any."""
    if samples is not None and samples.axis is not None and samples.spectra is not None:
        axis, spectra = samples.axis, samples.spectra
    else:
        axis, spectra = wanted, np.empty((0, len(wanted)))
    started = start_preprocessing([range_first, *texts] if range_first else texts, axis, spectra, along)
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
    in_order = np.array_equal(kept, np.arange(len(done.grid)))
    is_odd = any(isinstance(step, Savgol) and step.derivative % 2 for step in done.done)
    variant = Variant(
        axis=axis,
        steps=done.done if in_order else (*done.done, Keep(points=tuple(kept.tolist()))),
        direction=along if is_odd else None,
        range_first=range_first,
        dropped=len(done.grid) - len(kept),
    )
    return variant, _as_range(done.grid.axis, kept) if variant.dropped else None


def _as_range(axis: Floats, kept: Ints) -> str | None:
    """
    >>> _as_range(np.arange(900.0, 940, 2), np.r_[1:6, 10:20])
    'range:902:910:920:938'
    """
    kept = np.sort(kept)
    runs = np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1)
    if min(map(len, runs)) < _SHORTEST_RANGE:
        return None
    return ":".join(["range", *(f"{axis[run].min():.8g}:{axis[run].max():.8g}" for run in runs)])
