"""A calibration's HTML report."""

from pat_monitor.chemometrics.calibration import Calibration
from pat_monitor.chemometrics.summary import Summary
from pat_monitor.report import calibration_plots as plots
from pat_monitor.report import calibration_tables as tables
from pat_monitor.report.page import Chapter, page


def calibration_report(calibration: Calibration, name: str = "Calibration") -> str:
    """Return one self-contained HTML page with the calibration's figures and plots."""
    summary = calibration.summary or Summary(samples=0, validation="none")
    found = {p.name: p for p in summary.properties}
    properties = [
        Chapter(
            known.name,
            [*plots.accuracy(calibration, summary, column), *plots.coefficients(calibration, column)],
            list(tables.of_property(found[known.name], summary)) if known.name in found else [],
        )
        for column, known in enumerate(calibration.properties)
    ]
    sections = [
        Chapter("Summary", listings=[tables.overview(calibration), tables.performance(calibration)]),
        Chapter("Spectra", list(plots.spectra(calibration))),
        Chapter(
            "Model size",
            list(plots.components(calibration, summary)),
            list(tables.choices(calibration, summary)),
        ),
        *properties,
        Chapter(
            "Outliers and limits",
            list(plots.diagnostics(calibration, summary)),
            list(tables.checks(calibration)),
        ),
        Chapter("Loadings", list(plots.loadings(calibration, summary))),
    ]
    subtitle = f"pat-monitor calibration report, id {calibration.id}"
    return page(name, sections, subtitle=subtitle, warnings=summary.warnings)
