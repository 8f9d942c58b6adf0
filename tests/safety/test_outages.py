"""The real daemon against historians that refuse, full servers, and servers that won't wait for it."""

import asyncio
import contextlib
from datetime import UTC, datetime

import numpy as np
import pytest
from asyncua import Server, ua
from asyncua.server.internal_session import InternalSession
from asyncua.server.subscription_service import SubscriptionService
from click.testing import CliRunner

from pat_monitor.cli import group
from tests.opcua.certificates import URI, issue, save, save_key
from tests.opcua.rig import trust_server
from tests.opcua.whole import STREAMS, Monitor, analyzer
from tests.support import site
from tests.support.flaky_proxy import FlakyProxy
from tests.support.node_server import NAMESPACE
from tests.support.parts import free_port


def log_of(monitor):
    return monitor.config.with_name("daemon.log").read_text()


async def test_a_historian_s_refusal_is_worked_round_or_logged(tmp_path):
    with analyzer(tmp_path, history=5000) as server:
        for refusal in (
            {
                "name": "Stream0.Spectrum",
                "status": "BadTimestampsToReturnInvalid",
                "unless_source_only": True,
            },
            {"name": "Stream0.Spectrum", "status": "BadResponseTooLarge", "over": 100},
            {"name": "Stream1.Spectrum", "status": "BadUserAccessDenied"},
        ):
            server.ask("refuse_history", refusal)
        monitor = Monitor(tmp_path, server.url)
        for _ in range(2):
            async with monitor.running():
                await monitor.caught_up()
    assert monitor.export("s0", "gaps").empty
    assert monitor.export("s0")["status"].str.contains("backfilled").any()
    assert len(monitor.export("s1", "gaps")) == 1
    (line,) = [line for line in log_of(monitor).splitlines() if "BadUserAccessDenied" in line]
    assert "Stream1.Spectrum" in line and "history" in line


@contextlib.asynccontextmanager
async def numbering_server(folder):
    """asyncua's server, whose session tokens are numbers, with an analyzer that keeps measuring."""
    server, chance = Server(), np.random.default_rng(1)
    await server.init()
    server.port = free_port()
    server.url = f"opc.tcp://127.0.0.1:{server.port}"
    server.set_endpoint(server.url)
    policies = ua.SecurityPolicyType
    server.set_security_policy([policies.NoSecurity, policies.Basic256Sha256_SignAndEncrypt])
    await server.set_application_uri(URI)
    await server.load_certificate(save(folder / "server.der", issue()))
    await server.load_private_key(save_key(folder / "server.pem"))
    index = await server.register_namespace(NAMESPACE)

    async def add(name, numbers):
        return await server.nodes.objects.add_variable(ua.NodeId(name, index), name, numbers.tolist())

    spectra = [await add(f"Stream{k}.Spectrum", site.spectrum(10, chance)) for k in range(STREAMS)]
    for k in range(STREAMS):
        await add(f"Stream{k}.Axis", site.AXIS)

    async def measure():
        while True:
            for one in spectra:
                numbers = site.spectrum(10, chance).tolist()
                await one.write_value(ua.DataValue(numbers, SourceTimestamp=datetime.now(UTC)))
            await asyncio.sleep(0.1)

    async with server:
        measuring = asyncio.create_task(measure())
        try:
            yield server
        finally:
            measuring.cancel()


@pytest.mark.parametrize("security", ["encrypt", "none"])
async def test_a_server_at_its_session_limit_gives_our_session_back(tmp_path, monkeypatch, security):
    async with numbering_server(tmp_path) as server, FlakyProxy(server.port) as proxy:
        await trust_server(server.url, tmp_path / "state" / "pki")
        monkeypatch.setattr(InternalSession, "_current_connections", 0)
        monkeypatch.setattr(InternalSession, "max_connections", 1)
        monitor = Monitor(tmp_path, proxy.url, f'security = "{security}"')
        async with monitor.running() as process:
            await monitor.caught_up()
            await proxy.fault("drop", 0.3)
            await monitor.caught_up()
            assert monitor.metric("pat_link_events_total", event="sessions") == 1
            assert monitor.export("s0", "gaps").empty
            process.kill()
        async with monitor.running():  # nor does the session of a killed monitor lock the next one out
            await monitor.caught_up()
            assert monitor.metric("pat_link_events_total", event="sessions") == 1


async def test_a_shortened_hold_is_told_by_check_and_in_the_log(tmp_path, monkeypatch):
    create = SubscriptionService.create_subscription

    def with_short_life(service, parameters, *rest, **more):
        parameters.RequestedLifetimeCount = round(90_000 / parameters.RequestedPublishingInterval)
        return create(service, parameters, *rest, **more)

    async def check():
        result = await asyncio.to_thread(CliRunner().invoke, group, ["check", str(monitor.config)])
        assert result.exit_code == 0, result.output
        return result.output

    async with numbering_server(tmp_path) as server:
        monitor = Monitor(tmp_path, server.url)
        assert "hold_s" not in await check()
        server.iserver.max_session_timeout_ms = 120_000
        monkeypatch.setattr(SubscriptionService, "create_subscription", with_short_life)
        said = await check()
        async with monitor.running():
            await monitor.caught_up()
    for text in (said, log_of(monitor)):
        assert "hold_s" in text and "session for only 120 s" in text and "subscription for only 90 s" in text
