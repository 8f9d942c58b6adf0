"""Fitted scikit-learn and chemotools transformers as our own steps. Neither library is imported."""

from typing import Any, Literal

import numpy as np

from pat_monitor.chemometrics import steps


def class_of(part: Any) -> tuple[str, str]:
    """Return an object's library and exact class. A subclass is not accepted, as it may do anything."""
    return type(part).__module__.partition(".")[0], type(part).__name__


def as_step(part: Any, points: int) -> steps.Step | None:
    """Return the step that does what `part` does to `points` variables, or None if there is none."""
    ones = np.ones(points)

    def scaling(centre: Any, scale: Any) -> steps.Affine:
        factor = ones if scale is None else 1 / np.asarray(scale, np.float64)
        return steps.Affine(factor=factor, offset=0 * ones if centre is None else -centre * factor)

    match class_of(part):
        case "sklearn", "StandardScaler":
            return scaling(part.mean_ if part.with_mean else None, part.scale_)
        case "sklearn", "RobustScaler":
            return scaling(part.center_, part.scale_)
        case "sklearn", "MaxAbsScaler" if not getattr(part, "clip", False):
            return scaling(None, part.scale_)
        case "sklearn", "MinMaxScaler" if not part.clip:
            return steps.Affine(factor=part.scale_, offset=part.min_)
        case "sklearn", "Normalizer":
            return _normalise({"l1": 1, "l2": 2, "max": np.inf}[part.norm])
        case "chemotools", "ParetoScaler":
            return scaling(part.mean_, part.scale_)
        case "chemotools", "SubtractReference" if not part.scale_reference:
            return scaling(part.reference_, None)
        case "chemotools", "StandardNormalVariate":
            return steps.Snv(ddof=0)
        case "chemotools", "SavitzkyGolay":
            return _savgol(part, part.polyorder_, part.deriv_)
        case "chemotools", "SavitzkyGolayFilter":
            return _savgol(part, part.polyorder_, 0)
        case "chemotools", "MeanFilter" if part.mode != "reflect":
            return _savgol(part, 0, 0)
        case "chemotools", "MultiplicativeScatterCorrection" if part.weights is None:
            return steps.Scatter(reference=part.reference_)
        case "chemotools", "ExtendedMultiplicativeScatterCorrection" if part.weights is None:
            return steps.Scatter(
                reference=part.reference_, order=part.order, along="index", interferents=part.interferences
            )
        case "chemotools", "PolynomialCorrection" if part.indices is None:
            return steps.Detrend(order=part.order, along="index")
        case "chemotools", "AsLs":
            return steps.Baseline(smoothness=part.lam, asymmetry=part.penalty, iterations=100)
        case "chemotools", "NormScaler":
            return _normalise(part.l_norm)
        case "chemotools", "PointScaler":
            return steps.Normalise(by="mean", points=(int(part.point_index_) % points,))
        case "chemotools", "BandScaler" if part.aggregation == "mean" and not part.baseline_correction:
            return steps.Normalise(
                by="mean", points=tuple(range(points)[part.start_index_ : part.end_index_])
            )
        case "chemotools", "IntensityConversion" if part.output_unit in ("absorbance", "pseudoabsorbance"):
            return steps.Absorbance() if part.input_unit in ("transmittance", "reflectance") else None
        case ("sklearn" | "chemotools", _) if hasattr(part, "get_support"):
            return steps.Keep(points=tuple(part.get_support(indices=True).tolist()))
    return None


def _savgol(part: Any, order: int, derivative: int) -> steps.Savgol:
    return steps.Savgol(window=part.window_length_, order=order, derivative=derivative, edges=part.mode)


def _normalise(order: float) -> steps.Normalise | None:
    kinds: dict[float, Literal["area", "norm", "max"]] = {1: "area", 2: "norm", np.inf: "max"}
    return steps.Normalise(by=kinds[order]) if order in kinds else None
