"""`convert`: write any table or instrument file as plain CSV."""

from pathlib import Path

import click

from pat_monitor.cli.calibrate import DESTINATION, SOURCE, check_destinations
from pat_monitor.cli.table_options import table_options
from pat_monitor.files.read_options import ReadOptions


@click.command()
@click.argument("source", type=SOURCE)
@click.option("-o", "--output", type=DESTINATION, help="The CSV file to write. [default: standard output]")
@table_options
def convert(source: Path, output: Path | None, options: ReadOptions) -> None:
    """Print SOURCE as plain CSV, just as the other commands understand it.

    SOURCE is a table, a workbook, a JCAMP-DX, SPC or OPUS file, or a folder of such files.
    """
    from pat_monitor.files.csv_output import table_columns, whole_csv
    from pat_monitor.files.tables import read_table

    check_destinations([output], [source], csv=output)
    table = read_table(source, options)
    with whole_csv(output) as writer:
        for columns in table_columns(table):
            writer.write(columns)
