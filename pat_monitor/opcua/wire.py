"""asyncua's socket protocol, with bounded framing and a deadline on every request."""

import asyncio
import logging
from typing import Any

from asyncua.client.ua_client import UASocketProtocol
from asyncua.crypto.security_policies import SecurityPolicy
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaStatusCodeError

from pat_monitor.clock import steady_s

MOST_MESSAGE_BYTES = 64 << 20

# We report each fault once, in our own words. At debug level these would also print whole login requests.
for _name in ("asyncua.client", "asyncua.uaprotocol", "asyncuagds"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


class Wire(UASocketProtocol):
    def __init__(self, timeout_s: float, policy: SecurityPolicy) -> None:
        super().__init__(timeout_s, policy)
        self._pieces: list[bytes] = []
        self._have = 0
        self._need = 8
        self._message_bytes = 0
        self._heard_s = 0.0

    def data_received(self, data: bytes) -> None:
        """Hand on whole chunks only. asyncua would copy a large chunk again for each packet of it."""
        self._heard_s = steady_s()
        self._pieces.append(data)
        self._have += len(data)
        if self._have < self._need:
            return
        data, at = b"".join(self._pieces), 0
        self._need = 8
        while len(data) - at >= 8 and self.transport and not self.transport.is_closing():
            size = int.from_bytes(data[at + 4 : at + 8], "little")
            if not 8 <= size <= MOST_MESSAGE_BYTES - self._message_bytes:
                self.abort(ConnectionError("the answer is not OPC UA, or is larger than 64 MB"))
                return
            if len(data) - at < size:
                self._need = size
                break
            self._chunk_received(data[at : at + size])
            at += size
        self._have = len(data) - at
        self._pieces = [data[at:]] if self._have else []

    def _chunk_received(self, chunk: bytes) -> None:
        self._message_bytes = self._message_bytes + len(chunk) if chunk[3:4] == b"C" else 0
        self._process_received_data(chunk)
        if chunk[3:4] == b"A":  # asyncua drops an aborted message, and leaves its request waiting
            for answer in self._callbackmap.values():
                if not answer.done():
                    answer.set_exception(UaStatusCodeError(StatusCodes.BadResponseTooLarge))

    def abort(self, reason: Exception | None = None) -> None:
        """Close at once, also where the peer has stopped reading."""
        self._fail_all_pending(reason or ConnectionError("the connection was closed"))
        if self.transport:
            self.transport.abort()

    async def exchange(self, request: Any, extra_s: float = 0.0) -> bytes:
        """Send a request and return its undecoded response. Without one in time, the connection is closed."""
        if self.transport is None or self.transport.is_closing():
            raise ConnectionError("the connection was closed")
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def overdue() -> None:
            nonlocal timer
            # On a slow line, a large message may take longer than any deadline and still be arriving.
            if (self._have or self._message_bytes) and steady_s() - self._heard_s < self.timeout:
                timer = loop.call_later(self.timeout, overdue)
            elif not answer.done():
                self.abort(TimeoutError())

        answer = self._send_request(request, self.timeout + extra_s)
        timer = loop.call_later(self.timeout + extra_s, overdue)
        try:
            return bytes(await answer)
        finally:
            timer.cancel()
