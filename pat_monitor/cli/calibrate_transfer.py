"""`transfer`: move a calibration to a second instrument."""

from pathlib import Path

import click

import pat_monitor
from pat_monitor.cli.calibrate import DESTINATION, SOURCE, check_destinations, save_and_tell
from pat_monitor.cli.table_options import table_options
from pat_monitor.files.read_options import ReadOptions


@click.command()
@click.argument("file", type=SOURCE)
@click.argument("first", type=SOURCE)
@click.argument("second", type=SOURCE)
@click.option(
    "-o", "--output", type=DESTINATION, required=True, help="The calibration for the second instrument."
)
@click.option("--window", default=11, show_default=True, help="The points that each point is estimated from.")
@table_options
def transfer(file: Path, first: Path, second: Path, output: Path, window: int, options: ReadOptions) -> None:
    """Move the calibration in FILE to another instrument.

    FIRST and SECOND hold the same samples, measured on the calibration's instrument and on the other one.
    """
    check_destinations([output], [file, first, second])
    pairs = (pat_monitor.read_samples(path, targets=None, options=options) for path in (first, second))
    save_and_tell(pat_monitor.transfer(pat_monitor.load_calibration(file), *pairs, window=window), output)
