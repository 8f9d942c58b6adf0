"""`replay`: recorded readings and lab values through the monitor's own core."""

import sys
from pathlib import Path

import click

from pat_monitor.cli.table_options import table_options
from pat_monitor.files.read_options import ReadOptions


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("table", type=click.Path(path_type=Path))
@click.option("--lab", type=click.Path(path_type=Path), required=True, help="The table of lab values.")
@table_options
def replay(file: Path, table: Path, lab: Path, options: ReadOptions) -> None:
    """Predict each row of TABLE with the calibration in FILE, correcting drift as the monitor would."""
    from dataclasses import replace

    import numpy as np

    from pat_monitor.config.streams import Lab
    from pat_monitor.files.calibration_file import load_calibration
    from pat_monitor.files.csv_output import CsvWriter
    from pat_monitor.files.lab_tables import read_lab
    from pat_monitor.files.tables import bind_table, read_table
    from pat_monitor.history.export import unpack
    from pat_monitor.history.store import Store
    from pat_monitor.replay.player import Player
    from pat_monitor.replay.tables import STREAM, default_setup, table_readings, time_order

    calibration, readings = load_calibration(file, samples=False), read_table(table, options)
    bind_table(calibration, readings)
    order, times_us = time_order(readings)
    values = read_lab(
        lab, options, stream=STREAM, properties=[known.name for known in calibration.properties]
    )
    with Store(None) as store:
        player = Player(default_setup(calibration, file.stem, Lab(mode="automatic")), store, int(times_us[0]))
        blocks = player.play(table_readings(readings, STREAM, calibration.tags), values)
        rows = [row for block in blocks for row in block]
    results = unpack([rows[place] for place in np.argsort(order).tolist()], {calibration.id: calibration})
    assert readings.times_us is not None
    CsvWriter(sys.stdout.buffer).write(replace(results, times_us=readings.times_us).columns(ids=readings.ids))


COMMANDS = [replay]
