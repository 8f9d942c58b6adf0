"""`run`: the daemon."""

import logging
import os
import signal
from pathlib import Path

import click

from pat_monitor.cli.config_options import config_argument


@click.command()
@config_argument
@click.option("--verbose", is_flag=True, help="Also log what only helps to find a fault.")
def run(config: Path, verbose: bool) -> None:
    """Monitor the streams in CONFIG until stopped. SIGHUP reloads it."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload

    import asyncio

    from pat_monitor.daemon.service import serve

    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "  # journald adds its own
    logging.basicConfig(level=logging.WARNING, format=f"{stamp}%(levelname)s %(message)s")
    logging.getLogger("pat_monitor").setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.getLogger("asyncua").setLevel(logging.WARNING if verbose else logging.CRITICAL)
    asyncio.run(serve(config))
