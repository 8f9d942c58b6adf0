"""`backup` and `journal`: commands on the state folder, which work whether or not the monitor runs."""

import sys
from itertools import islice
from pathlib import Path

import click

from pat_monitor.cli.config_options import config_argument, period_options


@click.command()
@config_argument
@click.argument("folder", type=click.Path(path_type=Path))
def backup(config: Path, folder: Path) -> None:
    """Copy the state to a new FOLDER. To restore it, stop the monitor and put it in state_dir's place."""
    from pat_monitor.files.config_file import load_site
    from pat_monitor.store.store import Store

    with Store(load_site(config).state_dir, read_only=True) as store:
        store.back_up(folder)
    with Store(folder, read_only=True) as copy:
        serial, head = copy.journal.verify()
    click.echo(f"Copied the state to {folder}. Its journal has {serial} entries, and ends in {head}.")


@click.command()
@config_argument
@click.option("--stream", metavar="NAME", help="Only this stream's entries.")
@period_options
@click.option("--verify", is_flag=True, help="Print no entries, but check that none was changed or removed.")
@click.option(
    "--anchor", metavar="HASH", help="Also check that the journal still holds a hash noted earlier."
)
def journal(
    config: Path, stream: str | None, period: tuple[int, int], verify: bool, anchor: str | None
) -> None:
    """Print who changed what, when and why, as CSV."""
    import numpy as np

    from pat_monitor.files.config_file import load_site
    from pat_monitor.files.csv_output import Column, CsvWriter, time_column
    from pat_monitor.store.store import Store

    with Store(load_site(config).state_dir, read_only=True) as store:
        if verify or anchor:
            serial, head = store.journal.verify(anchor)
            click.echo(f"The journal is whole: {serial} entries. Keep its last hash elsewhere: {head}")
            return
        writer = CsvWriter(sys.stdout.buffer)
        entries = (one for one in store.journal.entries(stream) if period[0] <= one.time_us <= period[1])
        while True:
            page = list(islice(entries, 1000))
            columns: list[tuple[str, Column]] = [
                ("serial", np.array([one.serial for one in page], np.int64)),
                ("timestamp", time_column(np.array([one.time_us for one in page], np.int64))),
            ]
            for name in ("who", "action", "stream", "subject", "why", "detail", "hash"):
                columns.append((name, [getattr(one, name) for one in page]))
            writer.write(columns)
            if not page:
                return
