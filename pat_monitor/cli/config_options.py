"""The arguments of every command that takes a configuration."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pat_monitor.errors import InputError
from pat_monitor.files.times import parse_time

if TYPE_CHECKING:
    from pat_monitor.config.site import Site

config_argument = click.argument("config", type=click.Path(dir_okay=False, path_type=Path))
stream_option = click.option("--stream", metavar="NAME", help="Needed if there are several.")


def period_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --from and --to to a command, which gets them as `period`, in microseconds."""

    @click.option("--from", "first", metavar="TIME", help="Such as 2026-03-04T14:30Z. UTC unless it says.")
    @click.option("--to", "last", metavar="TIME", help="Up to, but without, this time.")
    @functools.wraps(command)
    def with_period(*arguments: Any, first: str | None, last: str | None, **values: Any) -> Any:
        try:
            period = parse_time(first) if first else -(2**62), parse_time(last) - 1 if last else 2**62
        except InputError:
            raise InputError(
                "--from and --to take times like 2026-03-04 or 2026-03-04T14:30+01:00."
            ) from None
        if period[0] > period[1]:
            raise InputError(f"--from {first} is not before --to {last}.")
        return command(*arguments, period=period, **values)

    return with_period


def chosen_stream(site: "Site", name: str | None) -> str:
    if name is None and len(site.streams) == 1:
        return next(iter(site.streams))
    if name is None or name not in site.streams:
        missing = "Name a stream with --stream" if name is None else f"There is no stream {name!r}"
        raise InputError(f"{missing}. The configuration has: {', '.join(site.streams)}.")
    return name
