"""`[servers.NAME]`: how to reach an OPC UA server."""

from typing import Literal

from pat_monitor.config.fields import FilePath, Seconds, Secret, Section


class Server(Section):
    url: str
    security: Literal["encrypt", "sign", "none"] = "encrypt"
    user: str | None = None
    password: Secret | None = None
    user_certificate: FilePath | None = None
    user_key: FilePath | None = None
    publish_interval_s: Seconds = 0.1
    poll_s: Seconds | None = None  # read at this period instead of subscribing
