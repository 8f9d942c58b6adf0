"""The HTTP server, with its health endpoints, /metrics, the API and the page."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from pat_monitor.config.site import Http
from pat_monitor.errors import InputError
from pat_monitor.station.station import Station
from pat_monitor.web import changes, queries
from pat_monitor.web.access import add_headers, guard
from pat_monitor.web.keys import OPEN, READER, STATION, VITALS
from pat_monitor.web.metrics import exposition
from pat_monitor.web.page import add_page
from pat_monitor.web.reader import Reader
from pat_monitor.web.replies import explain_refusals
from pat_monitor.web.vitals import Vitals, now

LARGEST_BODY_BYTES = 1 << 20


def application(station: Station, vitals: Vitals) -> web.Application:
    app = web.Application(middlewares=[guard, explain_refusals], client_max_size=LARGEST_BODY_BYTES)
    app[STATION], app[VITALS] = station, vitals
    app[READER] = Reader(station.store.folder)
    app.on_cleanup.append(app[READER].close)
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/metrics", _metrics)
    app.add_routes([*queries.routes, *changes.routes])
    app[OPEN] = {
        *add_page(app.router),
        app.router.add_get("/healthz", _health).resource,
        app.router.add_get("/readyz", _ready).resource,
    }
    return app


@asynccontextmanager
async def listening(station: Station, vitals: Vitals) -> AsyncIterator[str]:
    """Serve for the length of the block, which gets the address."""
    http = station.setup.site.http
    tls = tls_context(http)
    runner = web.AppRunner(
        application(station, vitals), access_log=None, shutdown_timeout=1, keepalive_timeout=330
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, http.host, http.port, ssl_context=tls).start()
        except OSError as error:
            raise InputError(
                f"Can't listen on {http.listen}: {error.strerror}. Stop what uses it, or change http.listen."
            ) from None
        yield f"{'https' if tls else 'http'}://{http.listen}/"
    finally:
        await runner.cleanup()


def tls_context(http: Http) -> ssl.SSLContext | None:
    if http.tls_certificate is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(http.tls_certificate, http.tls_key, password="")
    except OSError as error:
        raise InputError(
            f"{http.tls_certificate} and {http.tls_key} can't be used for TLS: {error.strerror}. "
            "Give a certificate and its key, in PEM and without a password."
        ) from None
    return context


async def _metrics(request: web.Request) -> web.Response:
    parts = []
    for part in exposition(request.app[STATION], request.app[VITALS], now()):
        parts.append(part)
        await asyncio.sleep(0)  # a large site's scrape must not hold up its readings
    return web.Response(body=b"".join(parts), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


async def _health(request: web.Request) -> web.Response:
    """Whether a restart would help."""
    return (
        web.Response(status=503, text="stalled\n")
        if request.app[VITALS].stalled
        else web.Response(text="ok\n")
    )


async def _ready(request: web.Request) -> web.Response:
    """Whether any stream has fresh numbers, and they are being stored."""
    station, at = request.app[STATION], now()
    streams = station.streams.values()
    fresh = sum(any(s.current(lane, at.steady_s) for lane in s.active if not lane.shadow) for s in streams)
    ready = fresh and station.storage.working and not request.app[VITALS].stopping
    text = f"{fresh} of {len(streams)} streams are fresh\n"
    text += "" if station.storage.working else "The store can't be written\n"
    return web.Response(status=200 if ready else 503, text=text)
