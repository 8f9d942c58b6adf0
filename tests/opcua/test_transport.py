"""Chunks that asyncua's server side has secured, as they reach us whole, altered or out of turn."""

import asyncio
import random
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from asyncua import ua
from asyncua.common.connection import SecureConnection, TransportLimits

from pat_monitor.opcua import trust
from pat_monitor.opcua.channel import MODES, POLICIES
from pat_monitor.opcua.transport import Wire

BODY = random.Random(0).randbytes(700)
CHUNK_BYTES = 256


class Socket:
    """Stands in for asyncio's transport."""

    def __init__(self, wire):
        self.wire, self.closed = wire, False

    def write(self, data):
        pass

    def is_closing(self):
        return self.closed

    def close(self):
        self.closed = True
        self.wire.connection_lost(None)

    abort = close


class Conversation:
    """Both ends of an open secure channel. The server's end is asyncua's."""

    def __init__(self, policy):
        self.server = SecureConnection(policy(), TransportLimits(max_send_buffer=CHUNK_BYTES))
        self.wire = Wire(5.0, policy())
        self.socket = Socket(self.wire)
        self.wire.connection_made(self.socket)
        self._requests = 0
        self.agree_keys(ua.SecurityTokenRequestType.Issue)

    def agree_keys(self, kind):
        asked = ua.OpenSecureChannelParameters(
            RequestType=kind, ClientNonce=random.randbytes(32), RequestedLifetime=60_000
        )
        granted = self.server.open(asked, SimpleNamespace(get_new_channel_id=lambda: 7))
        token = granted.SecurityToken
        granted.SecurityToken = ua.ChannelSecurityToken(7, token.TokenId, datetime.now(UTC), 60_000)
        self.wire._connection.set_channel(granted, kind, asked.ClientNonce)

    def chunks(self):
        """The answer to the next request."""
        self._requests += 1
        data, chunks = self.server.message_to_binary(BODY, request_id=self._requests), []
        while data:
            size = int.from_bytes(data[4:8], "little")
            chunks.append(data[:size])
            data = data[size:]
        return chunks

    async def ask(self, chunks):
        asyncio.get_running_loop().call_soon(self.wire.data_received, b"".join(chunks))
        return await self.wire.exchange(ua.ReadRequest())

    async def assert_ended_by(self, chunks):
        with pytest.raises(ConnectionError):
            await self.ask(chunks)
        assert self.socket.closed


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    trust.make_certificate(pki_dir := tmp_path_factory.mktemp("pki"), 30)
    return trust.own_identity(pki_dir)


@pytest.fixture(params=POLICIES, ids=lambda policy: policy.URI.rpartition("#")[2])
def policy(request):
    return request.param


@pytest.fixture(params=["encrypt", "sign"])
def converse(request, policy, identity):
    mode, (certificate, key) = request.param, identity
    return lambda: Conversation(lambda: policy(certificate, certificate, key, MODES[mode]))


async def test_a_message_of_several_chunks_arrives_as_it_was_sent(converse):
    talk = converse()
    for _ in range(3):
        chunks = talk.chunks()
        assert len(chunks) > 2
        assert await talk.ask(chunks) == BODY


async def test_a_chunk_with_any_byte_altered_ends_the_connection(converse):
    for at in range(len(converse().chunks()[1])):
        talk = converse()
        chunks = [bytearray(chunk) for chunk in talk.chunks()]
        # The size's top byte is made too large to accept. For its other bytes, zeros fill what it claims.
        chunks[1][at] ^= 0x40 if at == 7 else 1
        await talk.assert_ended_by([*chunks, bytes(1 << 17)])


@pytest.mark.parametrize("order", [(0, 1, 1, 2), (0, 2), (0, 2, 1)], ids=["replayed", "left out", "swapped"])
async def test_a_chunk_out_of_turn_ends_the_connection(converse, order):
    talk = converse()
    chunks = talk.chunks()
    await talk.assert_ended_by([chunks[number] for number in order] + chunks[3:])


async def test_a_replayed_message_ends_the_connection(converse):
    talk = converse()
    await talk.ask(chunks := talk.chunks())
    await talk.assert_ended_by(chunks + talk.chunks())


@pytest.mark.parametrize("field", ["TokenId", "ChannelId"])
async def test_a_well_signed_chunk_of_another_token_or_channel_ends_the_connection(converse, field):
    talk = converse()
    setattr(talk.server.security_token, field, 99)
    await talk.assert_ended_by(talk.chunks())


@pytest.mark.parametrize("size", [16, 24, 32, 48, 49])
async def test_a_chunk_that_is_cut_short_ends_the_connection(converse, size):
    talk = converse()
    last = talk.chunks()[-1]
    await talk.assert_ended_by([last[:4], size.to_bytes(4, "little"), last[8:size]])


async def test_the_old_keys_and_then_the_new_are_accepted_around_a_renewal(converse):
    talk = converse()
    talk.agree_keys(ua.SecurityTokenRequestType.Renew)
    assert await talk.ask(talk.chunks()) == BODY
    talk.server.revolve_tokens()
    assert await talk.ask(talk.chunks()) == BODY
