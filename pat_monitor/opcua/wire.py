"""asyncua's socket protocol, with bounded framing and a deadline on every request."""

import asyncio
import logging
import struct
from typing import Any

from asyncua.client.ua_client import UASocketProtocol
from asyncua.common.utils import Buffer
from asyncua.crypto.security_policies import SecurityPolicy
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaError, UaStatusCodeError
from asyncua.ua.uaprotocol_auto import MessageSecurityMode

from pat_monitor.clock import steady_s

MOST_MESSAGE_BYTES = 64 << 20
_HEADER_BYTES = 8
_NUMBERS = struct.Struct("<8xII")  # after the channel and the token: sequence and request (Part 6, 6.7.2)

# We report each fault once, in our own words. At debug level these would also print whole login requests.
for _name in ("asyncua.client", "asyncua.uaprotocol", "asyncuagds"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


class Wire(UASocketProtocol):
    def __init__(self, timeout_s: float, policy: SecurityPolicy) -> None:
        super().__init__(timeout_s, policy)
        self._unsecured = policy.Mode == MessageSecurityMode.None_
        self._header = b""  # of the chunk that is arriving
        self._pieces: list[memoryview] = []  # the rest of it
        self._wanted = 0  # how much of that is yet to come
        self._bodies: list[memoryview] = []  # of the unsecured message that is arriving
        self._message_bytes = 0
        self._heard_s = 0.0

    def data_received(self, data: bytes) -> None:
        """Hand on whole chunks only. asyncua would copy a large chunk again for each packet of it."""
        self._heard_s = steady_s()
        rest = memoryview(data)
        while rest and self.transport and not self.transport.is_closing():
            if lacking := _HEADER_BYTES - len(self._header):
                self._header, rest = self._header + rest[:lacking], rest[lacking:]
                if len(self._header) < _HEADER_BYTES:
                    return
                self._wanted = int.from_bytes(self._header[4:], "little") - _HEADER_BYTES
                self._message_bytes += self._wanted
                if self._wanted < 8 or self._message_bytes > MOST_MESSAGE_BYTES:
                    self.abort(ConnectionError("the answer is not OPC UA, or is larger than 64 MB"))
                    return
            piece, rest = rest[: self._wanted], rest[self._wanted :]
            self._pieces.append(piece)
            self._wanted -= len(piece)
            if not self._wanted:
                header, pieces, self._header, self._pieces = self._header, self._pieces, b"", []
                self._chunk_received(header, pieces)

    def _chunk_received(self, header: bytes, pieces: list[memoryview]) -> None:
        if header[3:4] != b"C":
            self._message_bytes = 0
        if self._unsecured and header[:4] in (b"MSGC", b"MSGF"):
            try:
                self._unsecured_chunk_received(pieces, final=header[3:4] == b"F")
            except (struct.error, UaError):
                self.abort(ConnectionError("the server sent a message that answers no request"))
            return
        self._process_received_data(b"".join((header, *pieces)))
        if header[3:4] == b"A":  # asyncua drops an aborted message, and leaves its request waiting
            self._bodies = []
            for answer in self._callbackmap.values():
                if not answer.done():
                    answer.set_exception(UaStatusCodeError(StatusCodes.BadResponseTooLarge))  # type: ignore[no-untyped-call]

    def _unsecured_chunk_received(self, pieces: list[memoryview], *, final: bool) -> None:
        """With nothing to verify or decrypt, a body is copied once, where asyncua copies it five times."""
        if len(pieces[0]) < _NUMBERS.size:
            pieces = [memoryview(b"".join(pieces))]
        self._connection._peer_sequence_number, request = _NUMBERS.unpack_from(pieces[0])
        self._bodies += (pieces[0][_NUMBERS.size :], *pieces[1:])
        if final:
            body, self._bodies = b"".join(self._bodies), []
            self._call_callback(request, Buffer(body))

    def abort(self, reason: Exception | None = None) -> None:
        """Close at once, also where the peer has stopped reading."""
        self._fail_all_pending(reason or ConnectionError("the connection was closed"))
        if self.transport:
            self.transport.abort()

    async def exchange(self, request: Any, extra_s: float = 0.0) -> bytes:
        """Send a request and return its undecoded response. Without one in time, the connection is closed."""
        if self.transport is None or self.transport.is_closing():
            raise ConnectionError("the connection was closed")
        answer = self._send_request(request, self.timeout + extra_s)
        timer = asyncio.get_running_loop().call_later(self.timeout + extra_s, self._overdue, answer)
        try:
            return bytes(await answer)
        finally:
            timer.cancel()

    def _overdue(self, answer: asyncio.Future[Any]) -> None:
        if answer.done():
            return
        # On a slow line, a large message may take longer than any deadline and still be arriving.
        if (self._header or self._message_bytes) and steady_s() - self._heard_s < self.timeout:
            asyncio.get_running_loop().call_later(self.timeout, self._overdue, answer)
        else:
            self.abort(TimeoutError())
