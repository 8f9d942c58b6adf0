"""`demo`: the simulator and the monitor together, with a live view."""

import math

import click


@click.command()
@click.option("--seconds", type=click.FloatRange(0, 1e6, min_open=True), help="Stop after playing this long.")
@click.option(
    "--speed",
    type=click.FloatRange(1, 20_000),
    default=1800,
    show_default=True,
    help="Plant seconds in a real one.",
)
@click.option(
    "--port", type=click.IntRange(1, 65535), help="For the page and /metrics. [default: a free one]"
)
def demo(seconds: float | None, speed: float, port: int | None) -> None:
    """Watch the monitor follow a simulated reactor, through fouling and a contaminant.

    It needs no files, and leaves none behind. Ctrl-C ends it.
    """
    if math.isnan(speed + (seconds or 0)):
        raise click.UsageError("--seconds and --speed must be numbers.")
    click.echo("Calibrating on simulated samples...")
    import asyncio

    from pat_monitor.cli.demo.show import run_demo

    asyncio.run(run_demo(seconds=seconds, speed=speed, http_port=port))
