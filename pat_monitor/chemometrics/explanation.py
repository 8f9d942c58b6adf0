"""Which wavelengths or tags made a reading stand out."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pat_monitor.chemometrics.arrays import Floats
from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.model import Kernel

_MOST_CAUSES = 3
_LEAST_SHARE = 0.05


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A band of the spectrum or a tag, and its share of a diagnostic."""

    name: str  # "1410-1452", or the tag
    share: float  # 0 to 1
    band: tuple[float, float] | None  # the lowest and highest axis value; None for a tag

    def __str__(self) -> str:
        return f"{self.name} ({self.share:.0%})"


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Contributions run over `axis`, then `tags`, and add up to the diagnostic. None if it is not given."""

    axis: Floats  # of the preprocessed spectrum
    tags: tuple[str, ...]
    q: Floats | None
    t2: Floats | None  # a contribution is negative where a variable pulls the reading back to the centre
    q_causes: tuple[Cause, ...]  # largest first; empty for an unusable reading
    t2_causes: tuple[Cause, ...]
    causes: tuple[Cause, ...]  # those of the diagnostic that is furthest towards, or past, its alarm limit


def explain(calibration: Calibration, kernel: Kernel, variables: Floats) -> Explanation:
    """Split one reading's Q and T2 among its `variables`."""
    inputs, terms = kernel.terms(variables[None])
    projected = kernel.project(terms)
    parts: dict[str, Floats] = {}
    if kernel.loadings is not None:
        parts["q"] = kernel.residuals(inputs, projected)[0] ** 2
    if kernel.components:
        of_terms = terms[0] * (projected[0, : kernel.components] @ kernel.projection[: kernel.components])
        parts["t2"] = of_terms[: len(variables)].copy()
        for factors, amount in zip(kernel.products, of_terms[len(variables) :], strict=True):
            np.add.at(parts["t2"], list(factors), amount / len(factors))
    causes = {name: _causes(calibration, part) for name, part in parts.items()}
    nearness = {
        name: parts[name].sum() / limit.alarm for name, limit in calibration.limits.items() if name in parts
    }
    worst = max(nearness, key=lambda name: nearness[name], default=next(iter(parts), ""))
    return Explanation(
        axis=calibration.grid.axis,
        tags=calibration.tags,
        q=parts.get("q"),
        t2=parts.get("t2"),
        q_causes=causes.get("q", ()),
        t2_causes=causes.get("t2", ()),
        causes=causes.get(worst, ()),
    )


def _causes(calibration: Calibration, contributions: Floats) -> tuple[Cause, ...]:
    amounts = np.maximum(contributions, 0)
    if not 0 < amounts.sum() < np.inf:
        return ()
    shares, grid = amounts / amounts.sum(), calibration.grid
    tags = zip(calibration.tags, shares[len(grid) :].tolist(), strict=True)
    found = [Cause(name=tag, share=share, band=None) for tag, share in tags]
    for piece in grid.pieces(0) if len(grid) else ():
        axis, own = grid.axis[piece], shares[piece]
        # A band is a run of points above the average. Short dips, as a derivative has, don't end it.
        high = np.flatnonzero(own >= shares[: len(grid)].mean())
        starts = np.flatnonzero(np.diff(high) > 1 + len(grid) // 100) + 1
        if len(grid) < 20:
            starts = np.arange(1, len(high))
        for first, after in pairwise([0, *starts, len(high)] if len(high) else []):
            a, b = high[first], high[after - 1]
            low, top = sorted((float(axis[a]), float(axis[b])))
            name = f"{low:g}" if a == b else f"{low:g}-{top:g}"
            found.append(Cause(name=name, share=float(own[a : b + 1].sum()), band=(low, top)))
    found.sort(key=lambda cause: -cause.share)
    return (*found[:1], *(cause for cause in found[1:_MOST_CAUSES] if cause.share >= _LEAST_SHARE))
