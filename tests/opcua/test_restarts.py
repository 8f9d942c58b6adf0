"""Starts of the monitor, and what it finds of the time before. test_daemon.py restarts the server."""

import asyncio
import math

import pytest

from pat_monitor.chemometrics.status import Status
from tests.opcua.rig import now_ms, replayed, until
from tests.support.flaky_proxy import FlakyProxy
from tests.support.node_server import NodeServer, node, value
from tests.support.parts import free_port


@pytest.fixture(scope="module")
def historian():
    with NodeServer(rate=20, stamp=True, history=2000, max_sessions=3) as running:
        yield running


async def test_the_monitor_may_start_while_the_server_is_down(server, rig):
    proxy = FlakyProxy(server.port, free_port())
    async with rig(proxy, s=replayed()) as link:
        assert "connection refused" in await until(lambda: link.problem("link"))
        async with proxy:
            await link.more()
            assert link.told("link")[1:] == [None]


@pytest.mark.parametrize("inputs", [{}, {"counter": node("Stream0.Counter")}, {"period_s": 0.05}], ids=str)
async def test_our_own_downtime_is_backfilled_from_history(historian, rig, inputs):
    async with rig(historian, s=replayed(**inputs)) as before:
        await before.more()
    await asyncio.sleep(1.5)
    async with rig(historian, resume={"s": before.readings[-1].time_us}, s=replayed(**inputs)) as after:
        await after.more()
    assert (after.numbers()[0], after.missing(), after.gaps) == (before.numbers()[-1] + 1, 0, [])
    filled = after.counters["history_readings"]
    assert filled > 25
    assert {reading.status for reading in after.readings[:filled]} == {Status.BACKFILLED}
    assert {reading.status for reading in after.readings[filled:]} == {0}
    assert all(reading.axis[0] == 1000 for reading in after.readings)


@pytest.mark.parametrize("spectrum", [True, False])
async def test_backfilled_readings_have_the_tags_of_their_time(historian, rig, name, spectrum):
    start, names = now_ms() - 5000, [name("x"), name("a"), name("b")]
    first = zip(names, ([0.0] * 10, 0, 0), strict=True)
    historian.set_all(*(value(one, content, time_ms=start, history=500) for one, content in first))
    historian.ask("burst", {"names": names, "count": 300, "time_ms": start})
    inputs = {"tags": {tag: node(tag) for tag in names[1:]}, "spectrum": node(names[0]) if spectrum else None}
    async with rig(historian, resume={"s": start * 1000}, s=inputs) as link:
        await until(lambda: link.readings and link.readings[-1].time_us == (start + 3000) * 1000)
    assert ([reading.tags for reading in link.readings], link.gaps) == ([(n, n) for n in range(1, 301)], [])


async def test_what_the_history_no_longer_holds_is_a_gap(historian, rig, name):
    start = now_ms() - 5000
    historian.set(name("x"), [0.0] * 10, time_ms=start, history=100)
    historian.ask("burst", {"names": [name("x")], "count": 300, "time_ms": start})
    async with rig(historian, resume={"s": start * 1000}, s={"spectrum": node(name("x"))}) as link:
        await until(lambda: 300 in link.numbers())
    assert link.missing() == 0
    assert [(gap.after_us, gap.missing) for gap in link.gaps] == [(start * 1000, link.numbers()[0] - 1)]


async def test_a_historian_that_hangs_does_not_hold_up_live_readings_for_ever(
    historian, rig, name, monkeypatch
):
    monkeypatch.setattr("pat_monitor.opcua.backfill.SEARCH_S", 0)
    start = now_ms()
    historian.set(name("x"), [1.0, 0.0], time_ms=start, history=100)
    historian.ask("hang_history", name("x"))
    resume = {"s": (start - 5000) * 1000}
    async with rig(historian, {"timeout_s": 1.0}, resume, s={"spectrum": node(name("x"))}) as link:
        await link.count(1)
    assert (link.numbers(), len(link.gaps)) == ([1], 1)
    assert link.counters["reconnects"] >= 1


async def test_without_history_our_downtime_is_a_gap(server, rig):
    async with rig(server, s=replayed()) as before:
        await before.more()
    await asyncio.sleep(0.5)
    async with rig(server, resume={"s": before.readings[-1].time_us}, s=replayed()) as after:
        await after.more()
    assert [(gap.after_us, gap.before_us, gap.reason) for gap in after.gaps] == [
        (before.readings[-1].time_us, after.readings[0].time_us, "the monitor was not running")
    ]


async def test_a_reading_that_is_stored_does_not_come_again(server, rig, name):
    start = now_ms()
    server.set(name("x"), [1.0, 0.0], time_ms=start)
    async with rig(server, resume={"s": start * 1000}, s={"spectrum": node(name("x"))}) as link:
        await link.connected()
        server.set(name("x"), [2.0, 0.0])
        await link.count(1)
    assert (link.numbers(), link.gaps) == ([2], [])


async def test_sessions_left_by_a_killed_monitor_don_t_lock_the_next_out(historian, rig):
    async with FlakyProxy(historian.port) as proxy:
        for _ in range(5):
            proxy.set_fault(None)
            async with rig(proxy, s=replayed()) as link:
                await link.count(1)
                proxy.set_fault("drop")
            assert historian.ask("sessions") == 1


async def test_a_tag_whose_history_is_refused_midway_is_missing_and_not_held(historian, rig, name):
    start, names = now_ms() - 5000, [name("x"), name("a")]
    first = zip(names, ([0.0] * 10, 0), strict=True)
    historian.set_all(*(value(one, content, time_ms=start - 1, history=500) for one, content in first))
    historian.ask("burst", {"names": names, "count": 50, "time_ms": start})
    historian.ask("refuse_history", {"name": name("a"), "status": "BadServerTooBusy", "forwards_only": True})
    inputs = {"tags": {"a": node(name("a"))}, "spectrum": node(name("x"))}
    async with rig(historian, resume={"s": (start + 100) * 1000}, s=inputs) as link:
        await until(lambda: 50 in link.numbers())
    assert link.numbers() == list(range(11, 51))
    assert all(math.isnan(reading.tags[0]) for reading in link.readings[:-1])
