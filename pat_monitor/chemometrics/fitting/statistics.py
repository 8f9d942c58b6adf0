"""The figures by which a fit is judged."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from pat_monitor.chemometrics.arrays import Floats, rms
from pat_monitor.chemometrics.fitting.mlr import Regression
from pat_monitor.chemometrics.model import Model
from pat_monitor.chemometrics.summary import Accuracy, Anova, Coefficient, PropertySummary

_MOST_FOR_SHAPIRO = 5000  # its p-value is not known for more


def number(value: float | np.floating | Floats) -> float | None:
    """A statistic that is not defined, such as 0 / 0, is None."""
    return float(value) if math.isfinite(value) else None


@np.errstate(all="ignore")
def accuracy(predictions: Floats, references: Floats) -> Accuracy | None:
    """Compare the pairs that have both numbers. R2 is one less the squared error over the variance."""
    both = np.isfinite(predictions) & np.isfinite(references)
    if not both.any():
        return None
    errors, about, predicted = (predictions - references)[both], references[both], predictions[both]
    about, predicted = about - about.mean(), predicted - predicted.mean()
    return Accuracy(
        samples=len(errors),
        rmse=rms(errors),
        bias=errors.mean(),
        sep=number(errors.std(ddof=1)) if len(errors) > 1 else None,
        r2=number(1 - errors @ errors / (about @ about)),
        slope=number(about @ predicted / (predicted @ predicted)),
    )


@np.errstate(all="ignore")
def describe_fit(
    name: str,
    y: Floats,
    residuals: Floats,
    leverage: Floats,
    weights: Floats,
    parameters: float,
    *,
    centred: bool,
) -> PropertySummary:
    """Return one target's ANOVA and residual statistics, for a fit that uses up `parameters`."""
    dof = np.float64(len(y) - parameters if len(y) - parameters > 1e-6 else np.nan)
    weighted, hat = residuals * np.sqrt(weights), leverage * weights
    rss = np.float64(weighted @ weighted)
    total = np.float64(weights @ (y - np.average(y, weights=weights) * centred) ** 2)
    f = (total - rss) / np.float64(parameters - centred) / (rss / dof)
    internal = weighted**2 / (rss / dof * (1 - hat))
    fit = accuracy(y - residuals, y)
    assert fit is not None
    shapiro_w, shapiro_p = _shapiro(weighted)
    return PropertySummary(
        name=name,
        sec=number(np.sqrt(rss / dof)),
        r2=number(1 - rss / total),
        adjusted_r2=number(1 - rss / dof / (total / (len(y) - centred))),
        fit=fit,
        anova=Anova(
            ss_regression=total - rss,
            df_regression=parameters - centred,
            ss_residual=rss,
            df_residual=len(y) - parameters,
            f=number(f),
            p=number(special.fdtrc(parameters - centred, dof, f)),
        ),
        shapiro_w=shapiro_w,
        shapiro_p=shapiro_p,
        studentized=np.sign(weighted) * np.sqrt(internal * (dof - 1) / (dof - internal)),
        cooks_distance=internal * hat / ((1 - hat) * parameters),
    )


def _shapiro(residuals: Floats) -> tuple[float | None, float | None]:
    if not 3 <= len(residuals) <= _MOST_FOR_SHAPIRO or not np.ptp(residuals):
        return None, None
    from scipy.stats import shapiro  # takes a second to import

    result = shapiro(residuals / np.ptp(residuals))
    return number(result.statistic), number(result.pvalue)


@np.errstate(all="ignore")
def collinearity(regression: Regression) -> tuple[float | None, Floats]:
    """Return the condition number of the standardised terms, and each term's variance inflation."""
    columns = regression.problem.standardised()[0]
    if not 0 < columns.shape[1] < len(columns):
        return None, np.full(columns.shape[1], np.nan)
    _, values, directions = np.linalg.svd(columns, full_matrices=False)
    return number(values[0] / values[-1]), ((directions.T / values) ** 2).sum(axis=1)


@np.errstate(all="ignore")
def with_coefficients(
    summary: PropertySummary, regression: Regression, target: int, vif: Floats
) -> PropertySummary:
    """Add an MLR's coefficients, in the units of the target and the preprocessed inputs."""
    problem, solution = regression.problem, regression.solution
    names, values = regression.names, solution.slopes[:, target]
    variances = (solution.root**2).sum(axis=1)
    if solution.root.shape[1] < len(names):  # some directions are known from the prior alone
        variances *= np.nan
    if problem.intercept:
        at_origin = 1 / len(problem.y) + ((problem.centre(problem.terms) @ solution.root) ** 2).sum()
        names, values = ["(intercept)", *names], np.r_[solution.intercept[target], values]
        variances, vif = np.r_[at_origin, variances], np.r_[np.nan, vif]
    errors = solution.sigma[target] * np.sqrt(variances)
    t = values / errors
    p = 2 * special.stdtr(len(problem.y) - solution.parameters, -np.abs(t))
    coefficients = tuple(
        Coefficient(
            term=name,
            value=values[i],
            std_error=number(errors[i]),
            t=number(t[i]),
            p=number(p[i]),
            vif=number(vif[i]),
        )
        for i, name in enumerate(names)
    )
    return replace(
        summary,
        coefficients=coefficients,
        robust_scale=solution.robust_scale,
        robust_weights=solution.robust_weights,
    )


@np.errstate(all="ignore")
def explained(inputs: Floats, scores: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return each component's share of the variance of the inputs, and of each target."""
    unit, y = scores / np.linalg.norm(scores, axis=0), y - y.mean(axis=0)
    of_inputs = ((unit.T @ inputs) ** 2).sum(axis=1) / np.vdot(inputs, inputs)
    return of_inputs, (unit.T @ y) ** 2 / (y**2).sum(axis=0)


@np.errstate(all="ignore")
def importance(model: Model, y_explained: Floats) -> Floats:
    """Return each variable's importance in projection (VIP), whose mean square is 1."""
    assert model.rotation is not None
    weights = np.linalg.qr(model.rotation)[0]  # the PLS weights are the rotation made orthonormal in order
    share = y_explained.sum(axis=1)
    vip: Floats = np.sqrt(len(weights) * (weights**2 @ share) / share.sum())
    return vip
