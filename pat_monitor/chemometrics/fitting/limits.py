"""Limits for Q, T2, leverage and neighbour distance, from cross-validated values.

A model fits its own samples too well, so limits from training residuals flag many normal readings.
These come from samples that were left out, in contiguous blocks because neighbours in time are alike.
"""

import numpy as np
from scipy import special

from pat_monitor.chemometrics.arrays import Bools, Floats
from pat_monitor.chemometrics.calibration import Limit, Typical
from pat_monitor.chemometrics.model import DIAGNOSTICS, LEVERAGE, NEIGHBOUR, T2, Model, Q
from pat_monitor.chemometrics.recipe import Recipe

MOST_NEIGHBOURS = 256


def cover(scores: Floats) -> Floats:
    """Return at most `MOST_NEIGHBOURS` rows that leave none of the others far away (Kennard and Stone)."""
    if len(scores) <= MOST_NEIGHBOURS:
        return scores
    lengths = np.vecdot(scores, scores)
    chosen, distances = [int(lengths.argmin())], np.full(len(scores), np.inf)
    while len(chosen) < MOST_NEIGHBOURS:
        np.minimum(
            distances, lengths + lengths[chosen[-1]] - scores @ (2 * scores[chosen[-1]]), out=distances
        )
        chosen.append(int(distances.argmax()))
    return scores[sorted(set(chosen))]


def gross(values: Floats) -> Bools:
    """Mark values so far out that they would blind a limit: six robust deviations up, on a log scale."""
    middle, upper = np.quantile(values, [0.5, 0.8413])
    return values > upper * max(upper / middle, 1.5) ** 5 if middle > 0 else np.zeros(len(values), bool)


def tail_limit(values: Floats, level: float) -> float:
    """Return the larger of two fits' quantiles: Box's scaled chi-square, and a log-normal upper half."""
    values = values[~gross(values)]
    count, mean, middle = len(values), values.mean(), np.median(values)
    if count < 2 or not mean > 0:
        return float(mean)
    # The fits are themselves estimates. A prediction limit allows for that.
    z = special.stdtrit(count - 1, level) * np.sqrt(1 + 1 / count)
    shape = 1 / max((values / mean).var(ddof=1), 1e-12)
    box = mean / shape * special.gammainccinv(shape, special.ndtr(-min(z, 8)))
    if not middle > 0:
        return float(box)
    spread = np.sqrt(np.mean(np.log(values[values >= middle] / middle) ** 2))
    return float(max(box, middle * np.exp(min(z * spread, 50))))


def find_limits(
    model: Model, left_out: Floats, variables: Floats, recipe: Recipe
) -> tuple[dict[str, Limit], dict[str, Typical]]:
    """Return limits and typical values. `left_out` is the cross-validated table of diagnostics."""
    samples, components = len(variables), model.components
    levels = np.array([recipe.warning_level, recipe.alarm_level])
    scaled = variables if model.scale is None else variables / model.scale
    # Noise-free samples leave only rounding error, and a 32-bit copy of one must still pass.
    floors = {Q: 1e-13 * float(np.vdot(scaled, scaled)) / samples, T2: 1e-9, LEVERAGE: 1e-12, NEIGHBOUR: 1e-9}
    limits, typical = {}, {}
    for column, name in enumerate(DIAGNOSTICS):
        if name not in model.diagnostics:
            continue
        values = np.maximum(left_out[:, column], floors[column])
        pair = np.array([tail_limit(values, level) for level in levels])
        if column == T2:
            dof = max(samples - components, 1)
            textbook = (
                components * (samples**2 - 1) / (samples * dof) * special.fdtri(components, dof, levels)
            )
            pair = t2_pair = np.maximum(pair, textbook)
        elif column == LEVERAGE and model.leverage_weights is not None:
            # The same test as T2 on another scale, wherever the components weigh the same.
            pair = model.leverage_offset + t2_pair * model.leverage_weights.max()
        elif column == NEIGHBOUR:
            # Samples on a few levels each have a twin, but a reading between the levels is no stranger.
            pair = np.maximum(pair, t2_pair / 4)
        limits[name] = Limit(warning=min(pair), alarm=pair[1])
        logs = np.log(values[~gross(values)])
        typical[name] = Typical(mean=logs.mean(), sd=logs.std(ddof=min(1, len(logs) - 1)))
    return limits, typical
