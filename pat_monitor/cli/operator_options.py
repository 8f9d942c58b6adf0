"""The options that the operators' commands share."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from pat_monitor.cli.client import Client
from pat_monitor.errors import InputError
from pat_monitor.files.read_options import ReadOptions
from pat_monitor.files.times import zone_of

json_option = click.option("--json", "as_json", is_flag=True, help="Print the API's answer as it is.")
property_option = click.option("--property", "name", metavar="NAME", help="Needed if there are several.")
calibration_option = click.option("--calibration", metavar="NAME", help="[default: the live one]")
zone_option = click.option(
    "--time-zone", metavar="ZONE", help="The zone of a time that states none, such as Europe/Berlin."
)


def why_option(*, required: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option("--why", metavar="TEXT", required=required, help="The reason, for the journal.")


def zoned_time(text: str | None, zone: str | None) -> str | None:
    """Spell a typed time with its offset. A zone is never assumed: it could pair the wrong reading."""
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text.strip() if ":" in text else "")  # a date alone is not midnight
    except ValueError:
        raise InputError(f"{text!r} is not a date and time. Write it like 2026-03-04T14:30+01:00.") from None
    if time.tzinfo:
        return time.isoformat()
    if zone is None:
        raise InputError(
            f"{text} states no time zone. End it with Z or an offset like +01:00, or give --time-zone."
        )
    time = time.replace(tzinfo=zone_of(ReadOptions(time_zone=zone)))
    if time.utcoffset() != time.replace(fold=1).utcoffset():
        raise InputError(
            f"The clocks of {zone} change around {text}. End the time with its offset, like +01:00."
        )
    return time.isoformat()


def chosen_property(client: Client, stream: str, name: str | None) -> str:
    if name is not None:
        return name
    names = property_names(client, stream)
    if len(names) != 1:
        raise InputError(f"Name a property with --property. {stream} has: {', '.join(names) or 'none'}.")
    return names[0]


def property_names(client: Client, stream: str) -> list[str]:
    calibrations = client.get("stream", stream=stream)["calibrations"]
    return list(dict.fromkeys(known["name"] for one in calibrations for known in one["properties"]))
