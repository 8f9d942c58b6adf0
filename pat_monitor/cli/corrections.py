"""`approve`, `reset`, `revisions`, `rollback` and `promote`: change control."""

import click

from pat_monitor.cli.client import Client, client_options
from pat_monitor.cli.config_options import stream_option
from pat_monitor.cli.operator_options import (
    calibration_option,
    chosen_property,
    json_option,
    property_option,
    why_option,
    zone_option,
    zoned_time,
)
from pat_monitor.cli.printing import plain, print_json, print_table, report, say, to_second


@click.command()
@client_options
@click.argument("proposal", required=False)
@stream_option
@why_option(required=False)
def approve(client: Client, proposal: str | None, stream: str | None, why: str | None) -> None:
    """Put a proposed correction or calibration in force.

    Without PROPOSAL, list those that wait. Quoting one makes sure that you approve what you reviewed.
    """
    stream = client.stream(stream)
    if proposal:
        return report(
            client.post("approve", stream=stream, proposal=proposal, why=why), f"Approved {proposal}"
        )
    answer, rows = client.get("stream", stream=stream), []
    if pending := answer["pending"]:
        rows.append((pending["proposal"], f"publish the calibrations {', '.join(pending['calibrations'])}"))
    for known in (known for one in answer["calibrations"] for known in one["properties"]):
        if (correction := known["correction"]) and correction["proposal"]:
            move = f"from {plain(known['value'])} to {plain(correction['proposed_value'])} {known['unit']}"
            effect = f"correct {known['name']} {move if known['value'] is not None else ''}".strip()
            held = f"; held because {correction['held']}" if correction["held"] else ""
            rows.append((correction["proposal"], f"{effect}, on {correction['pairs']} lab pairs{held}"))
    if not rows:
        return say(f"Nothing of {stream} waits for approval.")
    print_table(("proposal", "it would"), rows)
    say("Nothing was approved. Run this again with the proposal that you approve.")


@click.command()
@client_options
@stream_option
@click.option("--property", "name", metavar="NAME", help="[default: all]")
@click.option("--at", metavar="TIME", help="When the maintenance ended. [default: now]")
@zone_option
@why_option(required=True)
def reset(
    client: Client, stream: str | None, name: str | None, at: str | None, time_zone: str | None, why: str
) -> None:
    """Start a correction afresh, as after cleaning the probe."""
    stream, at = client.stream(stream), zoned_time(at, time_zone)
    answer = client.post("reset", stream=stream, property=name, at=at, why=why)
    report(answer, f"Reset {name or 'every property'} of {stream}, as of {at or 'now'}")


@click.command()
@client_options
@stream_option
@property_option
@calibration_option
@click.option(
    "--count", type=click.IntRange(1, 1000), default=20, show_default=True, help="How many to list."
)
@click.option("--through", type=click.IntRange(0), metavar="REVISION", help="The newest to list.")
@json_option
def revisions(client: Client, stream: str | None, name: str | None, as_json: bool, **which: object) -> None:
    """List a correction's revisions, newest first."""
    stream = client.stream(stream)
    answer = client.get("revisions", stream=stream, property=chosen_property(client, stream, name), **which)
    if as_json:
        return print_json(answer)
    print_table(
        ("revision", "time", "shift", "who", "why"),
        ((r["revision"], to_second(r["time"]), r["shift"], r["who"], r["why"]) for r in answer["revisions"]),
    )


@click.command()
@client_options
@click.argument("revision", type=click.IntRange(0))
@stream_option
@property_option
@calibration_option
@why_option(required=True)
def rollback(client: Client, revision: int, stream: str | None, name: str | None, **rest: object) -> None:
    """Put an earlier REVISION of a correction in force again.

    The lab values that came after it are set aside. Revision 0 is no correction.
    """
    stream = client.stream(stream)
    name = chosen_property(client, stream, name)
    answer = client.post("rollback", stream=stream, property=name, revision=revision, **rest)
    report(answer, f"Rolled {name} of {stream} back to revision {revision}")


@click.command()
@client_options
@click.argument("calibration")
@stream_option
@click.option("--replacing", metavar="NAME", help="The live calibration, if several predict the same.")
@why_option(required=True)
def promote(client: Client, calibration: str, stream: str | None, **rest: object) -> None:
    """Make a shadow CALIBRATION live, and put the live one in shadow."""
    stream = client.stream(stream)
    answer = client.post("promote", stream=stream, calibration=calibration, **rest)
    report(answer, f"{calibration} is now live on {stream}")
