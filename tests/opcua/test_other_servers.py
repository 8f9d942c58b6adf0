"""asyncua's server, which has other quirks than node-opcua, and peers that are no OPC UA server at all."""

import asyncio
import contextlib
import gc
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from asyncua import Client, Server, ua
from asyncua.server.internal_session import InternalSession

from pat_monitor.opcua.transport import Wire
from tests.opcua.certificates import URI, issue, save, save_key
from tests.opcua.rig import PASSWORD, replayed, trust_server, until
from tests.support.flaky_proxy import FlakyProxy
from tests.support.node_server import NAMESPACE, node
from tests.support.parts import free_port

START = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)
INPUTS = {"spectrum": node("y")}


@contextlib.asynccontextmanager
async def asyncua_server(port, first=0, identity=None):
    server = Server()
    await server.init()
    server.url = f"opc.tcp://127.0.0.1:{port}"
    server.set_endpoint(server.url)
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    if identity:
        await server.set_application_uri(URI)
        await server.load_certificate(identity[0])
        await server.load_private_key(identity[1])
    index = await server.register_namespace(NAMESPACE)
    server.spectrum = await server.nodes.objects.add_variable(ua.NodeId("y", index), "y", [0.0, 0.0])

    async def measure(n):
        stamp = START + timedelta(seconds=n)
        await server.spectrum.write_value(ua.DataValue([float(n), 0.0], SourceTimestamp=stamp))

    server.measure = measure
    await measure(first)
    async with server:
        yield server
    # asyncua's server stops without closing the sessions of clients that have gone, whose tasks run on.
    for session in list(server.iserver._external_sessions.values()):
        await session.close_session()


async def test_after_a_restart_our_session_s_number_is_left_to_its_new_owner(rig, monkeypatch):
    port = free_port()
    async with FlakyProxy(port) as proxy, rig(proxy, s=INPUTS) as link:
        monkeypatch.setattr(InternalSession, "_auth_counter", 1000)
        async with asyncua_server(port):
            await link.count(1)
            proxy.set_fault("drop")
        monkeypatch.setattr(InternalSession, "_auth_counter", 1000)  # as in a new process
        await asyncio.sleep(1)  # it gives its start time in whole seconds
        async with asyncua_server(port, first=5) as server, Client(server.url) as other:
            proxy.set_fault(None)
            await link.count(2)
            ours = link.link._session._client.uaclient.session.authentication_token
            assert ours != other.uaclient.session.authentication_token
            assert await other.get_node(server.spectrum.nodeid).read_value() == [5, 0]
    assert (link.numbers(), [gap.reason for gap in link.gaps]) == ([0, 5], ["the server restarted"])


async def test_a_history_without_continuation_points_is_read_to_its_end(rig):
    async with asyncua_server(free_port()) as server:
        await server.historize_node_data_change(server.spectrum, period=None)
        for n in range(1, 101):
            await server.measure(n)
        await asyncio.sleep(0.2)
        async with rig(server, resume={"s": int(START.timestamp()) * 10**6}, s=INPUTS) as link:
            await until(lambda: 100 in link.numbers())
    assert (link.numbers(), link.gaps) == (list(range(1, 101)), [])


async def test_a_password_is_not_sent_to_a_server_that_wants_it_in_clear(rig, tmp_path):
    port, wire = free_port(), bytearray()
    identity = save(tmp_path / "server.der", issue()), save_key(tmp_path / "server.pem")
    (tmp_path / "password").write_text(PASSWORD)
    login = {"user": "monitor", "password": {"file": tmp_path / "password"}}
    async with asyncua_server(port, identity=identity) as server:
        for policy in server.iserver.endpoints[0].UserIdentityTokens:
            policy.SecurityPolicyUri = None
        await trust_server(server.url, tmp_path / "pki")
        async with (
            FlakyProxy(port, tap=lambda _, data: wire.extend(data)) as proxy,
            rig(proxy, login, s=INPUTS) as link,
        ):
            assert "would go in clear" in await until(lambda: link.problem("link"))
    assert b"battery" not in wire


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "not OPC UA"),
        (b"MSGF\x20\x00\x00\x00" + b"\xff" * 24, "answers no request"),
        (b"ERRF\x10\x00\x00\x00\x00\x00\x7d\x80\xff\xff\xff\xff", "BadTcpServerTooBusy"),
        (b"", "did not answer in time"),
    ],
    ids=["a web server", "a stray message", "an error", "silence"],
)
async def test_a_peer_that_is_no_working_server_is_named(rig, answer, words):
    async def reply(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            await reader.read(1)
            writer.write(answer)
            await reader.read()

    port = free_port()
    peer = SimpleNamespace(url=f"opc.tcp://127.0.0.1:{port}")
    async with (
        await asyncio.start_server(reply, "127.0.0.1", port),
        rig(peer, {"timeout_s": 1.0}, s=INPUTS) as link,
    ):
        assert words in await until(lambda: link.problem("link"))


@pytest.mark.parametrize("security", ["none", "encrypt"])
async def test_messages_may_arrive_in_pieces_of_any_size(server, rig, monkeypatch, tmp_path, security):
    def in_pieces(wire, data, whole=Wire.data_received):
        size = 1 + len(data) % 13
        for at in range(0, len(data), size):
            whole(wire, data[at : at + size])

    monkeypatch.setattr(Wire, "data_received", in_pieces)
    await trust_server(server.url, tmp_path / "pki")
    async with rig(server, {"security": security}, s=replayed()) as link:
        await link.more(10)
    assert (link.missing(), link.told("link")) == (0, [None])


async def test_messages_leave_no_garbage_and_reconnections_no_tasks(proxy, rig):
    async with rig(proxy, s=replayed()) as link:
        await link.more()
        tasks = len(asyncio.all_tasks())
        for _ in range(3):
            await proxy.fault("drop", 0.05)
            await link.more(2)
        assert len(asyncio.all_tasks()) == tasks
        gc.collect()
        gc.disable()
        try:
            await link.more(20)
            assert gc.collect() < 10  # a cycle for each message would keep its bytes for long
        finally:
            gc.enable()
