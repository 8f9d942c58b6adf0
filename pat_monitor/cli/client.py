"""How the operators' commands reach the running monitor."""

import functools
import json
import os
import ssl
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import click

from pat_monitor.cli.config_options import chosen_stream, config_argument
from pat_monitor.errors import InputError

if TYPE_CHECKING:
    from pat_monitor.config.site import Site

TOKEN_VARIABLE = "PAT_MONITOR_TOKEN"
_TIMEOUT_S = 60
_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Client:
    """Calls the running monitor's HTTP API for an operator's command."""

    site: "Site"
    token: str

    def stream(self, name: str | None) -> str:
        """Return `name`, or the only stream. The daemon checks the name, as the file may have changed."""
        return name or chosen_stream(self.site, None)

    def get(self, endpoint: str, **query: object) -> Any:
        return self._ask("GET", f"{endpoint}?{urlencode(_given(query), errors='replace')}", None)

    def post(self, endpoint: str, **body: object) -> Any:
        if not self.token:
            raise InputError(
                f"A change needs a token. Give --token-file, or set {TOKEN_VARIABLE}. "
                "`pat-monitor token NAME` makes one."
            )
        return self._ask("POST", endpoint, json.dumps(_given(body)))

    def _ask(self, method: str, path: str, body: str | None) -> Any:
        address = self.site.http.listen
        headers = self._authorization(method)
        with closing(self._connection()) as connection:
            try:
                connection.connect()
            except OSError as error:
                raise InputError(
                    f"Can't reach the monitor at {address}: {error.strerror or error}. "
                    "Check that it is running with this configuration."
                ) from None
            try:
                connection.request(
                    method, f"/api/v1/{path}", body, headers | {"Content-Type": "application/json"}
                )
                response = connection.getresponse()
                answer = json.load(response)
                if response.status >= 400:
                    raise InputError(answer["error"])
            except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
                unsure = " The change may have been made: check before you repeat it." if body else ""
                raise InputError(
                    f"{address} did not answer as the monitor does ({error}). Look at its log.{unsure}"
                ) from None
        return answer

    @property
    def _host(self) -> str:
        return _EVERY_ADDRESS.get(self.site.http.host, self.site.http.host)

    def _authorization(self, method: str) -> dict[str, str]:
        http = self.site.http
        if not self.token:
            return {}
        if not http.exposes_tokens(self._host):
            return {"Authorization": f"Bearer {self.token}"}
        if method == "GET" and http.read_without_token:
            return {}
        raise InputError(
            f"Your token would cross the network to {http.listen} unencrypted, so it was not sent. Set "
            'tls_certificate and tls_key under [http], or accept that by adding security = "none" there.'
        )

    def _connection(self) -> HTTPConnection:
        http, host = self.site.http, self._host
        if http.tls_certificate is None:
            return HTTPConnection(host, http.port, timeout=_TIMEOUT_S)
        # The configured certificate alone is trusted, not its issuers, so the names on it don't matter.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        own, end, _ = http.tls_certificate.read_text("ascii", "ignore").partition(ssl.PEM_FOOTER)
        try:
            context.load_verify_locations(cadata=own + end)
        except (ssl.SSLError, ValueError):
            raise InputError(f"{http.tls_certificate} holds no certificate in PEM. Check the path.") from None
        return HTTPSConnection(host, http.port, timeout=_TIMEOUT_S, context=context)


def _given(values: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in values.items() if value is not None}


def _token(file: Path | None) -> str:
    text = os.environ.get(TOKEN_VARIABLE, "")
    if file:
        with file.open(encoding="utf-8-sig", errors="replace") as opened:
            text = opened.read(1000)
    token = text.strip()
    if (file and not token) or not all("!" <= letter <= "~" for letter in token):
        raise InputError(f"{file or TOKEN_VARIABLE} must hold the token alone, as plain text on one line.")
    return token


def client_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add CONFIG and --token-file to a command, which gets them as `client`."""

    @config_argument
    @click.option(
        "--token-file",
        type=click.Path(dir_okay=False, path_type=Path),
        help=f"A file that holds your token. Without it, {TOKEN_VARIABLE} is used.",
    )
    @functools.wraps(command)
    def with_client(config: Path, token_file: Path | None, **values: Any) -> Any:
        from pat_monitor.files.config_file import load_site

        return command(client=Client(load_site(config), _token(token_file)), **values)

    return with_client
