"""The whole configuration file."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from pat_monitor.config.fields import FilePath, Positive, Section
from pat_monitor.config.servers import Server
from pat_monitor.config.streams import Stream


def _address(text: str) -> str:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError('not an address; write it like "127.0.0.1:9779"')
    return text


def _token_hash(text: str) -> str:
    if not text.startswith("sha256:") or len(text) != 71:
        raise ValueError("not a token's hash; `pat-monitor token NAME` makes one")
    return text


class Http(Section):
    listen: Annotated[str, AfterValidator(_address)] = "127.0.0.1:9779"
    tls_certificate: FilePath | None = None
    tls_key: FilePath | None = None
    tokens: dict[str, Annotated[str, AfterValidator(_token_hash)]] = Field(default_factory=dict)
    read_without_token: bool = False  # also on addresses other than loopback

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])


class Retention(Section):
    spectra_days: Positive = 90.0
    spectra_gb: Positive = 10.0
    results_days: Positive = 3660.0
    results_gb: Positive = 10.0


class Site(Section):
    state_dir: FilePath = Field(default=Path("state"), validate_default=True)
    http: Http = Http()
    retention: Retention = Retention()
    servers: dict[str, Server] = Field(default_factory=dict)
    streams: dict[str, Stream] = Field(min_length=1)

    @property
    def pki_dir(self) -> Path:
        """Our certificate and the trust list."""
        return self.state_dir / "pki"
