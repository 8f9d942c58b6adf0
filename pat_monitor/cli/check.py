"""`check`: all that would keep a configuration from running."""

from pathlib import Path

import click

from pat_monitor.cli.config_options import config_argument
from pat_monitor.errors import raise_problems


@click.command()
@config_argument
@click.option("--offline", is_flag=True, help="Check only the files, and visit no server.")
def check(config: Path, offline: bool) -> None:
    """Test the files, connections, trust, nodes and axes in CONFIG, and score one reading of each stream.

    It writes no node and stores nothing, so the monitor may be running.
    """
    import asyncio
    import logging

    from pat_monitor.daemon.commissioning import examine
    from pat_monitor.files.config_file import load_setup

    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    findings = asyncio.run(examine(load_setup(config), offline=offline))
    for line in findings.results:
        click.echo(line)
    for line in findings.warnings:
        click.echo(f"Warning: {line}")
    raise_problems(str(config), findings.problems, most=200)
    click.echo(f"{config}: no problems found{' in the files' if offline else ''}.")
