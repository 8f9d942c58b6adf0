"""A loopback TCP proxy that breaks on demand.

    async with FlakyProxy(48400) as proxy:      # proxy.port is the port to connect to
        await proxy.fault("drop", 3)

Faults (each affects new connections too, for as long as it lasts):
    drop       reset every connection
    stall      hold all bytes, then deliver them: congestion, or a paused VM
    blackhole  half-open: connections swallow bytes for good and neither end is told, as when a
               firewall forgets them; only connections made after the fault work
    deaf       requests arrive and are acted on, but their answers are swallowed, also for good
    cut        reset each connection halfway through the next bytes from the server
"""

from __future__ import annotations

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass

HOST = "127.0.0.1"
FAULTS = ("drop", "stall", "blackhole", "deaf", "cut")


@dataclass(eq=False)
class _Link:
    writers: list[asyncio.StreamWriter]
    dead: bool = False
    deaf: bool = False

    def reset(self) -> None:
        for writer in self.writers:
            if not writer.is_closing():
                with contextlib.suppress(OSError):  # linger 0 makes close() send RST
                    writer.get_extra_info("socket").setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                    )
                writer.transport.abort()


class FlakyProxy:
    """Forwards 127.0.0.1:port to 127.0.0.1:target. `tap(to_server, data)` sees forwarded bytes."""

    def __init__(self, target: int, port: int = 0, tap: Callable[[bool, bytes], None] | None = None):
        self.target, self.port, self.tap = target, port, tap
        self.connections = 0
        self._fault: str | None = None
        self._links: set[_Link] = set()
        self._tasks: set[asyncio.Task] = set()
        self._flowing = asyncio.Event()
        self._flowing.set()

    async def __aenter__(self) -> FlakyProxy:
        self._server = await asyncio.start_server(self._serve, HOST, self.port)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    @property
    def url(self) -> str:
        return f"opc.tcp://{HOST}:{self.port}"

    async def __aexit__(self, *exc_info: object) -> None:
        self._server.close()
        self.set_fault("drop")
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def set_fault(self, kind: str | None) -> None:
        """Start a fault now, or end the current one with None."""
        if kind is not None and kind not in FAULTS:
            raise ValueError(f"fault must be one of {FAULTS}, not {kind!r}")
        self._fault = kind
        if kind == "stall":
            self._flowing.clear()
        else:
            self._flowing.set()
        for link in self._links:
            if kind == "drop":
                link.reset()
            elif kind == "blackhole":
                link.dead = True
            elif kind == "deaf":
                link.deaf = True

    async def fault(self, kind: str, seconds: float) -> None:
        self.set_fault(kind)
        try:
            await asyncio.sleep(seconds)
        finally:
            self.set_fault(None)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        link = _Link([writer], dead=self._fault == "blackhole", deaf=self._fault == "deaf")
        self.connections += 1
        self._tasks.add(task)
        self._links.add(link)
        try:
            if self._fault == "drop":
                return
            up_reader, up_writer = await asyncio.open_connection(HOST, self.target)
            link.writers.append(up_writer)
            if self._fault == "drop":  # began while we were connecting
                return
            await asyncio.gather(
                self._pump(link, reader, up_writer, to_server=True),
                self._pump(link, up_reader, writer, to_server=False),
            )
        except OSError:
            pass  # the target is down; the client sees a reset
        finally:
            link.reset()
            self._links.discard(link)
            self._tasks.discard(task)

    async def _pump(
        self, link: _Link, source: asyncio.StreamReader, sink: asyncio.StreamWriter, to_server: bool
    ) -> None:
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 16):
                await self._flowing.wait()
                if link.dead or (link.deaf and not to_server):
                    continue
                if self._fault == "cut" and not to_server:
                    sink.write(data[: len(data) // 2])
                    await asyncio.sleep(0.01)
                    link.reset()
                    return
                if self.tap:
                    self.tap(to_server, data)
                sink.write(data)
                await sink.drain()
        await self._flowing.wait()
        if not link.dead:
            sink.close()
