"""`simulate`: a plant to try the monitor on."""

import math
from pathlib import Path

import click

from pat_monitor.cli.calibrate import SOURCE
from pat_monitor.cli.table_options import table_options
from pat_monitor.errors import InputError, raise_problems
from pat_monitor.files.read_options import ReadOptions
from pat_monitor.files.times import parse_time

_POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command()
@click.argument("scenario", required=False)
@click.option("--list", "list_scenarios", is_flag=True, help="Show the named scenarios, and stop.")
@click.option("--port", type=click.IntRange(1, 65535), default=4840, show_default=True, help="On 127.0.0.1.")
@click.option("--speed", type=_POSITIVE, default=1.0, show_default=True, help="Plant seconds in a real one.")
@click.option("--hours", type=_POSITIVE, help="Plant time to play, in place of the scenario's.")
@click.option("--period", type=_POSITIVE, metavar="SECONDS", help="Plant time between readings.")
@click.option("--seed", type=click.IntRange(min=0), help="Another seed gives other noise.")
@click.option(
    "--start", metavar="TIME", help='First timestamp, or "now". [default: a table\'s at --speed, or now]'
)
@click.option(
    "--wait", is_flag=True, help="Play only as a subscribed client takes it, so that it misses nothing."
)
@click.option("--table", type=SOURCE, help="Serve these spectra or tags in place of the reactor.")
@click.option("--lab", type=SOURCE, help="The lab table that goes with --table.")
@click.option("--target", "targets", metavar="NAME", multiple=True, help="A property in --lab or --table.")
@click.option(
    "--write",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Serve nothing: write calibration samples, a configuration and the run's tables.",
)
@click.option("--force", is_flag=True, help="Let --write replace files.")
@table_options
def simulate(
    *,
    scenario: str | None,
    list_scenarios: bool,
    port: int,
    speed: float,
    hours: float | None,
    period: float | None,
    seed: int | None,
    start: str | None,
    wait: bool,
    table: Path | None,
    lab: Path | None,
    targets: tuple[str, ...],
    folder: Path | None,
    force: bool,
    options: ReadOptions,
) -> None:
    """Serve a simulated reactor, analyzer and lab over OPC UA.

    SCENARIO is a name from --list or a TOML file; the default is `fouling`. With --table, its faults
    are laid over your own rows, which repeat to fill it. With no scenario, a table is played once as it is.
    """
    import asyncio

    from pat_simulators.records import HOUR_US
    from pat_simulators.scenario import ScenarioError, load_scenario, shipped_names
    from pat_simulators.simulation import Simulation

    from pat_monitor.cli.simulate import actions
    from pat_monitor.cli.simulate.tables import read_recording

    if list_scenarios:
        for name in shipped_names():
            click.echo(f"{name:18}{load_scenario(name).description}")
        return
    if (lab or targets) and not table:
        raise click.UsageError("--lab and --target go with --table; the reactor has its own lab.")
    if lab and not targets:
        raise click.UsageError("Name each property of the --lab table with --target.")
    if math.isnan(speed):
        raise click.BadParameter("nan is not a speed.", param_hint="--speed")
    start_us = None if start in (None, "now") else _time_us(str(start), options)

    try:
        name = scenario or ("healthy" if table else "fouling")
        plan = load_scenario(name, duration_h=hours, period_s=period, seed=seed)
        if table:
            recording, first_us = read_recording(
                table, lab, targets, options, period_s=period, usual_period_s=plan.period_s, start_us=start_us
            )
            if not scenario and not hours:
                plan = plan.model_copy(update={"duration_h": recording.length_us / HOUR_US})
            simulation = Simulation(plan, recording)
            # In real time, a table's own timestamps would look like an analyzer's clock that is wrong.
            start_us = start_us if start or (speed == 1 and not folder) else first_us
        else:
            simulation = Simulation(plan)
    except ScenarioError as error:
        raise_problems(error.where, error.problems)
    if folder:
        actions.write_folder(folder, simulation, port=port, start_us=start_us, force=force)
    else:
        asyncio.run(
            actions.serve_until_stopped(simulation, port=port, speed=speed, start_us=start_us, wait=wait)
        )


def _time_us(text: str, options: ReadOptions) -> int:
    try:
        return parse_time(text, options)
    except InputError as error:
        raise click.BadParameter(str(error), param_hint="--start") from None
