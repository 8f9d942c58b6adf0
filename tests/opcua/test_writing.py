"""Write-back to node-opcua."""

import pytest

from pat_monitor.acquisition.events import Output
from tests.opcua.rig import now_ms, replayed, until
from tests.support.node_server import node, value


def output(name, content, quality=None):
    keys = {"stream": "s", "server": "plant", "time_us": now_ms() * 1000}
    return Output(node=node(name), value=content, quality=quality, **keys)


def writing(out, valid=None):
    return replayed(properties={"assay": {"write_node": node(out), "valid_node": valid and node(valid)}})


async def written(server, link, name, *outputs):
    def done():
        return link.counters["writes"] + link.counters["write_failures"]

    expected = done() + len({one.node for one in outputs})
    link.link.write(outputs)
    await until(lambda: done() >= expected)
    return server.writes(name)[-1]


@pytest.mark.parametrize(
    ("kind", "expected"), [("Double", 41.75), ("Float", 41.75), ("Int16", 42), ("String", "41.75")]
)
async def test_a_value_is_written_in_the_node_s_own_type(server, rig, name, kind, expected):
    out = name("out")
    server.set(out, None, kind, writable=True)
    async with rig(server, s=writing(out)) as link:
        await link.connected()
        write = await written(server, link, out, output(out, 41.75, "good"))
    assert (write["value"], write["type"], write["status"]) == (expected, kind, "Good")


async def test_a_bad_status_keeps_the_number_that_is_there(server, rig, name):
    out = name("out")
    server.set(out, 0, writable=True)
    async with rig(server, s=writing(out)) as link:
        await link.connected()
        for content, quality in ((1.5, "good"), (2.5, "uncertain"), (None, "bad"), (None, "bad")):
            await written(server, link, out, output(out, content, quality))
    found = [(write["value"], write["status"]) for write in server.writes(out)]
    assert found == [(0, "Bad"), (1.5, "Good"), (2.5, "Uncertain"), (2.5, "Bad"), (2.5, "Bad")]


async def test_what_was_offered_during_an_outage_is_never_written(server, proxy, rig, name):
    out = name("out")
    server.set(out, 0, writable=True)
    async with rig(proxy, s=writing(out)) as link:
        await link.connected()
        await written(server, link, out, output(out, 1.0, "good"))
        proxy.set_fault("drop")
        await until(lambda: link.problem("link"))
        for n in range(2, 9):
            link.link.write([output(out, float(n), "good")])
        proxy.set_fault(None)
        await link.more()
        await written(server, link, out, output(out, 9.0, "good"), output(out, 10.0, "good"))
    assert [write["value"] for write in server.writes(out)] == [0, 1, 10]  # a reconnection adds no Bad


async def test_a_value_is_never_vouched_for_unless_it_was_written(server, rig, name):
    out, valid = name("out"), name("valid")
    server.set_all(value(out, 0, "Byte", writable=True), value(valid, False, "Boolean", writable=True))
    async with rig(server, s=writing(out, valid)) as link:
        await link.connected()
        assert (await written(server, link, valid, output(out, 7.0), output(valid, True)))["value"] is True
        assert (await written(server, link, valid, output(out, 300.0), output(valid, True)))["value"] is False
        assert "doesn't fit the node's data type, Byte" in await until(lambda: link.problem("write"))
        assert (await written(server, link, valid, output(out, 8.0), output(valid, True)))["value"] is True
        await until(lambda: not link.problem("write"))
    assert [write["value"] for write in server.writes(out)] == [7, 8]


async def test_a_refused_value_turns_the_last_one_bad(server, rig, name):
    out = name("out")
    server.set(out, 0, writable=True)
    async with rig(server, s=writing(out)) as link:
        await link.connected()
        await written(server, link, out, output(out, 1.0, "good"))
        server.quirk(out, refuses_good="BadOutOfRange")
        await written(server, link, out, output(out, 2.0, "good"))
        last = await written(server, link, out, output(out, 2.0, "good"))
        assert "BadOutOfRange" in await until(lambda: link.problem("write"))
    assert (last["value"], last["status"]) == (1, "Bad")


@pytest.mark.parametrize(("exists", "words"), [(False, "no such node"), (True, "BadNotWritable")])
async def test_a_failing_write_is_reported_once_and_stops_no_reading(server, rig, name, exists, words):
    out = name("out")
    if exists:
        server.set(out, 0)
    async with rig(server, s=writing(out)) as link:
        for _ in range(3):
            await link.more()
            link.link.write([output(out, 1.0, "good")])
        await link.more()
    (problem,) = link.told("write")
    assert node(out) in problem and words in problem
    assert (link.counters["write_failures"], link.counters["writes"], link.missing()) == (3, 0, 0)


async def test_a_server_may_be_only_written_to(server, rig, name):
    out = name("out")
    server.set(out, 0, writable=True)
    async with rig(server, s=writing(out) | {"server": "analyzer", "write": {"server": "plant"}}) as link:
        await until(lambda: link.counters["messages"] > 1)
        await written(server, link, out, output(out, 1.0, "good"))
    assert (link.readings, link.told("link")) == ([], [None])
