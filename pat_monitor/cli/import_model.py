"""`import`: make a calibration from a table of coefficients."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import click

from pat_monitor.cli.calibrate import DESTINATION, SOURCE, check_destinations, save_and_tell, units_by_target
from pat_monitor.cli.table_options import table_options
from pat_monitor.errors import InputError
from pat_monitor.files.read_options import ReadOptions


@click.command("import")
@click.argument("coefficients", type=SOURCE)
@click.option(
    "-o", "--output", type=DESTINATION, required=True, help="The calibration file to write (.patcal)."
)
@click.option(
    "--target", "targets", metavar="NAME", multiple=True, help="A property to take or name. Repeatable."
)
@click.option("--unit", "units", metavar="[NAME=]UNIT", multiple=True, help="A target's unit. Repeatable.")
@click.option("--intercept", type=float, multiple=True, help="If the table has none. One for each target.")
@click.option(
    "--preprocess", metavar="STEP", multiple=True, help="What was done to the spectra, as for `calibrate`."
)
@click.option(
    "--derivative-along",
    type=click.Choice(["rising", "falling"], case_sensitive=False),
    help="The direction of the axis in which the model took its first derivative. "
    "[default: as the lab values show, or else as both tables are listed]",
)
@click.option("--spectra", type=SOURCE, help="The raw training spectra or tags. They give the limits.")
@click.option(
    "--reference", type=SOURCE, help="Their lab values, if not in that table. They give the intervals."
)
@table_options
def import_model(
    coefficients: Path,
    output: Path,
    targets: tuple[str, ...],
    units: tuple[str, ...],
    intercept: tuple[float, ...],
    preprocess: tuple[str, ...],
    derivative_along: Literal["rising", "falling"] | None,
    spectra: Path | None,
    reference: Path | None,
    options: ReadOptions,
) -> None:
    """Make a calibration from the COEFFICIENTS of a model that was fitted in other software."""
    from pat_monitor.files.importing.coefficients import read_coefficients
    from pat_monitor.files.importing.regressions import from_coefficients
    from pat_monitor.files.samples import read_samples
    from pat_monitor.files.tables import stream_table

    check_destinations([output], [coefficients, spectra, reference])
    if reference and not spectra:
        raise InputError("--reference needs --spectra, the table of the samples that its values belong to.")
    table = read_coefficients(coefficients, targets, options)
    samples = None
    if spectra:
        known = table.targets
        if not reference:  # the table of spectra may hold the lab values of only some
            known = list(filter(next(stream_table(spectra, options)).find, known))
        samples = read_samples(spectra, reference, targets=known or None, tags=table.tags, options=options)
        samples = replace(samples, targets=tuple(known))  # as the coefficients spell them
    calibration = from_coefficients(
        table,
        intercept=intercept,
        preprocess=preprocess,
        direction=derivative_along,
        units=units_by_target(units, tuple(table.targets)),
        samples=samples,
    )
    save_and_tell(calibration, output)
