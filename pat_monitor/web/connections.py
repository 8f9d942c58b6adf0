"""Accept HTTP connections, and bound their number and time, so that clients can't use up file descriptors.

aiohttp sets no limit on connections, and doesn't know of one until its TLS handshake is over.
"""

import asyncio
import logging
import resource
import socket
import ssl
from collections.abc import AsyncIterator, Coroutine
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

log = logging.getLogger(__name__)

_MOST_CONNECTIONS = 256
_BACKLOG = 1024  # connections that the kernel holds until we accept them; these take none of our files
_FIRST_REQUEST_S = 10.0  # for the TLS handshake and the first request's headers
_REQUEST_S = 120.0  # for a request's body, and our work on the answer
KEEP_ALIVE_S = 330.0  # for reading an answer and asking again. Prometheus keeps a connection for 300 s
_CALM_S = 60.0  # without reaching the limit, before the log says that the crowding is over
_RETRY_S = 0.1


@dataclass(frozen=True, kw_only=True)
class _Connection:
    """An open HTTP connection, with the timer that will close it."""

    socket: socket.socket
    deadline: asyncio.TimerHandle
    answering: bool


class Connections:
    """The open HTTP connections. At the limit, the longest idle is closed to let a new client in."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls, self._loop = tls, asyncio.get_running_loop()
        # A connection may also hold one of the page's files open, so a quarter of the limit uses half of it.
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._limit = _MOST_CONNECTIONS if files < 0 else min(_MOST_CONNECTIONS, files // 4)
        self._open: dict[web.RequestHandler, _Connection] = {}  # the longest quiet first
        self._tasks: set[asyncio.Task[None]] = set()
        self._trouble: asyncio.TimerHandle | None = None  # set while a logged problem lasts

    @asynccontextmanager
    async def accepting(self, host: str, port: int, server: web.Server) -> AsyncIterator[None]:
        """Hand connections to `server` for the length of the block."""
        with ExitStack() as listeners:
            # asyncio binds each address of the host. Its own way of accepting has no limit, so isn't started.
            async with await self._loop.create_server(server, host, port, start_serving=False) as bound:
                sockets = [listeners.enter_context(one.dup()) for one in bound.sockets]
            for listener in sockets:
                listener.listen(_BACKLOG)
            for listener in sockets:
                self._start(self._accept(listener, server))
            try:
                yield
            finally:
                for task in self._tasks:
                    task.cancel()
                await asyncio.gather(*self._tasks, return_exceptions=True)
                if self._trouble:
                    self._trouble.cancel()

    @web.middleware
    async def note_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._renew(request.protocol, _REQUEST_S, answering=True)
        try:
            return await handler(request)
        finally:
            self._renew(request.protocol, KEEP_ALIVE_S, answering=False)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept(self, listener: socket.socket, server: web.Server) -> None:
        while True:
            try:
                accepted, _ = await self._loop.sock_accept(listener)
            except ConnectionError:
                continue  # the client gave up first
            except OSError as error:
                self._report(f"HTTP connections can't be accepted: {error.strerror}")
                await asyncio.sleep(_RETRY_S)
                continue
            self._make_room()
            protocol = server()
            self._watch(protocol, accepted, _FIRST_REQUEST_S, answering=False)
            self._start(self._connect(protocol, accepted))
            await asyncio.sleep(0)  # readings and requests get their turn between any two connections

    async def _connect(self, protocol: web.RequestHandler, accepted: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(lambda: protocol, accepted, ssl=self._tls)
        except OSError:  # a failed handshake is the client's to report
            self._drop(protocol)

    def _make_room(self) -> None:
        for protocol in [protocol for protocol, one in self._open.items() if one.socket.fileno() < 0]:
            self._drop(protocol)
        if len(self._open) >= self._limit:
            self._drop(min(self._open, key=lambda protocol: self._open[protocol].answering))
            self._report(
                f"HTTP is at its limit of {self._limit} connections, so the longest idle are closed. "
                "Look for a client that leaves its connections open"
            )

    def _watch(
        self, protocol: web.RequestHandler, accepted: socket.socket, seconds: float, *, answering: bool
    ) -> None:
        deadline = self._loop.call_later(seconds, self._drop, protocol)
        self._open[protocol] = _Connection(socket=accepted, deadline=deadline, answering=answering)

    def _renew(self, protocol: web.RequestHandler, seconds: float, *, answering: bool) -> None:
        if connection := self._open.pop(protocol, None):
            connection.deadline.cancel()
            self._watch(protocol, connection.socket, seconds, answering=answering)

    def _drop(self, protocol: web.RequestHandler) -> None:
        if connection := self._open.pop(protocol, None):
            connection.deadline.cancel()
            # asyncio owns the socket, and closes it on finding it shut, whatever stage it has reached.
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

    def _report(self, problem: str) -> None:
        """Log a trouble's start and its end, and none of its repeats."""
        if self._trouble:
            self._trouble.cancel()
        else:
            log.warning("%s", problem)
        self._trouble = self._loop.call_later(_CALM_S, self._report_calm)

    def _report_calm(self) -> None:
        self._trouble = None
        log.info("HTTP has room for connections again")
