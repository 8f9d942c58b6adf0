"""Finding a calibration's inputs in a source: by axis value and by tag name, never by position alone."""

from collections.abc import Sequence

import numpy as np

from pat_monitor.chemometrics.arrays import Floats, Ints
from pat_monitor.errors import InputError


def describe_axis(axis: Floats) -> str:
    """
    >>> describe_axis(np.array([900.0, 902.0, 904.0]))
    '3 points from 900 to 904'
    """
    return f"{len(axis)} points from {axis[0]:g} to {axis[-1]:g}" if len(axis) else "no points"


def nearest_points(source: Floats, wanted: Floats) -> Ints:
    """Return the index in `source` of the value nearest to each of `wanted`."""
    order = np.argsort(source)
    return order[np.searchsorted((source[order][1:] + source[order][:-1]) / 2, wanted)]


def match_axis(source: Floats, wanted: Floats, whole: Floats, *, exactly: bool = False) -> Ints:
    """Return where each of `wanted`, a part of the axis `whole`, lies in `source`.

    Values match within a hundredth of the point spacing, which allows for a rounded header,
    or within the precision of a 32-bit copy, unless they must match `exactly`.
    """
    if not len(source) or not np.isfinite(source).all():
        raise InputError(
            "the axis is empty or holds values that are not numbers. Check where it is read from."
        )
    spacing = np.median(np.diff(np.sort(whole))) if len(whole) > 1 else 0.0
    tolerance = np.maximum(0.01 * spacing, 2.0**-22 * np.abs(wanted)) * (not exactly)
    found = nearest_points(source, wanted)
    absent = np.abs(source[found] - wanted) > tolerance
    if absent.any():
        covered = source.min() <= wanted.min() and wanted.max() <= source.max()
        raise InputError(
            f"the spectra have {describe_axis(source)}, but the calibration needs {describe_axis(wanted)}; "
            f"{absent.sum()} are missing, the first at {wanted[absent][0]:.8g}. "
            + (
                "The grid differs: ask for resampling, or recalibrate."
                if covered
                else "Export the full range in the same axis unit, or recalibrate."
            )
        )
    values, counts = np.unique(source, return_counts=True)
    if np.isin(source[found], values[counts > 1]).any() or len(np.unique(found)) < len(found):
        raise InputError(
            "the axis repeats a value that the calibration needs. Give each point its own value."
        )
    return found


def match_tags(source: Sequence[str], wanted: Sequence[str]) -> Ints:
    """Return where each wanted tag lies in `source`. Letter case is ignored if nothing matches exactly."""
    exact = {name: place for place, name in enumerate(source)}
    folded: dict[str, list[int]] = {}
    for place, name in enumerate(source):
        if name not in wanted:
            folded.setdefault(name.casefold(), []).append(place)
    found = [[exact[name]] if name in exact else folded.get(name.casefold(), []) for name in wanted]
    if absent := [name for name, places in zip(wanted, found, strict=True) if len(places) != 1]:
        raise InputError(
            f"the calibration needs the tags {', '.join(absent)}, which are not among those given "
            f"({', '.join(source[:30]) or 'none'}). Add them under those names."
        )
    return np.array([places[0] for places in found], dtype=np.int64)
