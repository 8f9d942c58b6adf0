"""A calibration's figures as tables of text, which the terminal and the HTML report both show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.matching import describe_axis
from pat_monitor.chemometrics.steps import Step
from pat_monitor.chemometrics.summary import PropertySummary, Summary

Cell = str | float | None

DIAGNOSTIC_NAMES = {"q": "Q (residual)", "t2": "T2", "leverage": "Leverage", "neighbour": "Nearest neighbour"}
_MOST_ROWS = 40


@dataclass(frozen=True)
class Listing:
    """A titled table. Its first column names the rows."""

    title: str
    header: Sequence[str]  # empty for a list of facts
    cells: Sequence[Sequence[Cell]]
    digits: int = 4

    @property
    def rows(self) -> list[list[str]]:
        rows = [[self._spell(cell) for cell in row] for row in self.cells[:_MOST_ROWS]]
        if more := len(self.cells) - len(rows):
            rows.append([f"and {more} more", *[""] * (len(rows[0]) - 1)])
        return rows

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so align to the right."""
        return [not any(isinstance(cell, str) for cell in column) for column in zip(*self.cells, strict=True)]

    def _spell(self, cell: Cell) -> str:
        if isinstance(cell, str | int):
            return str(cell)
        return "-" if cell is None or cell != cell else f"{cell:.{self.digits}g}"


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
        "Tags": ", ".join(calibration.tags),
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
        row: list[Cell] = [f"{p.name} ({p.unit})" if p.unit else p.name]
        row += [end if abs(end) < float("inf") else None for end in (p.low, p.high)]
        row += [
            found.sec if found else None,
            found.r2 if found else None,
            p.error,
            crossed.r2 if crossed else None,
        ]
        rows.append(row + ([test.rmse, test.sep, test.bias] if test else [None] * 3 * tested))
    return Listing("Performance", header, rows)


def details(calibration: Calibration) -> Iterator[Listing]:
    """Yield every table beyond the overview and the performance."""
    limits = [
        (DIAGNOSTIC_NAMES[name], limit.warning, limit.alarm) for name, limit in calibration.limits.items()
    ]
    yield Listing("Limits", ("Diagnostic", "Warning", "Alarm"), limits)
    if calibration.tag_estimates:
        yield Listing("Tags that are estimated when missing", (), [(", ".join(calibration.tag_estimates),)])
    if summary := calibration.summary:
        yield _components(calibration, summary)
        yield Listing(
            "Preprocessing tried", ("Steps", "RMSECV / SD"), sorted(summary.search.items(), key=_second)
        )
        criterion = calibration.recipe.criterion if calibration.recipe else ""
        yield Listing(
            "Selection",
            ("Step", {"cv": "RMSECV", "f": "Partial F"}.get(criterion, criterion.upper()), "p"),
            [(step.change or "start", step.score, step.p) for step in summary.selection],
        )
        for found in summary.properties:
            yield from _of_property(found, summary)
        yield Listing("Outlying samples", ("Sample", "Why"), [(s.label, s.reason) for s in summary.suspects])


def _second(pair: tuple[str, float]) -> float:
    return pair[1]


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


def _of_property(found: PropertySummary, summary: Summary) -> Iterator[Listing]:
    sets = {
        "Calibration": found.fit,
        "Cross-validation (SECV)": found.cross_validation,
        "Test (SEP)": found.test,
    }
    yield Listing(
        f"{found.name}: errors",
        ("Samples", "Count", "RMSE", "Bias", "Standard error", "R2", "Slope"),
        [(name, a.samples, a.rmse, a.bias, a.sep, a.r2, a.slope) for name, a in sets.items() if a],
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
    for name, values in (
        ("studentized residual", found.studentized),
        ("Cook's distance", found.cooks_distance),
    ):
        known = [] if values is None else [(abs(v), row) for row, v in enumerate(values.tolist()) if v == v]
        if known and summary.fitted:
            size, row = max(known)
            facts[f"Largest {name} (sample {summary.fitted.labels[row]})"] = size
    yield Listing(f"{found.name}: checks", (), [fact for fact in facts.items() if fact[1] is not None])
