"""A calibration's figures as tables of text, which the terminal and the HTML report both show."""

from collections.abc import Iterator
from dataclasses import fields

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.fitting.design import name_some
from pat_monitor.chemometrics.matching import describe_axis
from pat_monitor.chemometrics.steps import Step
from pat_monitor.chemometrics.summary import Accuracy, PropertySummary, Summary
from pat_monitor.report.listing import Cell, Listing

DIAGNOSTIC_NAMES = {"q": "Q (residual)", "t2": "T2", "leverage": "Leverage", "neighbour": "Nearest neighbour"}
_MOST_TAGS = 100


def overview(calibration: Calibration) -> Listing:
    summary = calibration.summary
    size = "terms" if calibration.method == "mlr" and calibration.recipe else "components"
    method = calibration.method.upper() + (
        f", {calibration.components} {size}" if calibration.components else ""
    )
    steps = summary.preprocess if summary and summary.preprocess else map(_describe_step, calibration.steps)
    facts = {
        "Id": calibration.id,
        "Method": method.removesuffix("s") if calibration.components == 1 else method,
        "Spectrum": None if calibration.axis is None else describe_axis(calibration.axis),
        "Tags": name_some(list(calibration.tags), _MOST_TAGS),
        "Preprocessing": ", ".join(steps),
        "Samples": summary and summary.samples and str(summary.samples),
        "Excluded": calibration.recipe and ", ".join(calibration.recipe.exclude),
        "Cross-validation": summary and summary.validation,
        "Limits": None if calibration.limits else "none: readings are unchecked",
    }
    return Listing("Calibration", (), [(name, str(fact)) for name, fact in facts.items() if fact])


def _describe_step(step: Step) -> str:
    values = (getattr(step, field.name) for field in fields(step))
    return ":".join(
        f"{v:g}" if isinstance(v, float) else str(v) for v in values if isinstance(v, str | int | float)
    )


def performance(calibration: Calibration) -> Listing:
    summaries = {p.name: p for p in calibration.summary.properties} if calibration.summary else {}
    tested = any(p.test for p in summaries.values())
    header = ["Property", "Low", "High", "SEC", "R2", "RMSECV", "R2 CV", *["RMSEP", "SEP", "Bias"] * tested]
    rows = []
    for p in calibration.properties:
        found = summaries.get(p.name)
        crossed, test = (found.cross_validation, found.test) if found else (None, None)
        row: list[Cell] = [p.label]
        row += [end if abs(end) < float("inf") else None for end in (p.low, p.high)]
        row += [found.sec, found.r2] if found else [None, None]
        row += [p.error, crossed.r2 if crossed else None]
        rows.append(row + ([test.rmse, test.sep, test.bias] if test else [None] * 3 * tested))
    return Listing("Performance", header, rows)


def details(calibration: Calibration) -> Iterator[Listing]:
    """Yield every table beyond the overview and the performance."""
    yield from checks(calibration)
    if summary := calibration.summary:
        yield from choices(calibration, summary)
        for found in summary.properties:
            yield from of_property(found, summary)


def checks(calibration: Calibration) -> Iterator[Listing]:
    limits = [
        (DIAGNOSTIC_NAMES[name], limit.warning, limit.alarm) for name, limit in calibration.limits.items()
    ]
    yield Listing("Limits", ("Diagnostic", "Warning", "Alarm"), limits)
    if calibration.tag_estimates:
        yield Listing("Tags that are estimated when missing", (), [(", ".join(calibration.tag_estimates),)])
    suspects = calibration.summary.suspects if calibration.summary else ()
    yield Listing("Outlying samples", ("Sample", "Why"), [(s.label, s.reason) for s in suspects])


def choices(calibration: Calibration, summary: Summary) -> Iterator[Listing]:
    """Yield what cross-validation, a search and a selection had to choose from."""
    yield _components(calibration, summary)
    tried = sorted(summary.search.items(), key=lambda pair: pair[1])
    yield Listing("Preprocessing tried", ("Steps", "RMSECV / SD"), tried)
    criterion = calibration.recipe.criterion if calibration.recipe else ""
    scores = ("Partial F", "p") if criterion == "f" else (criterion.upper().replace("CV", "RMSECV"),)
    header = ("Step", *scores)
    steps = [(step.change or "start", step.score, step.p)[: len(header)] for step in summary.selection]
    yield Listing("Selection", header, steps)


def _components(calibration: Calibration, summary: Summary) -> Listing:
    names = [p.name for p in calibration.properties]
    columns: dict[str, list[float]] = {}
    if summary.x_explained is not None and summary.y_explained is not None:
        columns["Inputs explained, %"] = (100 * summary.x_explained.cumsum()).tolist()
        for name, shares in zip(names, summary.y_explained.T, strict=False):
            columns[f"{name}, %"] = (100 * shares.cumsum()).tolist()
    if summary.cv_errors is not None:
        for name, errors in zip(names or ["inputs"], summary.cv_errors.T, strict=False):
            columns[f"RMSECV {name}"] = errors.tolist()
    rows = [
        [
            f"{size + 1}{' (chosen)' * (size + 1 == calibration.components)}",
            *(column[size] if size < len(column) else None for column in columns.values()),
        ]
        for size in range(max(map(len, columns.values()), default=0))
    ]
    return Listing("Components", ("Components", *columns), rows)


def _bias(accuracy: Accuracy) -> float:
    """Return the bias, or zero where it is only the rounding error of a least-squares fit."""
    return accuracy.bias if abs(accuracy.bias) > 1e-9 * accuracy.rmse else 0.0


def of_property(found: PropertySummary, summary: Summary) -> Iterator[Listing]:
    sets = {
        "Calibration": found.fit,
        "Cross-validation (SECV)": found.cross_validation,
        "Test (SEP)": found.test,
    }
    yield Listing(
        f"{found.name}: errors",
        ("Samples", "Count", "RMSE", "Bias", "Standard error", "R2", "Slope"),
        [(name, a.samples, a.rmse, _bias(a), a.sep, a.r2, a.slope) for name, a in sets.items() if a],
    )
    yield Listing(
        f"{found.name}: coefficients",
        ("Term", "Coefficient", "Standard error", "t", "p", "VIF"),
        [(c.term, c.value, c.std_error, c.t, c.p, c.vif) for c in found.coefficients],
        digits=7,
    )
    if table := found.anova:
        yield Listing(
            f"{found.name}: analysis of variance",
            ("Source", "Sum of squares", "Degrees of freedom", "F", "p"),
            [
                ("Regression", table.ss_regression, table.df_regression, table.f, table.p),
                ("Residual", table.ss_residual, table.df_residual, None, None),
            ],
            digits=6,
        )
    facts: dict[str, Cell] = {
        "Adjusted R2": found.adjusted_r2,
        "Condition number": summary.condition,
        "Robust scale": found.robust_scale,
        "Shapiro-Wilk W of the residuals": found.shapiro_w,
        "Shapiro-Wilk p": found.shapiro_p,
    }
    influences = {"studentized residual": found.studentized, "Cook's distance": found.cooks_distance}
    for name, values in influences.items():
        known = [] if values is None else [(abs(v), row) for row, v in enumerate(values.tolist()) if v == v]
        if known and summary.fitted:
            size, row = max(known)
            facts[f"Largest {name} (sample {summary.fitted.labels[row]})"] = size
    yield Listing(f"{found.name}: checks", (), [fact for fact in facts.items() if fact[1] is not None])
