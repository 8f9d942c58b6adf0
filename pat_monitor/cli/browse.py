"""`browse`: find the spectra on a server."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pat_monitor.errors import InputError, raise_problems

if TYPE_CHECKING:
    from pat_monitor.config.servers import Server


@click.command()
@click.argument("url")
@click.option(
    "--security",
    type=click.Choice(["encrypt", "sign", "none"]),
    help="[default: none if the server allows it and there is no login, else encrypt]",
)
@click.option("--user", help="Log in with this name.")
@click.option("--password-file", type=click.Path(dir_okay=False, path_type=Path), help="Holds the password.")
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="state",
    show_default=True,
    help="Holds our certificate and the trust list.",
)
@click.option("--certificate-host", help="The name in the server's certificate, if not the address's.")
@click.option("--start", default="i=85", metavar="NODE", help="Look below this node.  [default: Objects]")
@click.option(
    "--limit", type=click.IntRange(1), default=20_000, show_default=True, help="Most nodes to look at."
)
def browse(
    url: str,
    security: str | None,
    user: str | None,
    password_file: Path | None,
    state_dir: Path,
    certificate_host: str | None,
    start: str,
    limit: int,
) -> None:
    """Find the spectra on an OPC UA server, and print a configuration to start from."""
    import asyncio

    from pydantic import ValidationError

    from pat_monitor.config.servers import Server
    from pat_monitor.opcua.channel import FAULTS, explain

    if bool(user) != bool(password_file):
        raise InputError("--user and --password-file go together")
    settings = {"url": url, "security": security or "encrypt", "certificate_host": certificate_host}
    login = {"user": user, "password": {"file": password_file}} if user else {}
    try:
        server = Server.model_validate({**settings, **login})
    except ValidationError as error:
        raise_problems("URL", [one["msg"].removeprefix("Value error, ") for one in error.errors()])
    try:
        lines = asyncio.run(_browse(server, security is None and not user, state_dir, start, limit))
    except FAULTS as error:
        raise InputError(f"{url}: {explain(error)}") from None
    click.echo("\n".join(lines))


async def _browse(server: "Server", may_be_open: bool, state_dir: Path, start: str, limit: int) -> list[str]:
    from pat_monitor.cli.certificates import ask_to_trust
    from pat_monitor.opcua import browsing, channel
    from pat_monitor.opcua.browsing import quoted
    from pat_monitor.opcua.nodes import node_id
    from pat_monitor.opcua.session import Session

    modes = {endpoint.SecurityMode for endpoint in await channel.offered(server)}
    advised: str = server.security
    if may_be_open and channel.MODES["none"] in modes:
        # Only names are read, but the configuration should be as safe as the server allows.
        advised = next(word for word, mode in channel.MODES.items() if mode in modes)
        server = server.model_copy(update={"security": "none"})
    if server.security != "none" or server.user:
        await ask_to_trust(server, state_dir / "pki", None)
    async with Session("plant", server, state_dir / "pki") as session:
        variables, cut_short = await browsing.survey(session, node_id(start, session.namespaces), limit)
        tables = browsing.stream_tables(browsing.spectra(variables), session.namespaces)
    if cut_short:
        click.echo(
            f"Stopped after {limit} nodes. Raise --limit, or narrow the search with --start.", err=True
        )
    if not tables:
        raise InputError(
            f"none of the {len(variables)} variables that this login can see is an array of numbers"
        )

    lines = [f"state_dir = {quoted(str(state_dir))}", "", "[servers.plant]", f"url = {quoted(server.url)}"]
    lines.append(f'security = "{advised}"' + ("" if advised == "none" else "  # see `pat-monitor trust`"))
    if server.certificate_host:
        lines.append(f"certificate_host = {quoted(server.certificate_host)}")
    if server.user and server.password:
        lines += [
            f"user = {quoted(server.user)}",
            f"password = {{ file = {quoted(str(server.password.file))} }}",
        ]
    return lines + tables
