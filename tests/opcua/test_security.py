"""Whom the link trusts, and what it lets out."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from pat_monitor.config.servers import Server
from pat_monitor.errors import InputError
from pat_monitor.opcua import trust
from pat_monitor.opcua.transport import Wire
from tests.opcua.certificates import URI, issue, revocation, save, save_key
from tests.opcua.rig import PASSWORD, replayed, server_at, trust_server, until
from tests.support.flaky_proxy import FlakyProxy
from tests.support.node_server import NodeServer

ENCRYPT = {"security": "encrypt"}


def test_the_default_is_to_encrypt():
    assert Server(url="opc.tcp://127.0.0.1").security == "encrypt"


@pytest.mark.parametrize("security", ["encrypt", "sign", "none"])
async def test_the_password_is_never_on_the_wire_or_in_a_log(server, rig, login, caplog, security):
    wire = bytearray()
    caplog.set_level(logging.DEBUG)
    async with (
        FlakyProxy(server.port, tap=lambda _, data: wire.extend(data)) as proxy,
        rig(proxy, login | {"security": security}, s=replayed()) as link,
    ):
        await link.more()
        await proxy.fault("drop", 0.2)
        await link.more()
        assert server.ask("users") == ["monitor"]
    assert (link.missing(), link.counters["sessions"]) == (0, 1)
    assert b"battery" not in wire and "battery" not in caplog.text
    assert (link.readings[-1].spectrum.tobytes() in wire) == (security != "encrypt")


@pytest.mark.parametrize("security", ["encrypt", "sign"])
async def test_an_altered_message_ends_the_connection_and_loses_no_reading(
    server, rig, login, monkeypatch, security
):
    flips = []

    def altered(wire, data, whole=Wire.data_received):
        whole(wire, data[:-1] + bytes([data[-1] ^ flips.pop()]) if flips else data)

    monkeypatch.setattr(Wire, "data_received", altered)
    async with rig(server, login | {"security": security}, s=replayed()) as link:
        await link.more()
        flips.append(1)
        await until(lambda: link.counters["reconnects"])
        await link.more()
    assert link.missing() == 0 and any(link.told("link"))


def test_our_certificate_suits_a_server_whose_clock_is_behind_and_is_no_authority(tmp_path):
    ours = trust.make_certificate(tmp_path, 30)
    assert ours.not_valid_before_utc < datetime.now(UTC) - timedelta(hours=23)
    assert not ours.extensions.get_extension_for_class(x509.BasicConstraints).value.ca


async def test_a_wrong_password_is_named_and_not_tried_again_at_once(server, proxy, rig, login):
    login["password"]["file"].write_text("wrong")
    async with rig(proxy, login, s=replayed()) as link:
        assert "refused the login" in await until(lambda: link.problem("link"))
        tries = proxy.connections
        await asyncio.sleep(1)
        assert (proxy.connections, server.ask("sessions")) == (tries, 0)


async def test_a_user_certificate_logs_in(server, rig, tmp_path):
    await trust_server(server.url, tmp_path / "pki")
    files = {
        "user_certificate": save(tmp_path / "user.der", issue("user")),
        "user_key": save_key(tmp_path / "user.pem", "user"),
    }
    async with rig(server, ENCRYPT | files, s=replayed()) as link:
        await link.more()
        assert server.ask("users") == ["user"]


@pytest.mark.parametrize("security", ["encrypt", "none"])
async def test_an_unknown_server_gets_no_session_until_it_is_trusted(server, rig, login, tmp_path, security):
    (pinned,) = (tmp_path / "pki" / "trusted").iterdir()
    pinned.rename(tmp_path / "aside")
    async with rig(server, login | {"security": security}, s=replayed()) as link:
        assert "is not trusted" in await until(lambda: link.problem("link"))
        assert (link.readings, server.ask("sessions")) == ([], 0)
        (tmp_path / "aside").rename(pinned)
        await link.more()


async def test_a_certificate_for_another_host_is_refused_though_trusted(server, rig, login):
    async with rig(server, login | {"certificate_host": "analyzer.example"}, s=replayed()) as link:
        assert "not for analyzer.example" in await until(lambda: link.problem("link"))
    assert not link.readings


async def test_an_expired_certificate_is_refused_and_its_successor_needs_trust(rig, tmp_path):
    old = save(tmp_path / "old.pem", issue(host="analyzer.example", days=(-30, -1)))
    with NodeServer(secure=True, certificate=old, key=save_key(tmp_path / "key.pem"), stamp=True) as server:
        await trust_server(server.url, tmp_path / "pki")
        async with rig(server, ENCRYPT, s=replayed()) as link:
            problem = await until(lambda: link.problem("link"))
            assert "expired on" in problem and "is for analyzer.example, not for 127.0.0.1" in problem
            new = issue()
            await asyncio.to_thread(server.restart, certificate=save(tmp_path / "new.pem", new))
            await until(lambda: "is not trusted" in link.problem("link"))
            assert not link.readings
            trust.pin(tmp_path / "pki", new)
            await link.more()


async def test_the_channel_is_renewed_and_never_falls_back_to_less_security(rig, tmp_path):
    with NodeServer(secure=True, token_lifetime=2000, stamp=True) as server:
        await trust_server(server.url, tmp_path / "pki")
        async with rig(server, ENCRYPT, s=replayed()) as link:
            await until(lambda: link.counters["renewals"] >= 3)
            await link.more()
            assert (link.missing(), link.told("link")) == (0, [None])
            await asyncio.to_thread(server.restart, secure=False)
            await until(lambda: 'no endpoint for security = "encrypt"' in link.problem("link"))
            assert server.ask("sessions") == 0


def test_an_authority_vouches_for_its_servers_until_it_revokes_them(tmp_path):
    def verify(certificate, uri=URI):
        trust.verify(certificate, "plant", server_at("opc.tcp://localhost"), uri, tmp_path)

    save(tmp_path / "authorities" / "plant.pem", issue("plant", authority=True))
    ours = issue(issuer="plant")
    verify(ours)
    with pytest.raises(InputError, match="is not trusted"):
        verify(issue(issuer="stranger"))
    with pytest.raises(InputError, match="is not trusted"):
        verify(issue(issuer="plant", signer="stranger"))
    with pytest.raises(InputError, match="not 'urn:other'"):
        verify(ours, "urn:other")
    with pytest.raises(InputError, match="is not valid until"):
        verify(issue(issuer="plant", days=(1, 2)))
    save(tmp_path / "revoked" / "plant.crl", revocation("plant", ours))
    with pytest.raises(InputError, match="revoked"):
        verify(ours)


def test_a_secret_comes_from_a_file_the_environment_or_systemd(tmp_path, monkeypatch):
    def read(**place):
        return trust.read_secret(server_at("opc.tcp://localhost", user="u", password=place).password)

    (tmp_path / "plant").write_bytes(f"{PASSWORD}\r\n".encode("utf-8-sig"))  # as Notepad saves it
    monkeypatch.setenv("PLANT_PASSWORD", PASSWORD)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert read(file=tmp_path / "plant") == read(env="PLANT_PASSWORD") == read(credential="plant") == PASSWORD
    with pytest.raises(InputError, match="NOT_SET is not set"):
        read(env="NOT_SET")
    with pytest.raises(InputError, match="No such file"):
        read(credential="other")
