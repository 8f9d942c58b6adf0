"""The link against node-opcua, through a failing network."""

import asyncio
import time

import numpy as np
import pytest

from pat_monitor.chemometrics.status import Status
from pat_monitor.opcua.subscription import LAST_SEQUENCE
from tests.opcua.rig import now_ms, replayed, streams_of, until
from tests.support.flaky_proxy import FAULTS
from tests.support.node_server import node, value

QUICK = {"timeout_s": 1.0}


async def test_readings_come_as_the_server_made_them(server, rig):
    async with rig(server, a=replayed(0), b=replayed(1)) as link:
        await link.more(20)
    axis = 1000 + 2 * np.arange(50)
    for k, stream in enumerate("ab"):
        assert link.missing(stream) == 0
        for n, reading in zip(link.numbers(stream), link.of(stream), strict=True):
            assert reading.time_us == (server.epoch_ms + 50 * n) * 1000
            assert reading.spectrum[1:] == pytest.approx([k, *np.sin(axis[2:] / (10 * (1 + n % 3)))])
            assert reading.axis is link.of(stream)[0].axis
            assert reading.status == 0
        assert list(reading.axis) == list(axis)
    assert [(trouble.kind, trouble.problem) for trouble in link.troubles] == [("link", None)]
    await until(lambda: server.ask("sessions") == 0)


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_network_fault_loses_nothing(proxy, rig, fault):
    async with rig(proxy, QUICK, s=replayed()) as link:
        await link.more()
        proxy.set_fault(fault)
        await until(lambda: link.problem("link"))
        proxy.set_fault(None)
        await link.more()
    assert (link.missing(), link.gaps, link.problem("link")) == (0, [], None)
    assert link.counters["sessions"] == 1


async def test_a_lost_session_s_subscription_is_transferred(server, proxy, rig, login):
    async with rig(proxy, login, s=replayed()) as link:
        await link.more()
        proxy.set_fault("drop")
        server.ask("end_sessions", True)
        await asyncio.sleep(0.5)
        proxy.set_fault(None)
        await link.more()
    assert (link.missing(), link.gaps, link.counters["transfers"]) == (0, [], 1)


@pytest.mark.parametrize("forget", ["end_sessions", "end_subscriptions", "forget_sent"])
async def test_what_the_server_forgets_is_counted_as_a_gap(server, proxy, rig, forget):
    async with rig(proxy, QUICK, s=replayed()) as link:
        await link.more(10)
        await proxy.fault("deaf", 0.5)
        proxy.set_fault("drop")
        server.ask(forget)
        await asyncio.sleep(0.3)
        proxy.set_fault(None)
        await link.more()
    assert sum(gap.missing for gap in link.gaps) == link.missing() > 0


async def test_a_queue_that_overflows_is_counted_as_a_gap(proxy, rig):
    async with rig(proxy, {"queue_size": 10}, s=replayed(counter=node("Stream0.Counter"))) as link:
        await link.more(10)
        await proxy.fault("drop", 1.5)
        await link.more()
    assert sum(gap.missing for gap in link.gaps) == link.missing() > 0
    assert {gap.reason for gap in link.gaps} == {"the server's queue overflowed"}


async def test_sequence_numbers_wrap_around_during_an_outage(server, proxy, rig):
    async with rig(proxy, QUICK, s=replayed()) as link:
        await link.more()
        for step in (2**30, 2**31, 3 * 2**30, LAST_SEQUENCE - 1024 - 4):  # node-opcua wraps early
            server.ask("sequence", step)
            await link.more(3)
        proxy.set_fault("deaf")
        await until(lambda: link.problem("link"))
        proxy.set_fault(None)
        await link.more(40)
        assert server.ask("last_sequence") < 1000
    assert (link.missing(), link.gaps) == (0, [])


async def test_nothing_is_acknowledged_before_it_is_stored(server, rig):
    stored = asyncio.Event()
    async with rig(server, s=replayed()) as link:
        await link.more()
        link.before_storing = lambda _: stored.wait()
        await until(lambda: time.monotonic() - link.link.progress_s > 1)
        assert server.ask("unacknowledged") >= 1
        stored.set()
        await link.more(20)
        assert server.ask("unacknowledged") <= 2
    assert link.missing() == 0


async def test_readings_that_can_t_be_processed_become_a_gap(server, rig, caplog):
    async def fail(_):
        link.before_storing = None
        raise RuntimeError("a bug")

    async with rig(server, s=replayed()) as link:
        await link.more()
        link.before_storing = fail
        await link.more(10)
    assert sum(gap.missing for gap in link.gaps) == link.missing() > 0
    assert "could not be processed" in caplog.text
    caplog.clear()


async def test_a_reload_loses_no_reading(server, rig):
    async with rig(server, s=replayed()) as link:
        await link.more()
        link.link.update(streams_of(s=replayed(counter=node("Stream0.Counter")), t=replayed(1)))
        await link.more(20)
        link.link.update(streams_of(s=replayed(), twin=replayed()))
        await link.more(20)
        assert server.ask("items") == 2
    assert (link.missing("s"), link.missing("t"), link.missing("twin"), link.gaps) == (0, 0, 0, [])
    assert link.numbers("t")[-1] < link.numbers("twin")[-1] == link.numbers("s")[-1]
    assert {reading.status for reading in link.readings} == {0}


async def test_a_node_may_come_late_vanish_and_return(server, rig, name):
    async with rig(server, s=replayed(), late={"spectrum": node(name("x"))}) as link:
        assert "no such node" in await until(lambda: link.problem("node"))
        server.set(name("x"), [1.0, 2.0])
        await until(lambda: link.of("late") and not link.problem("node"))
        server.ask("delete", name("x"))
        assert "no such node" in await until(lambda: link.problem("node"))
        server.set(name("x"), [2.0, 3.0])
        await until(lambda: len(link.of("late")) > 1 and not link.problem("node"))
    assert link.numbers("late") == [1, 2]
    assert [gap.stream for gap in link.gaps] == ["late"]
    assert link.missing() == 0


async def test_a_backlog_larger_than_any_message_arrives_whole(server, proxy, rig, name):
    start = now_ms() - 60_000
    server.set(name("x"), [0.0] * 20_000, time_ms=start)
    async with rig(proxy, s={"spectrum": node(name("x"))}) as link:
        await link.count(1)
        proxy.set_fault("drop")
        server.ask("burst", {"names": [name("x")], "count": 200, "time_ms": start})
        proxy.set_fault(None)
        await link.count(201)
    assert (link.numbers(), link.gaps) == (list(range(201)), [])


@pytest.mark.parametrize("spectrum", [True, False])
async def test_a_long_backlog_keeps_each_reading_with_its_own_tags(server, proxy, rig, name, spectrum):
    start, tags = now_ms() - 60_000, [name(f"tag{k}") for k in range(4)]
    server.set_all(value(name("x"), [0.0] * 3000, time_ms=start), *(value(t, 0, time_ms=start) for t in tags))
    inputs = {"tags": {tag: node(tag) for tag in tags}} | ({"spectrum": node(name("x"))} if spectrum else {})
    async with rig(proxy, s=inputs, other={"spectrum": node(name("x"))}) as link:
        await link.count(2)
        proxy.set_fault("drop")
        server.ask("burst", {"names": [name("x"), *tags], "count": 1000, "time_ms": start})
        proxy.set_fault(None)
        await link.count(2002)
    assert [reading.tags for reading in link.of("s")] == [(n,) * 4 for n in range(1001)]


async def test_readings_from_a_long_outage_don_t_pose_as_the_present(proxy, rig, monkeypatch):
    monkeypatch.setattr("pat_monitor.acquisition.feed.PRESENT_S", 1.0)
    async with rig(proxy, s=replayed()) as link:
        await link.more(10)
        await proxy.fault("drop", 2.5)
        back_us = time.time() * 1e6
        await link.more(40)
    late = [one.status for one in link.readings if back_us - 2.2e6 < one.time_us < back_us - 1.2e6]
    assert set(late) == {Status.BACKFILLED}
    assert (link.readings[-1].status, link.missing()) == (0, 0)


async def test_polling_gives_each_reading_once_and_counts_those_between_polls(server, proxy, rig):
    async with rig(proxy, {"poll_s": 0.01}, s=replayed(counter=node("Stream0.Counter"))) as link:
        await link.more(20)
        await proxy.fault("drop", 0.5)
        await link.more(10)
        assert server.ask("items") == 0
    assert sum(gap.missing for gap in link.gaps) == link.missing() > 0
