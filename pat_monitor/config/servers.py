"""`[servers.NAME]`: how to reach an OPC UA server."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from pat_monitor.config.fields import FilePath, Seconds, Secret, Section


def _url(text: str) -> str:
    if "@" in text:
        raise ValueError("a login doesn't belong in the address; use the keys user and password")
    try:
        parts = urlsplit(text)
        valid = parts.scheme == "opc.tcp" and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError('not an OPC UA address; write it like "opc.tcp://analyzer.example:4840"')
    return text


class Server(Section):
    """`[servers.NAME]`: an OPC UA server's address, security, login and subscription."""

    url: Annotated[str, AfterValidator(_url)]
    security: Literal["encrypt", "sign", "none"] = "encrypt"
    certificate_host: str | None = None  # the name in the server's certificate, if not the url's
    user: str | None = None
    password: Secret | None = None
    user_certificate: FilePath | None = None
    user_key: FilePath | None = None
    publish_interval_s: Annotated[float, Field(ge=0.001, le=10, strict=True)] = 0.2
    poll_s: Seconds | None = None  # read at this period instead of subscribing
    notify_on: Literal["timestamp", "value"] = "timestamp"  # what must change to make a new sample
    queue_size: Annotated[int, Field(ge=1, le=100_000, strict=True)] = 2000  # on the server, for each node
    hold_s: Seconds = 600.0  # how long the server is asked to keep our queues without us
    timeout_s: Annotated[float, Field(ge=0.1, le=20, strict=True)] = 5.0
    backfill: bool = True

    @model_validator(mode="after")
    def _one_whole_login(self) -> Self:
        if (self.user is None) != (self.password is None):
            raise ValueError('user and password go together; write password = { file = "plant.password" }')
        if (self.user_certificate is None) != (self.user_key is None):
            raise ValueError("user_certificate and user_key go together")
        if self.user is not None and self.user_certificate is not None:
            raise ValueError("log in with either user or user_certificate, not both")
        return self
